-- The queue of waiting predictions. It follows model.lua.
-- Those kept in format 1 are in `pending_times`, and come before all that are in `queue`.

-- The first `most`, each as its id and the time when it was made.
local function oldest(most)
  local found, flat = {}, redis.call('ZRANGE', pending_times, 0, most - 1, 'WITHSCORES')
  for i = 1, #flat, 2 do found[#found + 1] = {id = flat[i], at_us = tonumber(flat[i + 1])} end
  if #found < most then
    for _, entry in ipairs(redis.call('XRANGE', queue, '-', '+', 'COUNT', most - #found)) do
      found[#found + 1] = {id = entry[2][2], at_us = tonumber(entry[2][4])}
    end
  end
  return found
end

-- The ids at the front for which `takes` holds, up to the first for which it does not.
local function leading(most, takes)
  local ids, size = {}, 0
  while #ids == size and size < most do
    size = math.min(8 * size + 2, most)
    local found = oldest(size)
    for i = #ids + 1, #found do
      if not takes(found[i]) then break end
      ids[i] = found[i].id
    end
  end
  return ids
end

local function is_held(prediction)
  return redis.call('HEXISTS', held, prediction.id) == 1
end

-- A time that is still to come was given by a clock that has since been set back. Such a
-- prediction has waited at least since that was noticed. The time is not rewritten, since it may
-- be the clock that is wrong now.
local function waited_us(prediction, now)
  return math.max(0, now - (prediction.at_us <= now and prediction.at_us or count('set_back_at_us')))
end

local function clock_was_set_back(now)
  return now < count('held_at_us')
end

local function notice_clock(now)
  if clock_was_set_back(now) then
    redis.call('HSET', meta, 'set_back_at_us', whole(now), 'held_at_us', whole(now))
  end
end

-- The fields of `Summary`.
local function waiting_summary()
  local kept, unstored = redis.call('HLEN', pending), count('unstored')
  local first = kept > 0 and oldest(1)[1]
  if not first then return {0, 0, unstored} end
  local labels, now = redis.call('HLEN', held), now_us()
  return {kept - labels, labels, unstored, waited_us(first, now),
    (is_held(first) or clock_was_set_back(now)) and 1 or 0}
end
