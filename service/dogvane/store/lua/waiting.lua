-- What the scripts on waiting predictions share. It follows model.lua.

-- The fields of `Summary`.
local function waiting_summary()
  local oldest = redis.call('ZRANGE', pending_times, 0, 0, 'WITHSCORES')[2]
  return {redis.call('ZCARD', pending_times), 0, 0, oldest and math.max(0, now_us() - oldest) or false}
end
