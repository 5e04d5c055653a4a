#!lua
-- Number new cases, index them and add their entry: all of them, or none.
-- Its own ARGV: their keys end to end; their verdicts likewise, or nothing if they have none; then
-- a key and the earlier verdicts for each that has some. The entry's note is the first number.
-- include model
-- include entry
-- include index
-- include history
local keys, verdicts = ARGV[OWN_ARGV], ARGV[OWN_ARGV + 1]

local function known_ids()
  local found = {'known'}
  for start = 1, #keys, KEY_BYTES do
    local key = string.sub(keys, start, start + KEY_BYTES - 1)
    local number = look_up(key)
    if number then found[#found + 1] = {key, number} end
  end
  return #found > 1 and found or nil
end

local function crowded()
  local free = args.most_bytes and args.most_bytes - count('open_bytes') - count('unread_case_bytes')
  return free and args.case_bytes > free and {'crowded', free} or nil
end

local refused = refusal(function() return unmigrated() or known_ids() or crowded() end)
if refused then return refused end

local total = #keys / KEY_BYTES
local first = redis.call('HINCRBY', meta, 'last_case', total) - total + 1
for i = 0, total - 1 do
  local verdict = string.sub(verdicts, i * VERDICT_BYTES + 1, (i + 1) * VERDICT_BYTES)
  put(string.sub(keys, i * KEY_BYTES + 1, (i + 1) * KEY_BYTES), first + i,
    verdict ~= '' and verdict or NO_VERDICT)
end
save_index()
put_replaced(OWN_ARGV + 2)
redis.call('HINCRBY', meta, 'unread_case_bytes', args.case_bytes)
change_history(history_sums)
return append(whole(first))
