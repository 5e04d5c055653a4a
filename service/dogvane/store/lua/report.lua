#!lua flags=allow-oom
-- Say that the model is broken, or (with an empty text) that it no longer is.
-- include model
local refused = fenced()
if refused then return refused end
if (field('problem') or '') ~= args.problem then
  redis.call('HSET', meta, 'problem', args.problem)
  redis.call('PUBLISH', EVERYONE, 'changed ' .. name)
end
return {'reported'}
