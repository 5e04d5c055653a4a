-- Taking predictions out of the queue as they go into the stream. It follows books.lua and entry.lua.
local drop_place, drop_pending = gather('XDEL', queue), gather('HDEL', pending)
local drop_held, drop_labelled = gather('HDEL', held), gather('HDEL', labelled)
local drop_answer = gather('HDEL', answers)
local set_labelled, set_time = gather('HSET', labelled), gather('ZADD', labelled_times)

local function dequeue(id, value, place)
  if tonumber(place) > 0 then
    drop_place('0-' .. place)
    bytes.pending = bytes.pending - size_of(id, value)
  else
    redis.call('ZREM', pending_times, id)
    bytes.pending = bytes.pending
      - (#value + redis.call('HSTRLEN', answers, id) + 3 * #id + FORMAT_1_OVERHEAD_BYTES)
  end
  drop_pending(id)
  if any_held then drop_held(id) end
  use_shapes(value, -1)
end

local function unlabel(id)
  local value = string.match(redis.call('HGET', labelled, id) or '', '^%d+ (.*)')
  if value then
    drop_labelled(id)
    bytes.labelled = bytes.labelled - size_of(id, value)
    use_shapes(value, -1)
  end
end

-- Its features stay, for a label that is sent again after a rollback, while there is room.
local function remember(id, value, offset, now)
  if bytes.labelled + bytes.shapes + #value > args.max_labelled then
    value = without_features(value)
  end
  set_labelled(id, offset .. ' ' .. value)
  set_time(now, id)
  bytes.labelled = bytes.labelled + size_of(id, value)
  use_shapes(value, 1)
end

-- The entry's note names the ids in its payload that are not to be learned.
local function append_without(skipped)
  write()
  for _, id in ipairs(outdated(labelled_times, now_us() - args.ttl_us, args.max_keys)) do
    unlabel(id)
    drop_answer(id)
  end
  close_books()
  return append(#skipped > 0 and cjson.encode(skipped) or nil)
end
