-- For wrk: appends of 1 KiB. Arguments: a file of text, how many runs, the epoch, a UUID, a type,
-- and the first run's number.
-- There is no response(), so wrk only counts replies and their errors.
local pool, runs, fence, prefix, kind, first
local sent = 0

function init(args)
  pool = assert(io.open(args[1])):read("*a")
  runs = tonumber(args[2])
  fence = args[3] ~= "0" and '"epoch":' .. args[3] .. "," or ""
  prefix = args[4]:sub(1, 8)
  kind = args[5]
  first = tonumber(args[6])
  math.randomseed(tonumber(prefix, 16))
end

function request()
  sent = sent + 1
  local run = first + (fence ~= "" and sent % runs or math.random(runs) - 1)
  local at = math.random(#pool - 1024)
  -- Ids come in no order, as a client's random ones do.
  local id = string.format("%08x-%s-%d", math.random(2 ^ 31 - 1), prefix, sent)
  local body = string.format('{%s"events":[{"id":"%s","type":"%s","data":{"content":"%s"}}]}',
    fence, id, kind, pool:sub(at, at + 1023))
  return string.format("POST /v1/runs/run-%d/events HTTP/1.1\r\nHost: %s\r\n" ..
    "Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", run, wrk.host, #body, body)
end

-- The least x from low to high for which holds(x).
local function bisect(low, high, holds)
  for _ = 1, 32 do
    local middle = (low + high) / 2
    if holds(middle) then high = middle else low = middle end
  end
  return high
end

-- For a reply that took t, wrk also records t - gap, t - 2 gap and so on while they exceed gap, the
-- mean time between one connection's requests. So it has made up one sample above x for each
-- sample above max(x, gap) + gap.
local function measured_p99(latency, gap)
  local function above(x)
    if x >= latency.max then return 0 end
    return 1 - bisect(0, 100, function(p)
      local value = latency:percentile(p)
      return value > x or value == 0 -- It gives 0 past the last sample.
    end) / 100
  end
  local real = 1 - above(2 * gap)
  return bisect(0, latency.max, function(x)
    return above(x) - above(math.max(x, gap) + gap) <= 0.01 * real
  end)
end

function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  local each = math.floor(summary.requests / tonumber(os.getenv("CLIENTS")))
  -- Finding the p99 can take seconds of CPU, which are no part of the load.
  local began = os.clock()
  local p99 = measured_p99(latency, math.floor(summary.duration / math.max(each, 1)))
  print(string.format('{"count":%d,"errors":%d,"perSecond":%f,"p99Ms":%f,"reportUs":%f}',
    summary.requests, errors, summary.requests * 1e6 / summary.duration, p99 / 1000,
    (os.clock() - began) * 1e6))
end
