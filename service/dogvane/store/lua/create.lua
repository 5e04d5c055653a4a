#!lua
-- Make a model unless it exists. ARGV: the first record, the checkpoint, the state.
-- include model
if redis.call('EXISTS', meta) == 1 then
  discard(ARGV[3])
  return {'exists'}
end
if not complete(ARGV[3]) then return {'incomplete'} end
-- Entries that were added before the model was made are kept, and learned.
local removed = whole(stream_info().removed)
redis.call('DEL', tombstone, record)
redis.call('RPUSH', record, ARGV[2])
discard(checkpoint_reference())
keep(ARGV[3])
redis.call('SET', checkpoint, ARGV[3])
redis.call('HSET', meta, 'format', FORMAT, 'epoch', args.epoch, 'generation', args.generation,
  'state', ARGV[4], 'version', args.version, 'consumed', removed,
  'checkpoint_generation', args.generation, 'checkpoint_version', args.version,
  'checkpoint_position', '0-0', 'checkpoint_consumed', removed,
  'alarms', args.alarms, 'rejected', args.rejected)
if args.cases then
  redis.call('HSET', meta, 'checkpoint_cases', args.cases, 'last_case', args.last_case)
else
  redis.call('UNLINK', case_index, replaced_verdicts, answered, case_pieces)
end
return {'created'}
