-- An account is {name, limit's whole, limit's billionths, life, whether it renews}. Amounts come
-- in two parts, because a Lua number cannot hold a large one in billionths exactly.

local UNITS = 1e9

local function spend(account, id, whole, part)
  local key = prefix .. account[1]
  local state = call("HMGET", key, "whole", "part")
  whole, part = whole + (state[1] or 0), part + (state[2] or 0)
  call("HSET", key, "whole", whole + math.floor(part / UNITS), "part", part % UNITS)
  if call("HSETNX", key, "id", id) == 1 or not account[5] then expire(key, account[4]) end
end

-- Each account as {id, spent whole, spent billionths, time to live, whether `tool` has charged}.
function ops.balances(accounts, tool)
  local found = {}
  for n, account in ipairs(accounts) do
    local key = prefix .. account[1]
    local state = call("HMGET", key, "id", "whole", "part", tool)
    local life = state[1] and call("PTTL", key) or account[4]
    found[n] = { state[1], state[2] or "0", state[3] or "0", life, state[4] }
  end
  return found
end

-- From all the accounts or from none. The balances are those from before.
function ops.reserve(accounts, tool, token, whole, part)
  local found = ops.balances(accounts, tool)
  for n, account in ipairs(accounts) do
    local over = (found[n][2] + whole - account[2]) * UNITS + found[n][3] + part - account[3]
    if over > 0 and whole + part > 0 then return { balances = found }, true end
  end
  for n, account in ipairs(accounts) do
    spend(account, token, whole, part)
    found[n][1] = found[n][1] or token
  end
  return { balances = found, reserved = true }
end

-- Only to the account that paid: one that has started afresh since is owed nothing.
function ops.refund(account, id, whole, part)
  if call("HGET", prefix .. account[1], "id") == id then spend(account, id, -whole, -part) end
end

function ops.charge(account, tool, token, whole, part)
  spend(account, token, whole, part)
  call("HSET", prefix .. account[1], tool, 1)
end
