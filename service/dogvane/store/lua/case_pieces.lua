#!lua flags=allow-oom
-- Write pieces of the casebook, ahead of the checkpoint that names them. ARGV: names and pieces.
-- include model
local refused = fenced()
if refused then return refused end
redis.call('HSET', case_pieces, unpack(ARGV, 2))
return {'written'}
