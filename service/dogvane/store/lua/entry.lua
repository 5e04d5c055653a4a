-- What the scripts that add to the stream share. It follows model.lua. With an entry comes all
-- that must happen exactly when it does: its idempotency key is remembered, the record extended.
-- ARGV: the payload (unless it was staged as a blob), the change of the record, the reply, the
-- sums for history.lua, and from OWN_ARGV on the script's own.
local data, change, reply, history_sums, OWN_ARGV = ARGV[2], ARGV[3], ARGV[4], ARGV[5], 6
local CLOCK_SLACK_US = 60e6

local function objection()
  local refused = unusable()
  if refused then return refused end
  local receipt = args.key and redis.call('HGET', receipts, args.key)
    or args.former_key and redis.call('HGET', receipts, args.former_key)
  if receipt then
    -- The first write may not have reached the replicas; WAIT covers it by covering this one.
    redis.call('HINCRBY', meta, 'barrier', 1)
    return {'repeated', receipt}
  end
  if field('epoch') ~= args.epoch then return {'stale'} end
  if change ~= '' and redis.call('LLEN', record) ~= args.length then return {'stale'} end
  if args.learned_bytes and args.learned_bytes < count('epoch_bytes') then return {'behind'} end
  if args.blob and data == '' and not blob_is_complete(args.blob) then return {'raced'} end
  local backlog = count('appended_bytes') - count('learned_bytes')
  if args.max_backlog and backlog > 0 and backlog + args.size > args.max_backlog then
    return {'full'}
  end
end

-- The reply if nothing may be added, or nil. `own_objection` is the script's further check.
local function refusal(own_objection)
  local refused = objection() or own_objection and own_objection()
  if refused and args.blob then drop_from(blobs, args.blob) end
  return refused
end

-- Take the oldest members out of a set of times, by age and by number, a bounded share at a time.
local function outdated(times, before_us, most)
  local old = redis.call('ZCOUNT', times, '-inf', whole(before_us))
  local excess = math.min(math.max(old, redis.call('ZCARD', times) - most), #ARGV + 100)
  -- Times left by a clock that was ahead would otherwise push out each new member at once.
  local ahead = excess > old and redis.call('ZCOUNT', times, whole(now_us() + CLOCK_SLACK_US), '+inf') or 0
  local gone = {}
  for i = 1, excess do
    gone[i] = redis.call(i > old and i <= old + ahead and 'ZPOPMAX' or 'ZPOPMIN', times)[1]
  end
  return gone
end

-- Where the entry will end, in bytes appended.
local function next_offset()
  return whole(count('appended_bytes') + args.size)
end

local function add_entry(note)
  local offset = next_offset()
  local fields = {'dogvane', args.format, 'kind', args.kind, 'offset', offset, 'awaited', args.awaited,
    'at_us', whole(now_us()), args.blob and 'blob' or 'data', args.blob or data, note and 'note', note}
  local position = redis.call('XADD', samples, '*', unpack(fields, 1, note and 14 or 12))
  redis.call('HSET', meta, 'appended_bytes', offset, unpack(args.on_cases and {'cases_offset', offset} or {}))
  if args.blob then
    if data ~= '' then redis.call('HSET', blobs, args.blob, data) end
    keep_blob(args.blob, offset)
  end
  tell_owner(args.verb)
  return position
end

-- Write all that there is to write, and give the script's reply.
local function append(note)
  local position
  if args.kind then
    position = add_entry(note)
  else
    position = stream_info()['last-generated-id']
    redis.call('HINCRBY', meta, 'barrier', 1)
  end
  if args.new_epoch then
    redis.call('DEL', record)
    redis.call('HSET', meta, 'epoch', args.new_epoch, 'epoch_bytes', whole(count('appended_bytes')))
  end
  if change ~= '' then redis.call('RPUSH', record, change) end
  if args.key then
    redis.call('HSET', receipts, args.key, args.digest .. ' ' .. position .. ' ' .. reply)
    redis.call('ZADD', receipt_times, whole(now_us()), args.key)
    for _, key in ipairs(outdated(receipt_times, now_us() - DAY_US, args.max_keys)) do
      redis.call('HDEL', receipts, key)
    end
    redis.call('PEXPIRE', receipts, whole(DAY_US / 1000))
    redis.call('PEXPIRE', receipt_times, whole(DAY_US / 1000))
  end
  return {'appended', position, reply}
end
