-- A rate limit's window is a sorted set of its calls, each under the time when it stops counting.
-- A limit is {name, calls, per, wait}; one for each caller adds {its table, max_callers}.

local function delay_of(limit)
  local key, calls, per, wait, callers = prefix .. limit[1], limit[2], limit[3], limit[4], limit[5]
  if callers then
    callers = prefix .. callers
    call("ZREMRANGEBYSCORE", callers, "-inf", now)
    if call("ZCARD", callers) >= limit[6] and not call("ZSCORE", callers, limit[1]) then
      return per + wait
    end
  end
  call("ZREMRANGEBYSCORE", key, "-inf", now)
  local excess = call("ZCARD", key) - calls
  return excess < 0 and 0 or score_at(key, excess) - now
end

-- Books the call in all the limits, for the first instant when all have room, or in none.
function ops.admit(token, limits)
  local delay, slowest, refused = 0, nil, nil
  for n, limit in ipairs(limits) do
    local own = delay_of(limit)
    if own > limit[4] then refused = refused or n end
    if own > delay then delay, slowest = own, n end
  end
  if refused then return { refused = refused, delay = delay }, true end
  for _, limit in ipairs(limits) do
    local life = delay + limit[3]
    call("ZADD", prefix .. limit[1], now + life, token)
    outlast(prefix .. limit[1], life)
    if limit[5] then
      call("ZADD", prefix .. limit[5], "GT", now + life, limit[1])
      outlast(prefix .. limit[5], life)
    end
  end
  return { queued = slowest, delay = delay }
end

function ops.unadmit(token, limits)
  for _, limit in ipairs(limits) do call("ZREM", prefix .. limit[1], token) end
end

-- A concurrency limit is a line, in order of arrival, whose first places are the slots.

local function keep_place(key, token, place)
  call("ZADD", key, "NX", place, token)
  call("ZADD", key .. "|leases", now + LEASE, token)
  expire(key, LEASE)
  expire(key .. "|leases", LEASE)
end

function ops.leave_line(name, token)
  call("ZREM", prefix .. name, token)
  call("ZREM", prefix .. name .. "|leases", token)
end

-- Joins the line or stays in it. Returns how many calls are ahead.
function ops.line_up(name, token)
  local key = prefix .. name
  for _, lapsed in ipairs(call("ZRANGEBYSCORE", key .. "|leases", "-inf", now)) do
    ops.leave_line(name, lapsed)
  end
  keep_place(key, token, (score_at(key, -1) or 0) + 1)
  return call("ZRANK", key, token)
end

-- A running call that the server has lost goes back in at the front.
function ops.renew_slot(name, token)
  keep_place(prefix .. name, token, 0)
end
