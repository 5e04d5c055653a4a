-- What the scripts on one model share. ARGV[1] is a JSON object of named arguments, and a reply
-- is a list that begins with a word. A failed script is not rolled back: check first, then write.
local args = cjson.decode(ARGV[1])
local name = string.match(meta, '{(.*)}')
local DAY_US = 86400e6

local function field(key)
  return redis.call('HGET', meta, key)
end

local function count(key)
  return tonumber(field(key)) or 0
end

-- Lua would write a large number with an exponent.
local function whole(number)
  return string.format('%.0f', number)
end

local function now_us()
  local time = redis.call('TIME')
  return time[1] * 1e6 + time[2]
end

local function tell_owner(verb)
  local replica = string.match(field('owner') or '', '^[^:]+')
  if replica and replica ~= args.replica then
    redis.call('PUBLISH', INBOX_PREFIX .. replica, verb .. ' ' .. name)
  end
end

-- The reply for a model that cannot be used, or nil.
local function unusable()
  local format = field('format')
  if not format then
    return {'missing', redis.call('EXISTS', tombstone)}
  elseif (tonumber(format) or math.huge) > tonumber(FORMAT) then
    return {'newer', format}
  end
end

-- Before anything is written that an older release would misread.
local function upgrade()
  redis.call('HSET', meta, 'format', FORMAT)
end

local function stream_info()
  local info = {['length'] = 0, ['entries-added'] = 0, ['last-generated-id'] = '0-0',
                ['max-deleted-entry-id'] = '0-0'}
  if redis.call('EXISTS', samples) == 1 then
    local flat = redis.call('XINFO', 'STREAM', samples)
    for i = 1, #flat, 2 do info[flat[i]] = flat[i + 1] end
  end
  info.removed = info['entries-added'] - info['length']
  return info
end

-- Ids are compared as text: they do not fit a double.
local function precedes(a, b)
  local function padded(id)
    return (string.gsub(id, '%d+', function(part) return string.rep('0', 20 - #part) .. part end))
  end
  return a ~= b and padded(a) < padded(b)
end

-- Whether this is still the stream that the owner has read up to a cursor.
local function continues(info, cursor)
  if cursor.consumed > info['entries-added'] or precedes(info['last-generated-id'], cursor.position) then
    return false
  end
  return info.removed >= cursor.consumed
    or #redis.call('XRANGE', samples, cursor.position, cursor.position) == 1
    or not precedes(info['max-deleted-entry-id'], cursor.position)
end

-- The reply for one who does not own the model, or nil.
local function fenced()
  return unusable() or (field('owner') ~= args.tenure and {'fenced'}) or nil
end
