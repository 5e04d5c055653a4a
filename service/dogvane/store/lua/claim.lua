#!lua flags=allow-oom
-- Take a model over from `args.previous` ('' for nobody). From here on, that owner is fenced out.
-- include model
local refused = unusable()
if refused then return refused end
if (field('owner') or '') ~= args.previous then return {'fenced'} end
upgrade()
redis.call('HSET', meta, 'owner', args.tenure, 'serial', 0)
return {'claimed'}
