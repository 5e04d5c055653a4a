#!lua flags=allow-oom
-- All that an owner writes. ARGV: the state to publish, the checkpoint (either may be empty),
-- then tag, note and model for each snapshot. `args.fields` go into meta.
-- include model
local state, model = ARGV[2], ARGV[3]
local info

local function refusal()
  local refused = fenced()
  if refused then return refused end
  -- A commit that was given up on may still arrive, after a later one.
  if args.serial <= count('serial') then return {'overtaken'} end
  for i = 3, #ARGV, 3 do
    if not complete(ARGV[i]) then return {'incomplete'} end
  end
  for _, piece in ipairs(args.case_pieces or {}) do
    if redis.call('HEXISTS', case_pieces, piece) == 0 then return {'incomplete'} end
  end
  if args.drop_stream and stream_info()['last-generated-id'] == args.drop_stream then
    redis.call('DEL', samples)
  end
  info = stream_info()
  if not continues(info, args.ahead or args) then return {'diverged', info['entries-added']} end
end

local refused = refusal()
if refused then
  for i = 3, #ARGV, 3 do discard(ARGV[i]) end
  return refused
end

redis.call('HSET', meta, 'serial', whole(args.serial), 'learned_bytes', whole(args.offset))
for key, value in pairs(args.fields) do redis.call('HSET', meta, key, value) end

local read_offset = (args.ahead or args).offset
local unread = math.max(0, count('cases_offset') - read_offset)
if count('unread_case_bytes') > unread then redis.call('HSET', meta, 'unread_case_bytes', whole(unread)) end
if args.front and args.front > count('front') then
  redis.call('HSET', meta, 'front', whole(args.front))
  redis.call('ZREMRANGEBYSCORE', answered, '-inf', '(' .. whole(args.front))
end
-- Only a removal that the owner has yet to read explains an index with fewer cases than it keeps.
local index_is_short = (args.kept_cases or 0) > (tonumber(redis.call('HGET', case_index, 'records')) or 0)
  and count('removed_offset') <= read_offset and 1 or 0

if model ~= '' then
  local needed = {}
  for _, piece in ipairs(args.case_pieces or {}) do needed[piece] = true end
  for _, piece in ipairs(redis.call('HKEYS', case_pieces)) do
    if not needed[piece] then redis.call('HDEL', case_pieces, piece) end
  end
  discard(checkpoint_reference())
  keep(model)
  redis.call('SET', checkpoint, model)
  redis.call('HSET', meta, 'checkpoint_position', args.position, 'checkpoint_bytes', whole(args.offset),
    'checkpoint_consumed', whole(args.consumed))
  -- The entry at the cursor stays, as proof that the stream is still the same one.
  if info['length'] > 0 then redis.call('XTRIM', samples, 'MINID', args.position) end
  redis.call('ZREMRANGEBYSCORE', blob_offsets, '-inf', whole(args.offset))
  -- This also drops a blob whose entry never came. If that is still on its way, it is sent again.
  for _, blob in ipairs(redis.call('HKEYS', blobs)) do
    if not redis.call('ZSCORE', blob_offsets, blob) then drop_from(blobs, blob) end
  end
  for i = 4, #ARGV, 3 do
    if redis.call('HSETNX', snapshot_notes, ARGV[i], ARGV[i + 1]) == 1 then
      keep(ARGV[i + 2])
      redis.call('HSET', snapshots, ARGV[i], ARGV[i + 2])
    else
      discard(ARGV[i + 2])
    end
  end
end

if state ~= '' then
  redis.call('HSET', meta, 'state', state, 'consumed', whole(args.consumed), 'published_offset', whole(read_offset))
  return {'committed', index_is_short, redis.call('PUBLISH', args.channel, state)}
end
return {'committed', index_is_short, 0}
