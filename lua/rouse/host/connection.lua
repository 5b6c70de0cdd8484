--- The connection to the host. A call is sent as a notification with a ticket number, and the reply names the ticket,
--- so no call blocks the editor.
local handlers = require("rouse.host.handlers")
local install = require("rouse.host.install")
local launch = require("rouse.host.launch")
local notify = require("rouse.ui.notify")
local store = require("rouse.host.store")
local sync = require("rouse.host.sync")

local M = {}

local RETRY_DELAYS = { 50, 500, 2000, 5000 }
--- The count of retries starts again after a connection has stayed up this long.
local STABLE_MS = 5000
local EXIT_WAIT_MS = 3000
--- Larger messages are refused here, because the host would spend a long time reading one before refusing it.
local MAX_MESSAGE_BYTES = 4 * 2 ^ 20

---@alias rouse.ErrorCode "no_model"|"edited"|"not_found"|"bad_request"|"refused"|"failed"|"internal"
--- A failure has a `code` only if it came from the host.
---@alias rouse.Callback fun(result: any, problem?: string, code?: rouse.ErrorCode)
---@alias rouse.PendingCall { method: string, params: table, callback: rouse.Callback, sent?: boolean }

---@type "idle"|"connecting"|"connected"
local phase = "idle"
---@type integer?
local channel
---@type table<integer, rouse.PendingCall>
local calls = {}
--- For each typed text that the host has yet to accept, the function that keeps the text.
---@type { keep: fun() }[]
local held = {}
local next_ticket, retries = 1, 0
local stopped, asked_to_connect = false, false

--- The host's pid, socket and version, while connected.
---@type rouse.Host?
M.host = nil

--- This Neovim's working directory and environment, which the agents started from here inherit.
---@return { cwd: string, env: table<string, string> }
function M.origin()
  return { cwd = vim.fn.getcwd(), env = vim.fn.environ() }
end

--- Adds to a call's origin what is known only once a host has been reached.
---@param params table
---@return table
local function with_process(params)
  if params.origin and M.host then
    params.origin.process = M.host.process
  end
  return params
end

---@param ticket integer
local function transmit(ticket)
  local call = calls[ticket]
  -- Sending fails only if the host is gone. `on_lost` then reconnects, and the call is sent again.
  call.sent = pcall(vim.rpcnotify, channel, call.method, with_process(call.params), ticket)
end

---@return integer[]
local function tickets()
  local pending = vim.tbl_keys(calls)
  table.sort(pending)
  return pending
end

---@param problem string
---@param should_fail fun(call: rouse.PendingCall): boolean?
local function fail_calls(problem, should_fail)
  for _, ticket in ipairs(tickets()) do
    local call = calls[ticket]
    if should_fail(call) then
      calls[ticket] = nil
      call.callback(nil, problem)
    end
  end
end

---@param problem string
local function give_up(problem)
  phase = "idle"
  fail_calls(problem, function()
    return true
  end)
end

---@type fun(path?: string, problem?: string)
local connect

--- Tells the host which project this Neovim works in, so that the project's own extensions run.
local function enter_project()
  if vim.fn.getcwd() ~= "" then
    M.tell("enter", with_process({ origin = M.origin() }))
  end
end

---@param uptime_ms number
local function on_lost(uptime_ms)
  pcall(vim.fn.chanclose, channel)
  channel, M.host, phase = nil, nil, "connecting"
  store.disconnect()
  fail_calls("lost the connection to the host", function(call)
    return call.sent
  end)
  retries = uptime_ms > STABLE_MS and 1 or retries + 1
  if stopped or vim.v.exiting ~= vim.NIL then
    give_up("the host was stopped")
  elseif RETRY_DELAYS[retries] then
    vim.defer_fn(function()
      connect(install.find(), "rouse is not installed")
    end, RETRY_DELAYS[retries])
  else
    retries = 0
    give_up("the host keeps exiting")
    notify.warn("the host keeps exiting; see :checkhealth rouse")
  end
end

---@param host rouse.Host
local function open(host)
  local opened_at = vim.uv.now()
  local ok, result = pcall(vim.fn.sockconnect, "pipe", host.socket, { rpc = true })
  channel = ok and result or nil
  -- Neovim does not report when an RPC channel closes. A second connection, which carries no data, detects the host's
  -- exit.
  local is_watched = ok
    and pcall(vim.fn.sockconnect, "pipe", host.socket, {
      data_buffered = true,
      on_data = vim.schedule_wrap(function(id)
        pcall(vim.fn.chanclose, id)
        on_lost(vim.uv.now() - opened_at)
      end),
    })
  if not is_watched then
    return on_lost(0)
  end

  phase, stopped, M.host = "connected", false, host
  M.tell("hello", with_process({ protocol = launch.PROTOCOL, origin = M.origin(), client = "editor" }))
  sync.on_connect(M.tell)
  for _, agent in ipairs(store.watched()) do
    M.tell("watch", { target = agent })
  end
  M.tell("subscribe", {})
  M.tell("usage", {})
  enter_project()
  for _, ticket in ipairs(tickets()) do
    transmit(ticket)
  end
end

function connect(path, problem)
  if not path then
    return give_up(problem or "")
  end
  launch.start(path, function(host, failure)
    if host then
      open(host)
    else
      -- With no call to fail, as after the host was replaced, the user would otherwise never hear why.
      if next(calls) == nil then
        notify.warn(failure or "")
      end
      give_up(failure or "")
    end
  end)
end

--- Calls the host, and starts a host first if none is running. Without a callback, an error is shown to the user.
---@param method string
---@param params table
---@param callback? rouse.Callback
function M.call(method, params, callback)
  callback = callback or function(_, problem)
    if problem then
      notify.error(problem)
    end
  end
  local message = params.message
  local size = message and #message.text or 0
  for _, item in ipairs(message and message.collected or { params.passage }) do
    size = size + #(item.text or "")
  end
  if size > MAX_MESSAGE_BYTES then
    return vim.schedule_wrap(callback)(nil, "the message is over 4 MiB; save it to a file and name that instead")
  end
  -- `getcwd()` is empty once the directory is deleted, even if another has taken its name.
  if (params.origin or params).cwd == "" or params.dir == "" then
    return vim.schedule_wrap(callback)(nil, "Neovim's directory was deleted; :cd to it again, or to another")
  end
  local ticket = next_ticket
  next_ticket = ticket + 1
  calls[ticket] = { method = method, params = params, callback = callback }
  if phase == "connected" then
    transmit(ticket)
  elseif phase == "idle" then
    phase = "connecting"
    install.ensure(connect)
  end
end

--- Guards typed text on its way to the host. If Neovim exits before the returned function is called, it waits briefly
--- and then calls `keep`.
---@param keep fun()
---@return fun() release
function M.hold(keep)
  local entry = { keep = keep }
  table.insert(held, entry)
  return function()
    held = vim.tbl_filter(function(other)
      return other ~= entry
    end, held)
  end
end

--- Sends a notification that has no reply. Does nothing while disconnected.
---@param method string
---@param params table
function M.tell(method, params)
  if phase == "connected" then
    pcall(vim.rpcnotify, channel, method, params)
  end
end

--- Like `call`, but an error is shown to the user, and only a result reaches the callback.
---@param method string
---@param params table
---@param on_result fun(result: any)
function M.request(method, params, on_result)
  M.call(method, params, function(result, problem)
    if problem then
      notify.error(problem)
    else
      on_result(result)
    end
  end)
end

--- Connects in the background after start-up, at most once, for features that the user did not invoke, such as the
--- statusline. Never downloads or builds, and never restarts a host that the user stopped.
function M.connect_soon()
  if asked_to_connect then
    return
  end
  asked_to_connect = true
  vim.defer_fn(function()
    install.if_ready(function()
      if phase == "idle" and not stopped then
        phase = "connecting"
        connect(install.find())
      end
    end)
  end, 0)
end

--- Passes an agent's transcript events to the listener, until the returned function is called.
---@param agent string
---@param listener rouse.Listener
---@return fun()
function M.watch(agent, listener)
  store.listen(agent, listener)
  M.call("watch", { target = agent })
  return function()
    if store.unlisten(agent, listener) and phase == "connected" then
      M.call("unwatch", { agent = agent })
    end
  end
end

--- Called by the host, to deliver events and the replies to calls.
---@param events rouse.Event[]
---@param replies { ticket: integer, result: any, error?: { code: rouse.ErrorCode, message: string } }[]
function M.receive(events, replies)
  for _, reply in ipairs(replies) do
    local call = calls[reply.ticket]
    calls[reply.ticket] = nil
    -- Scheduled, because a callback may open a prompt, and the host waits for this function to return.
    vim.schedule(function()
      if call then
        local failure = reply.error or {}
        call.callback(reply.result, failure.message, failure.code)
      end
    end)
  end
  for _, event in ipairs(events) do
    stopped = stopped or (event.type == "stopping" and not event.replaced)
  end
  sync.on_events(events)
  store.apply(events)
end

--- Called by the host, to run a function in `rouse.host.handlers`. If there is a ticket, the host waits until the
--- handler calls `done`.
---@param name string
---@param argument any
---@param ticket? integer
function M.serve(name, argument, ticket)
  local asker = channel
  ---@param result any
  ---@param problem? string
  local function done(result, problem)
    -- A later host numbers its tickets afresh, and would take this for the answer to a call of its own.
    if ticket and channel and channel == asker then
      M.tell("answered", { ticket = ticket, result = result, error = problem })
    elseif problem then
      notify.error(problem)
    end
  end
  vim.schedule(function()
    local ok, problem = pcall(handlers.run, name, argument, done)
    if not ok then
      done(nil, tostring(problem))
    end
  end)
end

local group = vim.api.nvim_create_augroup("rouse.connection", {})

vim.api.nvim_create_autocmd("DirChanged", { group = group, callback = enter_project })

-- A message or a push sent just before `:qa` must reach the host.
vim.api.nvim_create_autocmd("VimLeavePre", {
  group = group,
  callback = function()
    if next(calls) == nil and #held == 0 then
      return
    end
    local deadline = vim.uv.now() + 2 * EXIT_WAIT_MS
    -- The host handles calls in order, so a reply to `status` proves that every earlier call has arrived. The second
    -- round covers calls that were queued behind a reply from the first round.
    for _ = 1, 2 do
      local answered = false
      M.call("status", {}, function()
        answered = true
      end)
      vim.wait(EXIT_WAIT_MS, function()
        return answered
      end, 5)
    end
    vim.wait(math.max(deadline - vim.uv.now(), 0), function()
      return #held == 0
    end, 5)
    for _, entry in ipairs(held) do
      pcall(entry.keep)
    end
  end,
})

return M
