#!lua flags=allow-oom
-- Say which of a model's keys exist, and which must exist and are gone or incomplete. What is of
-- no use without a lost key is deleted. With `args.epoch`, ARGV[2] replaces a lost record.
-- include model
local refused = unusable()
if refused then return refused end

local function exists(key)
  return redis.call('EXISTS', key) == 1
end

local lost = {}
if not exists(checkpoint) or not complete(checkpoint_reference()) then lost[#lost + 1] = 'checkpoint' end

if not exists(record) then
  lost[#lost + 1] = 'record'
  if args.epoch then
    redis.call('RPUSH', record, ARGV[2])
    redis.call('HSET', meta, 'epoch', args.epoch)
  end
end

for _, hash in ipairs({snapshots, snapshot_notes}) do
  for _, tag in ipairs(redis.call('HKEYS', hash)) do
    local has_both = redis.call('HEXISTS', snapshots, tag) + redis.call('HEXISTS', snapshot_notes, tag) == 2
    if not has_both or not complete(reference_in(snapshots, tag)) then
      drop_from(snapshots, tag)
      redis.call('HDEL', snapshot_notes, tag)
      lost[#lost + 1] = 'snapshots'
    end
  end
end

if exists(receipt_times) and not exists(receipts) then
  redis.call('UNLINK', receipt_times)
  lost[#lost + 1] = 'receipts'
end

local header = field('checkpoint_cases') or ''
if header ~= '' and redis.call('HEXISTS', case_pieces, header) == 0 then lost[#lost + 1] = 'case_pieces' end

local present = {}
for i, key in ipairs(KEYS) do present[i] = redis.call('EXISTS', key) end

local prefix, histories = 'dogvane:{' .. name .. '}:', {}
for _, key in ipairs(redis.call('HKEYS', prefix .. 'history')) do
  local entity = string.match(key, '^entity:(.*)')
  if entity and exists(prefix .. 'history:' .. entity) then histories[#histories + 1] = 'history:' .. entity end
end
return {'audited', present, lost, histories}
