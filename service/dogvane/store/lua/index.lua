-- The index of a model's cases: from an id's key to the case's number and its latest verdict.
-- It follows model.lua.
--
-- A field of its own would cost each case some 80 bytes, so a field of `case_index` holds a bucket
-- of records. One bucket is split whenever they grow too full (linear hashing).
local KEY_BYTES, NUMBER_BYTES, VERDICT_BYTES = 8, 5, 3
local RECORD_BYTES, RECORDS_PER_BUCKET = KEY_BYTES + NUMBER_BYTES + VERDICT_BYTES, 16
local NO_VERDICT, VOID, UNRECORDED = '\0\0\0', '\0\0\1', '\0\0\2'

local sizes = redis.call('HMGET', case_index, 'buckets', 'records')
local buckets, records = tonumber(sizes[1]) or 1, tonumber(sizes[2]) or 0
local unsplit = 1
while 2 * unsplit <= buckets do unsplit = 2 * unsplit end
local loaded, changed = {}, {}

local function bucket_of(key)
  local at = struct.unpack('<I4', key) % (2 * unsplit)
  return at < buckets and at or at - unsplit
end

local function bucket(at)
  loaded[at] = loaded[at] or redis.call('HGET', case_index, at) or ''
  return loaded[at]
end

-- The key's bucket, and where in it the record starts, if there is one.
local function locate(key)
  local at = bucket_of(key)
  local text = bucket(at)
  local start = string.find(text, key, 1, true)
  while start and start % RECORD_BYTES ~= 1 do start = string.find(text, key, start + 1, true) end
  return at, start
end

-- The case's number and its verdict, or nothing.
local function look_up(key)
  local at, start = locate(key)
  if start then return struct.unpack('<I5c3', loaded[at], start + KEY_BYTES) end
end

local function split()
  local old, new, staying, moving = buckets - unsplit, buckets, {}, {}
  local text = bucket(old)
  for start = 1, #text, RECORD_BYTES do
    local into = struct.unpack('<I4', text, start) % (2 * unsplit) == old and staying or moving
    into[#into + 1] = string.sub(text, start, start + RECORD_BYTES - 1)
  end
  loaded[old], loaded[new] = table.concat(staying), table.concat(moving)
  changed[old], changed[new], buckets = true, true, buckets + 1
  if buckets == 2 * unsplit then unsplit = buckets end
end

-- Add or replace a record. With no number, remove it.
local function put(key, number, verdict)
  local at, start = locate(key)
  local record = number and key .. struct.pack('<I5', number) .. verdict or ''
  local text = loaded[at]
  if start then
    loaded[at] = string.sub(text, 1, start - 1) .. record .. string.sub(text, start + RECORD_BYTES)
  else
    loaded[at] = text .. record
  end
  changed[at], records = true, records + (#loaded[at] - #text) / RECORD_BYTES
  if records > buckets * RECORDS_PER_BUCKET then split() end
end

local function save_index()
  if records == 0 then return redis.call('UNLINK', case_index) end
  local words = {'buckets', buckets, 'records', records}
  for at in pairs(changed) do
    if #words >= 2000 then
      redis.call('HSET', case_index, unpack(words))
      words = {}
    end
    words[#words + 1], words[#words + 2] = at, loaded[at]
  end
  redis.call('HSET', case_index, unpack(words))
end

-- Set the verdicts that a case had earlier. `pairs_from` is where in ARGV keys and verdicts follow.
local function put_replaced(pairs_from)
  for i = pairs_from, #ARGV, 2 do redis.call('HSET', replaced_verdicts, ARGV[i], ARGV[i + 1]) end
end

-- The reply while predictions of an earlier release have yet to become cases, or nil.
local function unmigrated()
  if not args.migrating and redis.call('EXISTS', pending, labelled_times) > 0 then
    return {'unmigrated'}
  end
end
