#!lua
-- Add a small entry, as append.lua would where nothing else is to be done, with far less work.
-- The reply is the entry's id, or nothing if append.lua must see to the entry or refuse it.
local samples, meta = unpack(KEYS)
local wanted_epoch, data, size, sender, inbox_prefix, max_backlog, keys_format, entry_format, kind = unpack(ARGV)
local format, epoch, appended, learned, owner =
  unpack(redis.call('HMGET', meta, 'format', 'epoch', 'appended_bytes', 'learned_bytes', 'owner'))
local offset = (appended or 0) + size
if format ~= keys_format or epoch ~= wanted_epoch or offset - (learned or 0) > tonumber(max_backlog) then
  return false
end
local time = redis.call('TIME')
offset = string.format('%.0f', offset)
local position = redis.call('XADD', samples, '*', 'dogvane', entry_format, 'kind', kind, 'offset', offset,
  'awaited', '0', 'at_us', string.format('%.0f', time[1] * 1e6 + time[2]), 'data', data)
redis.call('HSET', meta, 'appended_bytes', offset)
local replica = string.match(owner or '', '^[^:]+')
if replica and replica ~= sender then
  redis.call('PUBLISH', inbox_prefix .. replica, 'nudge ' .. string.match(meta, '{(.*)}'))
end
return position
