#!lua flags=allow-oom
-- Drop the entries up to the owner's cursor, if `meta` is lost and the stream is still the same one.
-- The model that is written back then learns just the entries that are left.
-- include model
if redis.call('EXISTS', meta) == 0 and continues(stream_info(), args) then
  redis.call('XTRIM', samples, 'MINID', args.position)
  redis.call('XDEL', samples, args.position)
  redis.call('ZREMRANGEBYSCORE', blob_offsets, '-inf', whole(args.offset))
end
return {'dropped'}
