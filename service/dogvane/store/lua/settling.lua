-- Taking predictions out of the queue as they go into the stream. It follows kept.lua and entry.lua.

local function dequeue(id, value, place)
  if tonumber(place) > 0 then
    redis.call('XDEL', queue, '0-' .. place)
    bytes.pending_bytes = bytes.pending_bytes - size_of(id, value)
  else
    redis.call('ZREM', pending_times, id)
    bytes.pending_bytes = bytes.pending_bytes
      - (#value + redis.call('HSTRLEN', answers, id) + 3 * #id + FORMAT_1_OVERHEAD_BYTES)
  end
  redis.call('HDEL', pending, id)
  redis.call('HDEL', held, id)
  use_shapes(value, -1)
end

local function unlabel(id)
  local value = string.match(redis.call('HGET', labelled, id) or '', '^%d+ (.*)')
  if value then
    redis.call('HDEL', labelled, id)
    bytes.labelled_bytes = bytes.labelled_bytes - size_of(id, value)
    use_shapes(value, -1)
  end
end

-- Its features stay, for a label that is sent again after a rollback, while there is room.
local function remember(id, value, offset, now)
  if bytes.labelled_bytes + bytes.shape_bytes + #value > args.max_labelled then
    value = select(2, parts_of(value))
  end
  redis.call('HSET', labelled, id, offset .. ' ' .. value)
  redis.call('ZADD', labelled_times, now, id)
  bytes.labelled_bytes = bytes.labelled_bytes + size_of(id, value)
  use_shapes(value, 1)
end

-- The entry's note names the ids in its payload that are not to be learned.
local function append_without(skipped)
  for _, id in ipairs(outdated(labelled_times, now_us() - args.ttl_us, args.max_keys)) do
    unlabel(id)
    redis.call('HDEL', answers, id)
  end
  close_books()
  return append(#skipped > 0 and cjson.encode(skipped) or nil)
end
