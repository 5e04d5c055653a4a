#!lua flags=allow-oom
-- Add a name to the list of models, or take it off.
-- ARGV: the name, 1 or 0, the most names allowed (0: no limit), a new revision.
local models, revision = unpack(KEYS)
local name, wanted, most = ARGV[1], ARGV[2] == '1', tonumber(ARGV[3])
if wanted == (redis.call('ZSCORE', models, name) ~= false) then return 1 end
if wanted and most > 0 and redis.call('ZCARD', models) >= most then return 0 end
if wanted then redis.call('ZADD', models, 0, name) else redis.call('ZREM', models, name) end
redis.call('SET', revision, ARGV[4])
return 1
