#!lua flags=allow-oom
-- Write one piece of a checkpoint to a full Redis, which takes writes only from such a script.
-- ARGV: the piece's number, the piece, the milliseconds until it expires.
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
return redis.call('PEXPIRE', KEYS[1], ARGV[3])
