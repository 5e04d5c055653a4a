-- A checkpoint, a snapshot or a blob is the value itself, or a reference to its pieces (pieces.py).
-- The functions on values take either, or nothing. A key of pieces has its model's hash tag.
local LONGEST_REFERENCE = 64

local function pieces_of(value)
  local number = value and #value <= LONGEST_REFERENCE and string.match(value, '^pieces:%x+:(%d+)$')
  if number then return 'dogvane:{' .. name .. '}:' .. value, tonumber(number) end
end

local function complete(value)
  local key, number = pieces_of(value)
  return not key or redis.call('HLEN', key) == number
end

local function keep(value)
  local key = pieces_of(value)
  if key then
    upgrade()
    redis.call('PERSIST', key)
  end
end

local function discard(value)
  local key = pieces_of(value)
  if key then redis.call('UNLINK', key) end
end

-- These two never bring a large value into Lua.
local function reference_in(hash, key)
  return redis.call('HSTRLEN', hash, key) <= LONGEST_REFERENCE and redis.call('HGET', hash, key)
end

local function checkpoint_reference()
  return redis.call('STRLEN', checkpoint) <= LONGEST_REFERENCE and redis.call('GET', checkpoint)
end

local function drop_from(hash, key)
  discard(reference_in(hash, key))
  return redis.call('HDEL', hash, key)
end

local function blob_is_complete(blob)
  return redis.call('HEXISTS', blobs, blob) == 1 and complete(reference_in(blobs, blob))
end

-- Until a checkpoint has passed `offset`.
local function keep_blob(blob, offset)
  keep(reference_in(blobs, blob))
  redis.call('ZADD', blob_offsets, offset, blob)
end
