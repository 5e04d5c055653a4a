#!lua flags=no-writes
-- The published state, with the backlog as it is now. The fields are those of `Head`.
-- include model
local refused = unusable()
if refused then return refused end
local info = stream_info()
return {'found', field('state'), field('alarms'), field('problem'),
  math.max(0, info['entries-added'] - count('consumed')), count('unstored'),
  count('cases_offset') > count('published_offset') and info['last-generated-id'],
  info['entries-added']}
