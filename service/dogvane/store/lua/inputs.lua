#!lua
-- Replace the watch on a model's inputs, unless another replica has since it was read.
-- ARGV: the watch, and its alarms. With no revision named, it is replaced whatever it is.
-- include model
local refused = unusable()
if refused then return refused end
if args.revision and args.revision ~= (redis.call('HGET', inputs, 'revision') or '') then
  return {'raced'}
end
redis.call('HSET', inputs, 'revision', args.next, 'watch', ARGV[2])
if ARGV[3] ~= (field('input_alarms') or '[]') then
  redis.call('HSET', meta, 'input_alarms', ARGV[3])
  redis.call('PUBLISH', EVERYONE, 'changed ' .. name)
end
return {'stored'}
