-- The accounts and the writes of a script that changes many predictions. It follows kept.lua.
-- Redis serves nobody else meanwhile, so writes are gathered: one command for many is far quicker.
local WORDS_PER_COMMAND = 2000

local stored = redis.call('HMGET', meta, 'pending_bytes', 'labelled_bytes', 'shape_bytes')
local bytes = {pending = tonumber(stored[1]) or 0, labelled = tonumber(stored[2]) or 0,
  shapes = tonumber(stored[3]) or 0}
local uses, gathered = {}, {}

-- A function that takes one or two more words for this command. None is run before `write`.
local function gather(command, key)
  local words, size = {}, 0
  gathered[#gathered + 1] = function()
    for from = 1, size, WORDS_PER_COMMAND do
      redis.call(command, key, unpack(words, from, math.min(from + WORDS_PER_COMMAND - 1, size)))
    end
    size = 0
  end
  return function(first, second)
    words[size + 1], words[size + 2] = first, second
    size = size + (second and 2 or 1)
  end
end

local function write()
  for _, flush in ipairs(gathered) do flush() end
end

local function use_shapes(value, by)
  local answer, features = digests_of(value)
  if answer then uses[answer] = (uses[answer] or 0) + by end
  if features then uses[features] = (uses[features] or 0) + by end
end

local function close_books()
  write()
  for digest, by in pairs(uses) do
    if by ~= 0 and redis.call('HINCRBY', shapes, digest .. '#', by) <= 0 then
      bytes.shapes = bytes.shapes - redis.call('HSTRLEN', shapes, digest) - 2 * OVERHEAD_BYTES
      redis.call('HDEL', shapes, digest, digest .. '#')
    end
  end
  redis.call('HSET', meta, 'pending_bytes', whole(bytes.pending),
    'labelled_bytes', whole(bytes.labelled), 'shape_bytes', whole(bytes.shapes))
  upgrade()
end
