#!lua flags=allow-oom
-- Change a model's history, apart from any entry. ARGV[2] has the sums to add. It runs even when
-- Redis is full, since the checkpoint that would free it waits for this.
-- `args.expected` has fields of `history` that must still hold those values, and `args.fields` new
-- ones. `args.keep` is a new name under which the owner keeps ARGV[3], and `args.release` one that
-- it gives up.
-- include model
-- include history
local refused = args.tenure and fenced() or unusable()
if refused then return refused end
for key, value in pairs(args.expected or {}) do
  if (redis.call('HGET', history, key) or '') ~= value then return {'raced'} end
end
if args.keep and redis.call('HSETNX', history_kept, args.keep, ARGV[3]) == 0
  or args.release and redis.call('HDEL', history_kept, args.release) == 0 then
  return {'raced'}
end
change_history(ARGV[2])
for key, value in pairs(args.fields or {}) do redis.call('HSET', history, key, value) end
return {'changed'}
