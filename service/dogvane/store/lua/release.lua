#!lua flags=allow-oom
-- include model
local refused = fenced()
if refused then return refused end
redis.call('HDEL', meta, 'owner')
return {'released'}
