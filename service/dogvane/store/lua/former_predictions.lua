#!lua flags=allow-oom
-- Delete predictions of key formats 1 and 2 that have become cases, and give the next page of them.
-- ARGV: the id of each that is done, and its place in `queue` or nothing.
-- include model
local PAGE, DIGEST_BYTES = 1000, 8
local refused = unusable()
if refused then return refused end
upgrade()

for i = 2, #ARGV, 2 do
  for _, hash in ipairs({pending, held, labelled, answers}) do redis.call('HDEL', hash, ARGV[i]) end
  for _, set in ipairs({pending_times, labelled_times}) do redis.call('ZREM', set, ARGV[i]) end
  if ARGV[i + 1] ~= '' then redis.call('XDEL', queue, ARGV[i + 1]) end
end

local found, used, seen = {}, {}, {}

local function add(id, at_us, value, offset, place)
  -- A value is its place, a space, the length of its first part, a space, and two parts. Each part
  -- begins with the digest of its shape.
  local length, at = string.match(value, '^%d+ (%d+) ()')
  for _, start in ipairs(length and {at, at + length} or {}) do
    local digest = string.sub(value, start, start + DIGEST_BYTES - 1)
    if not seen[digest] then
      seen[digest], used[#used + 1] = true, digest
      used[#used + 1] = redis.call('HGET', shapes, digest) or ''
    end
  end
  found[#found + 1] = {id, tonumber(at_us), value, redis.call('HGET', answers, id) or '',
    redis.call('HGET', held, id) or '', tonumber(offset), place}
end

local flat = redis.call('ZRANGE', labelled_times, 0, PAGE - 1, 'WITHSCORES')
for i = 1, #flat, 2 do
  local offset, value = string.match(redis.call('HGET', labelled, flat[i]) or '0 ', '^(%d+) (.*)')
  add(flat[i], flat[i + 1], value, offset, '')
end
flat = #found == 0 and redis.call('ZRANGE', pending_times, 0, PAGE - 1, 'WITHSCORES') or {}
for i = 1, #flat, 2 do add(flat[i], flat[i + 1], redis.call('HGET', pending, flat[i]) or '', -1, '') end
for _, entry in ipairs(#found == 0 and redis.call('XRANGE', queue, '-', '+', 'COUNT', PAGE) or {}) do
  add(entry[2][2], entry[2][4], redis.call('HGET', pending, entry[2][2]) or '', -1, entry[1])
end

if #found == 0 then redis.call('UNLINK', pending, queue, held, labelled, shapes, answers) end
local last_us = tonumber(field('held_at_us')) or now_us()
return {'found', found, used, field('rollbacks') or '[]', math.min(last_us, now_us())}
