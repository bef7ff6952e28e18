-- For wrk, with one connection in each thread, so that an answer is that to the thread's latest request.
-- The argument is a Lua file that returns the cases: each has a `body`, a `status` and, with 200, its `numbers`.

local tolerance = 1e-4
local threads = {}
local cases, latest

function setup(thread)
  table.insert(threads, thread)
  thread:set("seed", #threads)
end

function init(arguments)
  math.randomseed(seed)
  cases = dofile(arguments[1])
  for _, case in ipairs(cases) do
    case.request = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, case.body)
  end
  good, bad, wrong = 0, 0, 0
end

function request()
  latest = cases[math.random(#cases)]
  return latest.request
end

local function has_numbers(body, numbers)
  local count = 0
  for digits in (body:match('^{"predictions": (%b[])') or ""):gmatch("[^%[%], ]+") do
    count = count + 1
    local found, wanted = tonumber(digits), numbers[count]
    if not (found and wanted and math.abs(found - wanted) <= tolerance * math.max(1, math.abs(wanted))) then
      return false
    end
  end
  return count == #numbers
end

function response(status, headers, body)
  if status == 200 and latest.status == 200 and has_numbers(body, latest.numbers) then
    good = good + 1
  elseif status ~= 200 and status == latest.status and body:find('^{"error": ') then
    bad = bad + 1
  else
    wrong = wrong + 1
  end
end

function done(summary, latency, requests)
  local totals = {good = 0, bad = 0, wrong = 0}
  for _, thread in ipairs(threads) do
    for name, total in pairs(totals) do totals[name] = total + thread:get(name) end
  end
  local errors = summary.errors
  print(string.format(
    '{"good": %d, "bad": %d, "wrong": %d, "lost": %d, "seconds": %f, "median_ms": %f, "p99_ms": %f}',
    totals.good, totals.bad, totals.wrong, errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
