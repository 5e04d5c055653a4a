#!lua flags=allow-oom
-- include model
if redis.call('EXISTS', meta) == 0 then return {'missing', 0} end
discard(checkpoint_reference())
for _, hash in ipairs({blobs, snapshots}) do
  for _, key in ipairs(redis.call('HKEYS', hash)) do discard(reference_in(hash, key)) end
end
redis.call('UNLINK', unpack(KEYS))
redis.call('SET', tombstone, '', 'PX', whole(DAY_US / 1000))
redis.call('PUBLISH', EVERYONE, 'deleted ' .. name)
return {'deleted'}
