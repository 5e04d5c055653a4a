#!lua
-- Take a request's labels. Each stands or falls alone, by how its id stands now.
-- Its own ARGV: for each label the id, an `Intent`, and the label to hold or how the id stood.
-- include model
-- include entry
-- include waiting
-- include kept
-- include books
-- include settling
local refused = refusal()
if refused then return refused end

local offset, now = next_offset(), whole(now_us())
local set_held = gather('HSET', held)
local fallen, skipped, ours, holding = {}, {}, {}, 0
for i = OWN_ARGV, #ARGV, 3 do
  local id, intent, detail = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local standing, value, place = look_up(id)
  local word = string.match(standing, '^%a+')
  if intent == 'hold' or intent == 'amend' then
    if word == 'waiting' or word == 'held' and intent == 'amend' then
      set_held(id, detail)
      ours[id], holding = true, holding + 1
    else
      fallen[id] = word
    end
  elseif standing == detail or intent == 'carry' and (word == 'unknown' or word == 'waiting') then
    if word == 'waiting' then dequeue(id, value, place) else unlabel(id) end
    remember(id, value, offset, now)
  else
    fallen[id], skipped[#skipped + 1] = word, id
  end
end
write()

-- Those at the front are held only until someone moves them into the stream.
local ready = holding > 0 and leading(holding + args.most_settled, is_held) or {}
for _, id in ipairs(ready) do
  if ours[id] then holding = holding - 1 end
end
if #ready > 0 then tell_owner('nudge') end
reply = string.format('{"held":%d,"fallen":', holding) .. cjson.encode(fallen) .. ',' .. string.sub(reply, 2)
return append_without(skipped)
