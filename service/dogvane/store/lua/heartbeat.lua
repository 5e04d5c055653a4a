#!lua flags=allow-oom
-- Renew a replica's lease by the store's clock, and list the replicas whose leases hold.
-- ARGV: the replica, the lease in milliseconds, the number of its models.
local replicas, revision, models = unpack(KEYS)
local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)

local function lease(replica, lease_ms, owned)
  redis.call('HSET', replicas, replica, string.format('%.0f %s %s', now_ms + lease_ms, owned, lease_ms))
end

-- A step forward ends every lease at once. Whoever finds their own ended gives the others time.
local all, live, unbroken = redis.call('HGETALL', replicas), {{ARGV[1], tonumber(ARGV[3])}}, 0
for i = 1, #all, 2 do
  local until_ms, owned, lease_ms = string.match(all[i + 1], '(%d+) (%d+) ?(%d*)')
  local left_ms = until_ms - now_ms
  lease_ms = lease_ms == '' and ARGV[2] or lease_ms
  if left_ms < 0 then
    redis.call('HDEL', replicas, all[i])
  elseif all[i] == ARGV[1] then
    unbroken = 1
  else
    -- More than a whole lease is left only if the clock has since been set back.
    if left_ms > tonumber(lease_ms) then lease(all[i], lease_ms, owned) end
    live[#live + 1] = {all[i], tonumber(owned)}
  end
end
lease(unpack(ARGV))
-- The count changes if the list of models is evicted, and the owners then write it again.
return {unbroken, live, (redis.call('GET', revision) or '') .. ':' .. redis.call('ZCARD', models)}
