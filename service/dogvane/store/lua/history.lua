-- Adding to the histories of a model's entities. It follows model.lua.
-- Each entity feature has a hash from a value's 8-byte key to its record, which is a row of doubles
-- (history/record.py). The hash `history` lists those features, and has the layout and the overall
-- record. `args.history` is a store.history._Plan.
local history = 'dogvane:{' .. name .. '}:history'
local history_kept = history .. '_kept'
local HALF_LIVES = {3600, 86400, 7 * 86400, 90 * 86400}
local LONGEST_EVENTS, LAST_SPANNED_COLUMN, NOTHING = 5, 13, 1e-9
local OVERALL_COLUMNS, KEYS_PER_COMMAND = 12, 1000

local function doubles(number)
  return '<' .. string.rep('d', number)
end

local function records_of(entity)
  return history .. ':' .. entity
end

local function keep_only_entities(kept)
  local listed = {}
  for _, entity in ipairs(kept) do listed['entity:' .. entity] = true end
  for _, key in ipairs(redis.call('HKEYS', history)) do
    local entity = string.match(key, '^entity:(.*)')
    if entity and not listed[key] then
      redis.call('UNLINK', records_of(entity))
      redis.call('HDEL', history, key)
    end
  end
  if #kept == 0 then redis.call('HDEL', history, 'layout', 'overall') end
end

-- The sum of two records as of the later one's time, or nil if no event is left in it.
local function summed(stored, added, added_format)
  local width = math.max(#stored, #added) / 8
  local format = #added >= #stored and added_format or doubles(width)
  if #stored ~= #added then
    stored = stored .. string.rep('\0', 8 * width - #stored)
    added = added .. string.rep('\0', 8 * width - #added)
  end
  local sum, earlier = {struct.unpack(format, added)}, {struct.unpack(format, stored)}
  if sum[1] < earlier[1] then sum, earlier = earlier, sum end
  local seconds, factor = sum[1] - earlier[1], 1
  for span = 1, #HALF_LIVES do
    factor = 0.5 ^ (seconds / HALF_LIVES[span])
    for column = 1 + span, LAST_SPANNED_COLUMN, #HALF_LIVES do
      sum[column] = sum[column] + factor * earlier[column]
    end
  end
  for column = LAST_SPANNED_COLUMN + 1, width do
    sum[column] = sum[column] + factor * earlier[column]
  end
  return sum[LONGEST_EVENTS] > NOTHING and struct.pack(format, unpack(sum, 1, width)) or nil
end

-- Beyond the limit, drop the stalest of a random sample, as Redis itself does. An index by time
-- would cost half as much again as the records.
local function drop_stalest(key, most)
  local excess = math.min(redis.call('HLEN', key) - most, 2 * KEYS_PER_COMMAND)
  if excess <= 0 then return end
  local sample, times, sorted = redis.call('HRANDFIELD', key, 32 + 8 * excess, 'WITHVALUES'), {}, {}
  for i = 1, #sample / 2 do
    times[i] = struct.unpack('<d', sample[2 * i])
    sorted[i] = times[i]
  end
  table.sort(sorted)
  local gone = {}
  for _, ties in ipairs({false, true}) do
    for i, time in ipairs(times) do
      if #gone < excess and (ties and time == sorted[excess] or not ties and time < sorted[excess]) then
        gone[#gone + 1] = sample[2 * i - 1]
      end
    end
  end
  redis.call('HDEL', key, unpack(gone))
end

-- `sums` has, from `at` on, `number` times a key and the record to add to it.
local function add_records(key, sums, at, number, width)
  local size, format, keys, written = 8 + 8 * width, doubles(width), {}, {}
  for i = 1, number do keys[i] = string.sub(sums, at + (i - 1) * size, at + (i - 1) * size + 7) end
  local stored, words = redis.call('HMGET', key, unpack(keys)), 0
  for i = 1, number do
    local record = string.sub(sums, at + (i - 1) * size + 8, at + i * size - 1)
    if stored[i] then
      record = summed(stored[i], record, format)
      if not record then redis.call('HDEL', key, keys[i]) end
    elseif struct.unpack('<d', record, 8 * LONGEST_EVENTS - 7) <= NOTHING then
      record = nil
    end
    if record then written[words + 1], written[words + 2], words = keys[i], record, words + 2 end
  end
  if words > 0 then redis.call('HSET', key, unpack(written)) end
  return at + number * size
end

local function add_overall(sums)
  local format, stored = doubles(OVERALL_COLUMNS), redis.call('HGET', history, 'overall')
  local sum = {struct.unpack(format, sums)}
  local before = stored and {struct.unpack(format, stored)} or {-math.huge, 0}
  sum[1], sum[2] = math.max(sum[1], before[1]), sum[2] >= 0 and sum[2] or before[2]
  for column = 3, OVERALL_COLUMNS do sum[column] = sum[column] + (before[column] or 0) end
  redis.call('HSET', history, 'overall', struct.pack(format, unpack(sum, 1, OVERALL_COLUMNS)))
end

-- `sums` has the overall record, and then the keys and records of each entity feature in turn.
local function change_history(sums)
  local change = args.history
  if not change then return end
  if change.keep_only then keep_only_entities(change.keep_only) end
  if sums == '' then return end
  add_overall(sums)
  local at = 1 + 8 * OVERALL_COLUMNS
  for i, entity in ipairs(change.entities) do
    local key, number = records_of(entity), change.counts[i]
    redis.call('HSETNX', history, 'entity:' .. entity, '')
    for done = 0, number - 1, KEYS_PER_COMMAND do
      at = add_records(key, sums, at, math.min(number - done, KEYS_PER_COMMAND), change.width)
      drop_stalest(key, change.most)
    end
  end
end
