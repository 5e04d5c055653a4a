#!lua flags=no-writes
-- include model
return unusable() or {'found', field('epoch'), redis.call('LLEN', record),
  redis.call('LRANGE', record, args.start, -1)}
