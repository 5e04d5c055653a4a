#!lua
-- Keep predictions until their labels come.
-- ARGV: `args.shapes` times a digest and its shape, then each id and its packed prediction.
-- The reply has, for each, 1 if it was kept, 0 if it was not, or what was first kept for its id.
-- include model
-- include waiting
-- include kept
-- include books
local refused = unusable()
if refused then return refused end
local was_empty, now = redis.call('EXISTS', pending) == 0, now_us()
local at_us, first_id, offered = whole(now), 2 + 2 * args.shapes, {}
for i = 2, first_id - 1, 2 do
  if redis.call('HEXISTS', shapes, ARGV[i]) == 0 then offered[ARGV[i]] = ARGV[i + 1] end
end

local function enqueue(id, packed)
  local value, new_bytes = '0 ' .. packed, 0
  local digests = {digests_of(value)}
  for _, digest in ipairs(digests) do
    if offered[digest] then new_bytes = new_bytes + #offered[digest] + 2 * OVERHEAD_BYTES end
  end
  if bytes.pending + bytes.shapes + new_bytes + size_of(id, value) > args.max_pending then
    redis.call('HINCRBY', meta, 'unstored', 1)
    return 0
  end
  for _, digest in ipairs(digests) do
    if offered[digest] then redis.call('HSET', shapes, digest, offered[digest]) end
    offered[digest], uses[digest] = nil, (uses[digest] or 0) + 1
  end
  value = string.sub(redis.call('XADD', queue, '0-*', 'id', id, 'at_us', at_us), 3) .. ' ' .. packed
  redis.call('HSET', pending, id, value)
  bytes.pending = bytes.pending + size_of(id, value)
  bytes.shapes = bytes.shapes + new_bytes
  return 1
end

local outcomes, repeated = {}, {}
for i = first_id, #ARGV, 2 do
  local standing, value = look_up(ARGV[i])
  if standing == 'unknown' then
    outcomes[#outcomes + 1] = enqueue(ARGV[i], ARGV[i + 1])
  else
    -- A label that brought its own features has left no answer.
    repeated[#repeated + 1] = redis.call('HGET', answers, ARGV[i]) or without_features(value)
    outcomes[#outcomes + 1] = repeated[#repeated] ~= '' and repeated[#repeated] or 0
  end
end
notice_clock(now)
redis.call('HSET', meta, 'held_at_us', at_us)
close_books()
if was_empty then tell_owner('nudge') end
return {'held', outcomes, shapes_for(repeated)}
