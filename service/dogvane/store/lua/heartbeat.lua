#!lua flags=allow-oom
-- Renew a replica's lease by the store's clock, and list the replicas whose leases hold.
-- ARGV: the replica, the lease in milliseconds, the number of its models.
local replicas, revision = unpack(KEYS)
local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
local known = redis.call('HSET', replicas, ARGV[1], string.format('%.0f %s', now_ms + ARGV[2], ARGV[3])) == 0
local all, live = redis.call('HGETALL', replicas), {}
for i = 1, #all, 2 do
  local until_ms, owned = string.match(all[i + 1], '(%d+) (%d+)')
  if tonumber(until_ms) < now_ms then
    redis.call('HDEL', replicas, all[i])
  else
    live[#live + 1] = {all[i], tonumber(owned)}
  end
end
return {known and 1 or 0, live, redis.call('GET', revision) or ''}
