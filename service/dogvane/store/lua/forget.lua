#!lua flags=allow-oom
-- Delete a snapshot.
-- include model
return unusable() or {'forgotten',
  drop_from(snapshots, args.tag) + redis.call('HDEL', snapshot_notes, args.tag)}
