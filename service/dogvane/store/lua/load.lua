#!lua flags=no-writes
-- The checkpoint, with all that belongs to it. Format 1 kept even a large one in a single string,
-- of which only the length is given.
-- include model
local size = redis.call('STRLEN', checkpoint)
return unusable() or {'loaded', size <= args.most_bytes and (redis.call('GET', checkpoint) or '') or size,
  unpack(redis.call('HMGET', meta, 'checkpoint_generation', 'checkpoint_position',
    'checkpoint_consumed', 'checkpoint_bytes', 'checkpoint_ahead', 'rejected', 'rejected_count', 'checkpoint_cases',
    'checkpoint_revised'))}
