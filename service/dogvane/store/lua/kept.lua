-- One kept prediction, from waiting to labelled to forgotten. It follows waiting.lua.
-- A value in `pending` is a place in the queue, a space and a packed prediction
-- (stored/predictions.py), or JSON in format 1. In `labelled` an offset and a space come first.
local DIGEST_BYTES = 8
-- What Redis spends beyond a value's own bytes.
local OVERHEAD_BYTES, FORMAT_1_OVERHEAD_BYTES = 100, 200

local function size_of(id, value)
  return #value + 2 * #id + OVERHEAD_BYTES
end

-- The digests of the shapes of its answer and of its features, if it has them.
local function digests_of(value)
  local length, at = string.match(value, '^%d+ (%d+) ()')
  if length then
    local rest = at + length
    return string.sub(value, at, at + DIGEST_BYTES - 1),
      rest <= #value and string.sub(value, rest, rest + DIGEST_BYTES - 1) or nil
  end
end

local function without_features(value)
  local length, at = string.match(value, '^%d+ (%d+) ()')
  return length and string.sub(value, 1, at + length - 1) or ''
end

local any_held = redis.call('EXISTS', held) == 1

-- How the id stands, in a text that changes whenever that does; its value; its place.
local function look_up(id)
  local value = redis.call('HGET', pending, id)
  if value then
    local place = string.match(value, '^%d+') or whole(redis.call('ZSCORE', pending_times, id) - 2 ^ 53)
    local label = any_held and redis.call('HGET', held, id)
    return label and 'held ' .. label or 'waiting ' .. place, value, place
  end
  if not redis.call('ZSCORE', labelled_times, id) then return 'unknown', '', '0' end
  local offset, rest = string.match(redis.call('HGET', labelled, id) or '0 ', '^(%d+) (.*)')
  return 'labelled ' .. offset, rest, string.match(rest, '^%d+') or '0'
end

-- The shapes that some values need, as a flat list of digests and shapes.
local function shapes_for(values)
  local found, seen = {}, {}
  for _, value in ipairs(values) do
    for _, digest in ipairs({digests_of(value)}) do
      if not seen[digest] then
        seen[digest], found[#found + 1] = true, digest
        found[#found + 1] = redis.call('HGET', shapes, digest)
      end
    end
  end
  return found
end

-- The reply of a script that looks ids up.
local function recalled(ids)
  local found, values = {}, {}
  for i, id in ipairs(ids) do
    found[i] = {id, look_up(id)}
    values[i] = found[i][3]
  end
  return {'found', found, shapes_for(values), field('rollbacks') or '[]'}
end
