#!lua flags=no-writes
-- The checkpoint, with all that belongs to it.
-- include model
return unusable() or {'loaded', redis.call('GET', checkpoint), unpack(redis.call('HMGET', meta,
  'checkpoint_generation', 'checkpoint_position', 'checkpoint_consumed', 'checkpoint_bytes', 'rejected',
  'rollbacks'))}
