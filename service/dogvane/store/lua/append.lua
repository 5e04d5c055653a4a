#!lua
-- Add an entry, and with it all that must happen exactly when it does: remember its idempotency
-- key, extend the record, settle the predictions that it labels.
-- ARGV: the payload (unless it is a blob), the change of the record, the reply, then the ids:
-- first `args.waiting` ids that wait for their label, then ids that were never predicted.
-- include model
local data, change, reply, FIRST_ID = ARGV[2], ARGV[3], ARGV[4], 5

local function refusal()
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
  for i = FIRST_ID, #ARGV do
    local waits = redis.call('HEXISTS', pending, ARGV[i]) == 1
    if waits ~= (i < FIRST_ID + args.waiting) or redis.call('ZSCORE', labelled_times, ARGV[i]) then
      return {'raced'}
    end
  end
  if args.blob and not blob_is_complete(args.blob) then return {'raced'} end
  local backlog = count('appended_bytes') - count('learned_bytes')
  if args.kind and backlog > 0 and backlog + args.size > args.max_backlog then return {'full'} end
end

local refused = refusal()
if refused then
  if args.blob then drop_from(blobs, args.blob) end
  return refused
end

local position
if args.kind then
  local offset = whole(count('appended_bytes') + args.size)
  position = redis.call('XADD', samples, '*', 'dogvane', args.format, 'kind', args.kind,
    'offset', offset, 'awaited', args.awaited, 'at_us', whole(now_us()),
    args.blob and 'blob' or 'data', args.blob or data)
  redis.call('HSET', meta, 'appended_bytes', offset)
  if args.blob then keep_blob(args.blob, offset) end
  tell_owner(args.verb)
else
  position = stream_info()['last-generated-id']
  redis.call('HINCRBY', meta, 'barrier', 1)
end

if args.new_epoch then
  redis.call('DEL', record)
  redis.call('HSET', meta, 'epoch', args.new_epoch)
end
if change ~= '' then redis.call('RPUSH', record, change) end

if #ARGV >= FIRST_ID then
  local freed, now = 0, whole(now_us())
  for i = FIRST_ID, #ARGV do
    local id = ARGV[i]
    if redis.call('ZREM', pending_times, id) == 1 then
      freed = freed + redis.call('HSTRLEN', pending, id) + redis.call('HSTRLEN', answers, id)
        + 3 * #id + args.pending_overhead
      redis.call('HDEL', pending, id)
    end
    if args.expired then redis.call('HDEL', answers, id) else redis.call('ZADD', labelled_times, now, id) end
  end
  redis.call('HSET', meta, 'pending_bytes', whole(count('pending_bytes') - freed))
  prune(answers, labelled_times, now - args.ttl_us, args.max_keys)
end

if args.key then
  redis.call('HSET', receipts, args.key, args.digest .. ' ' .. position .. ' ' .. reply)
  redis.call('ZADD', receipt_times, whole(now_us()), args.key)
  prune(receipts, receipt_times, now_us() - DAY_US, args.max_keys)
  redis.call('PEXPIRE', receipts, whole(DAY_US / 1000))
  redis.call('PEXPIRE', receipt_times, whole(DAY_US / 1000))
end
return {'appended', position}
