-- For wrk: begins runs with one event of 200 bytes each, and exits once all are acknowledged.
-- Arguments: a file of random text, how many runs.
local pool, runs
local sent, begun = 0, 0

function init(args)
  pool = assert(io.open(args[1])):read("*a")
  runs = tonumber(args[2])
end

-- It goes round again, since wrk throws the first request away. The stride is a prime, so that runs
-- begin in no order.
function request()
  sent = sent + 1
  local at = math.random(#pool - 200)
  local body = string.format(
    '{"events":[{"id":"fill-%d","type":"user.message","data":{"content":"%s"}}]}',
    sent, pool:sub(at, at + 199))
  local target = string.format("/v1/runs/run-%d/events", sent * 611953 % runs)
  return wrk.format("POST", target, { ["Content-Type"] = "application/json" }, body)
end

function response(status, _, body)
  if status ~= 200 then
    io.stderr:write(body, "\n")
    os.exit(1)
  end
  if body:find('"seq":1,', 1, true) then begun = begun + 1 end
  if begun == runs then
    print(string.format('{"begun":%d}', begun))
    os.exit(0)
  end
end
