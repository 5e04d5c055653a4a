#!lua flags=no-writes
-- What is known of the ids in ARGV.
-- include model
-- include waiting
-- include kept
return unusable() or recalled({unpack(ARGV, 2)})
