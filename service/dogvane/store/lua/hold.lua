#!lua
-- Keep predictions until their labels come. ARGV: id, answer and features, for each.
-- The reply has, for each, 1 if it was kept, 0 if it was not, or the answer first given to its id.
-- include model
local refused = unusable()
if refused then return refused end
local was_empty = redis.call('EXISTS', pending_times) == 0
local used, at, outcomes = count('pending_bytes'), math.max(now_us(), count('held_at_us')), {'held'}
for i = 2, #ARGV, 3 do
  local id, answer, features = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local size = #features + #answer + 3 * #id + args.pending_overhead
  local outcome = redis.call('HGET', answers, id) or 0
  if outcome == 0 and used + size <= args.max_pending and not redis.call('ZSCORE', labelled_times, id) then
    -- No two get the same time, so that it also gives their order.
    at, used, outcome = at + 1, used + size, 1
    redis.call('HSET', answers, id, answer)
    redis.call('HSET', pending, id, features)
    redis.call('ZADD', pending_times, whole(at), id)
  end
  outcomes[#outcomes + 1] = outcome
end
redis.call('HSET', meta, 'pending_bytes', whole(used), 'held_at_us', whole(at))
if was_empty then tell_owner('nudge') end
return outcomes
