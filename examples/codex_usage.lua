-- Shows the windows of a ChatGPT plan in the statusline, each in a colour of its own, by asking `codex app-server`.
-- rouse has such a footer built in. Set `usage.codex = false` to see this one alone.

local HIGHLIGHTS = { { 90, "DiagnosticError" }, { 75, "DiagnosticWarn" }, { 0, "DiagnosticOk" } }

--- Sends one JSON-RPC request, and returns its result. The server's notifications are passed over.
---@param server rouse.ext.Process
---@param id integer
---@param method string
---@param params table
---@return table
local function request(server, id, method, params)
  server.write(rouse.json.encode({ id = id, method = method, params = params }) .. "\n")
  while true do
    local line, why = server.read(10)
    local message = rouse.json.decode(line or error("no answer from Codex: " .. why, 0))
    if message.id == id and not message.method then
      return message.result or error("Codex says: " .. message.error.message, 0)
    end
  end
end

---@param server rouse.ext.Process
---@return table
local function read_limits(server)
  request(server, 1, "initialize", { clientInfo = { name = "rouse-footer", version = "1" } })
  server.write(rouse.json.encode({ method = "initialized" }) .. "\n")
  return request(server, 2, "account/rateLimits/read", { excludeResetCreditDetails = true }).rateLimits
end

---@param window { usedPercent: number, windowDurationMins?: integer }
---@return string text
---@return string? highlight
local function describe(window)
  local hours = math.floor((window.windowDurationMins or 0) / 60)
  local length = hours >= 24 and ("%dd"):format(math.floor(hours / 24)) or hours > 0 and ("%dh"):format(hours) or "plan"
  local text = ("%s %.0f%%"):format(length, window.usedPercent)
  for _, step in ipairs(HIGHLIGHTS) do
    if window.usedPercent >= step[1] then
      return text, step[2]
    end
  end
  return text
end

---@param ctx rouse.ext.Context
local function update(ctx)
  -- The server logs to its standard error, which must stay out of the protocol's lines.
  local server = ctx.process("exec codex app-server 2>/dev/null")
  local ok, limits = pcall(read_limits, server)
  ctx.status("problem", not ok and tostring(limits) or nil, "Comment")
  for _, name in ipairs({ "primary", "secondary" }) do
    if ok and limits[name] then
      ctx.status(name, describe(limits[name]))
    else
      ctx.status(name, nil)
    end
  end
  server.close()
end

rouse.on("project", function(_, ctx)
  ctx.every("5m", update)
  update(ctx)
end)
