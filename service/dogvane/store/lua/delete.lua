#!lua flags=allow-oom
-- include model
-- include history
if redis.call('EXISTS', meta) == 0 then return {'missing', 0} end
discard(checkpoint_reference())
for _, hash in ipairs({blobs, snapshots}) do
  for _, key in ipairs(redis.call('HKEYS', hash)) do discard(reference_in(hash, key)) end
end
keep_only_entities({})
redis.call('UNLINK', history, history_kept, unpack(KEYS))
redis.call('SET', tombstone, '', 'PX', whole(DAY_US / 1000))
redis.call('PUBLISH', EVERYONE, 'deleted ' .. name)
return {'deleted'}
