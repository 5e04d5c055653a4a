#!lua flags=allow-oom
-- The predictions whose turn has come: those at the front that are labelled or have waited
-- `args.ttl_us`. With `args.any_held`, labels that were held under another order are due as well.
-- include model
-- include waiting
-- include kept
local refused = unusable()
if refused then return refused end
local now, size = now_us(), 0
notice_clock(now)

local function has_room(id)
  local room = size < args.most_bytes
  size = size + redis.call('HSTRLEN', pending, id)
  return room
end

local ids = leading(args.most, function(one)
  return (waited_us(one, now) >= args.ttl_us or is_held(one)) and has_room(one.id)
end)
if #ids == 0 and args.any_held then
  for _, id in ipairs(redis.call('HRANDFIELD', held, args.most)) do
    if has_room(id) then ids[#ids + 1] = id end
  end
end
return recalled(ids)
