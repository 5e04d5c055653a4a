-- One kept prediction, from waiting to labelled to forgotten. It follows waiting.lua.
-- A value in `pending` is a place in the queue, a space and a packed prediction
-- (stored/predictions.py), or JSON in format 1. In `labelled` an offset and a space come first.
local DIGEST_BYTES = 8
-- What Redis spends beyond a value's own bytes.
local OVERHEAD_BYTES, FORMAT_1_OVERHEAD_BYTES = 100, 200

local function size_of(id, value)
  return #value + 2 * #id + OVERHEAD_BYTES
end

-- The digests of its shapes, and the value without its features.
local function parts_of(value)
  local length, at = string.match(value, '^%d+ (%d+) ()')
  if not length then return {}, '' end
  local digests, rest = {string.sub(value, at, at + DIGEST_BYTES - 1)}, at + length
  if rest <= #value then digests[2] = string.sub(value, rest, rest + DIGEST_BYTES - 1) end
  return digests, string.sub(value, 1, rest - 1)
end

-- How the id stands, in a text that changes whenever that does; its value; its place.
local function look_up(id)
  local value = redis.call('HGET', pending, id)
  if value then
    local place = string.match(value, '^%d+') or whole(redis.call('ZSCORE', pending_times, id) - 2 ^ 53)
    local label = redis.call('HGET', held, id)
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
    for _, digest in ipairs((parts_of(value))) do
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

-- A script keeps its accounts here, and writes them once, by `close_books`.
local bytes, uses = {}, {}
for _, key in ipairs({'pending_bytes', 'labelled_bytes', 'shape_bytes'}) do bytes[key] = count(key) end

local function use_shapes(value, by)
  for _, digest in ipairs((parts_of(value))) do uses[digest] = (uses[digest] or 0) + by end
end

local function close_books()
  for digest, by in pairs(uses) do
    if by ~= 0 and redis.call('HINCRBY', shapes, digest .. '#', by) <= 0 then
      bytes.shape_bytes = bytes.shape_bytes - redis.call('HSTRLEN', shapes, digest) - 2 * OVERHEAD_BYTES
      redis.call('HDEL', shapes, digest, digest .. '#')
    end
  end
  redis.call('HSET', meta, 'pending_bytes', whole(bytes.pending_bytes),
    'labelled_bytes', whole(bytes.labelled_bytes), 'shape_bytes', whole(bytes.shape_bytes))
  upgrade()
end
