#!lua
-- Decide what becomes of each verdict of a request, and add the entry if any is needed.
-- Its own ARGV: for each verdict a key, the verdict and an `Amend`, end to end; then the verdict
-- that equals the default label. The reply has an `Outcome` for each. The entry's note has the
-- number of each one's case, or 0 where it is to be passed over.
-- include model
-- include entry
-- include index
local refused = refusal(unmigrated)
if refused then return refused end
local given, default = ARGV[OWN_ARGV], ARGV[OWN_ARGV + 1]
local overdue_until = count('overdue_until')

local function has(verdicts, verdict)
  for start = 1, #verdicts, VERDICT_BYTES do
    if string.sub(verdicts, start, start + VERDICT_BYTES - 1) == verdict then return true end
  end
end

local function outcome_of(key, number, current, verdict, amend)
  if not number then return 'u' end
  if verdict == current then return 'd' end
  local earlier = redis.call('HGET', replaced_verdicts, key) or ''
  -- So that sending an old file again undoes nothing. A withdrawal is always meant.
  if verdict ~= NO_VERDICT and amend ~= 'y' then
    if current == UNRECORDED or has(earlier, verdict) then return 'd' end
    if amend == 'n' and current ~= NO_VERDICT then return 'd' end
  end
  put(key, number, verdict)
  if current == NO_VERDICT then
    return number < overdue_until and default ~= '' and verdict ~= default and 'c' or 'a'
  end
  if verdict == NO_VERDICT then
    redis.call('HDEL', replaced_verdicts, key)
  elseif not has(earlier, current) then
    redis.call('HSET', replaced_verdicts, key, earlier .. current)
  end
  return 'c'
end

local outcomes, numbers, verdicts, noted, is_needed = {}, {}, {}, {}, false
for start = 1, #given, KEY_BYTES + VERDICT_BYTES + 1 do
  local key, verdict, amend = struct.unpack('c8c3c1', given, start)
  local number, current = look_up(key)
  local i = #outcomes + 1
  outcomes[i], verdicts[i] = outcome_of(key, number, current, verdict, amend), verdict
  numbers[i] = (outcomes[i] == 'a' or outcomes[i] == 'c') and number or 0
  -- The owner is told of a verdict that stands already too, since its entry may have been lost.
  local stands = number and (numbers[i] > 0 or verdict == current)
  noted[i], is_needed = stands and whole(number) or '0', is_needed or stands
end

-- Under the order `prediction`, a label is held while an earlier case is open. `answered` has the
-- cases beyond the first open one that have a verdict.
if args.in_order then
  local front = math.max(count('front'), 1)
  for i, number in ipairs(numbers) do
    if number >= front and verdicts[i] == NO_VERDICT then
      redis.call('ZREM', answered, number)
    elseif number >= front then
      redis.call('ZADD', answered, number, number)
    end
  end
  while redis.call('ZREM', answered, front) == 1 do front = front + 1 end
  redis.call('HSET', meta, 'front', front)
  for i, number in ipairs(numbers) do
    if number > front and verdicts[i] ~= NO_VERDICT and verdicts[i] ~= VOID then
      outcomes[i] = string.upper(outcomes[i])
    end
  end
end

reply = table.concat(outcomes)
if not is_needed then
  args.kind = nil
  if args.blob then drop_from(blobs, args.blob) end
  return append()
end
save_index()
return append(table.concat(noted, ' '))
