#!lua
-- Add a small entry to each of many models, as append.lua would where nothing else is to be done.
-- KEYS: `samples` and `meta` for each. ARGV: the named arguments, then an epoch and a payload for each.
-- The reply has each entry's id, or nothing where append.lua must see to the entry or refuse it.
local args = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local at_us, positions = string.format('%.0f', time[1] * 1e6 + time[2]), {}
for i = 2, #ARGV, 2 do
  local samples, meta, data, position = KEYS[i - 1], KEYS[i], ARGV[i + 1], false
  local format, epoch, appended, learned, owner =
    unpack(redis.call('HMGET', meta, 'format', 'epoch', 'appended_bytes', 'learned_bytes', 'owner'))
  local offset = (appended or 0) + #data + args.overhead
  if format == args.keys_format and epoch == ARGV[i] and offset - (learned or 0) <= args.max_backlog then
    offset = string.format('%.0f', offset)
    -- One model's broken stream must not fail the others' entries, which are written already.
    position = redis.pcall('XADD', samples, '*', 'dogvane', args.format, 'kind', args.kind,
      'offset', offset, 'awaited', '0', 'at_us', at_us, 'data', data)
    position = type(position) == 'string' and position
  end
  if position then
    redis.call('HSET', meta, 'appended_bytes', offset)
    local replica = string.match(owner or '', '^[^:]+')
    if replica and replica ~= args.replica then
      redis.call('PUBLISH', args.inbox_prefix .. replica, 'nudge ' .. string.match(meta, '{(.*)}'))
    end
  end
  positions[i / 2] = position
end
return positions
