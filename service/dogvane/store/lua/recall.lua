#!lua flags=no-writes
-- What is known of some ids: those in ARGV, or else the oldest that have waited `args.ttl_us`.
-- For each: the id, whether it was labelled, and if it waits, since when and with what features.
-- include model
local refused = unusable()
if refused then return refused end
local ids = {}
for i = 2, #ARGV do ids[i - 1] = ARGV[i] end
if args.ttl_us then
  ids = redis.call('ZRANGEBYSCORE', pending_times, '-inf', whole(now_us() - args.ttl_us), 'LIMIT', 0, 1000)
end
local found = {'found'}
for i, id in ipairs(ids) do
  found[i + 1] = {id, redis.call('ZSCORE', labelled_times, id) and 1 or 0,
    redis.call('ZSCORE', pending_times, id), redis.call('HGET', pending, id)}
end
return found
