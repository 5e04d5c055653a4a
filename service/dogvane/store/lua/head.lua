#!lua flags=no-writes
-- The published state, with the backlog and the waiting predictions as they are now.
-- include model
-- include waiting
return unusable() or {'found', field('state'), field('alarms'), field('problem'),
  math.max(0, stream_info()['entries-added'] - count('consumed')), waiting_summary()}
