-- Posts each photo in turn, as a form or as the raw body, and prints the result as JSON.
local prepared, sent = {}, 0

function init(arguments)
  for index = 2, #arguments do
    local file = assert(io.open(arguments[index], "rb"))
    local body, kind = file:read("*a"), "application/octet-stream"
    file:close()
    if arguments[1] == "form" then
      local boundary = "------------------------d74496d66958873e"
      kind = "multipart/form-data; boundary=" .. boundary
      body = "--" .. boundary
        .. '\r\nContent-Disposition: form-data; name="file"; filename="leaf.jpg"\r\n\r\n'
        .. body .. "\r\n--" .. boundary .. "--\r\n"
    end
    prepared[index - 1] = wrk.format("POST", nil, { ["Content-Type"] = kind }, body)
  end
end

function request()
  sent = sent + 1
  return prepared[sent % #prepared + 1]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"per_second": %f, "p50_ms": %f, "p99_ms": %f, "refused": %d, "socket_errors": %d}',
    (summary.requests - errors.status) / summary.duration * 1e6,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    errors.status, errors.connect + errors.read + errors.write + errors.timeout))
end
