-- A breaker, as in policies/breaker.py. Attempts are numbered as they start.
-- `settings` is {failures, reset, rate, slice's width, minimum, slices, streak ends kept, life}.

-- Counts in the slice `index`, and returns the window's running, ended and failed attempts.
local function tally(key, settings, index, running, ended, failed)
  local oldest = math.floor(now / settings[4]) - settings[6]
  local kept, totals = {}, { 0, 0, 0 }
  local own = { index, running, ended, failed }
  for _, slice in ipairs(cjson.decode(call("HGET", key, "tally") or "[]")) do
    if slice[1] == index then
      for n = 2, 4 do own[n] = own[n] + slice[n] end
    elseif slice[1] > oldest then
      kept[#kept + 1] = slice
    end
  end
  if index > oldest then kept[#kept + 1] = own end
  for _, slice in ipairs(kept) do
    for n = 1, 3 do totals[n] = totals[n] + slice[n + 1] end
  end
  call("HSET", key, "tally", cjson.encode(kept))
  return totals[1], totals[2], totals[3]
end

local function take_end(ends, at, number)
  local found = call("HGET", ends, at)
  if not found then return number, number, 0 end
  call("HDEL", ends, at)
  return unpack(cjson.decode(found))
end

-- Joins an attempt to its neighbours. Returns the streak's last attempt and its failures.
local function join_streak(key, settings, number, failed)
  local ends = key .. "|streaks"
  if call("HLEN", ends) > settings[7] then call("UNLINK", ends) end
  local first, _, before = take_end(ends, number - 1, number)
  local _, last, after = take_end(ends, number + 1, number)
  local streak = cjson.encode({ first, last, before + failed + after })
  call("HSET", ends, first, streak, last, streak)
  expire(ends, settings[8])
  return last, before + failed + after
end

local function open_breaker(key, settings)
  call("HSET", key, "open_until", now + settings[2])
  expire(key, settings[8])
  return "opened"
end

function ops.attempt(name, settings, token)
  local key = prefix .. name
  local open_until = tonumber(call("HGET", key, "open_until"))
  if open_until then
    if open_until > now then return { wait = open_until - now }, true end
    if lock(key .. "|probe", token) then return { probed = true }, true end
    return { probe = true }
  end
  local answer = { number = call("HINCRBY", key, "started", 1), slice = math.floor(now / settings[4]) }
  if settings[3] then tally(key, settings, answer.slice, 1, 0, 0) end
  expire(key, settings[8])
  return answer
end

-- `ending` is "failed", "fine" or "untold".
function ops.attempted(name, settings, number, slice, ending)
  local key = prefix .. name
  local state = call("HMGET", key, "open_until", "stale", "started", "last_good")
  if state[1] or number <= tonumber(state[2] or 0) or number > tonumber(state[3] or 0) then return end
  local last_good, failed, opens = tonumber(state[4] or 0), ending == "failed" and 1 or 0, false
  if ending ~= "fine" then
    local last, failures = join_streak(key, settings, number, failed)
    opens = settings[1] and failures >= settings[1] and last > last_good
  elseif number > last_good then
    call("HSET", key, "last_good", number)
  end
  if settings[3] then
    tally(key, settings, slice, -1, 0, 0)
    if ending ~= "untold" then
      local running, ended, failures = tally(key, settings, math.floor(now / settings[4]), 0, 1, failed)
      opens = opens or (ended >= settings[5] and failures / (ended + running) >= settings[3])
    end
  end
  if opens then return open_breaker(key, settings) end
end

function ops.probed(name, settings, token, ending)
  local key = prefix .. name
  if call("GET", key .. "|probe") ~= token then return end
  call("DEL", key .. "|probe")
  if ending == "failed" then return open_breaker(key, settings) end
  if ending == "fine" then
    call("HSET", key, "stale", call("HGET", key, "started") or 0)
    call("HDEL", key, "open_until", "tally")
    call("UNLINK", key .. "|streaks")
    expire(key, settings[8])
    return "closed"
  end
end
