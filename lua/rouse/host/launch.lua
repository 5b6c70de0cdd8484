--- Starts the host process, through `rouse host start`.
local install = require("rouse.host.install")
local notify = require("rouse.ui.notify")

local M = {}

--- The same as `PROTOCOL` in `src/rpc/handshake.rs`.
M.PROTOCOL = 4

--- `process` holds this Neovim's umask, priority and resource limits, which Lua cannot read for itself.
---@alias rouse.Host { pid: integer, socket: string, version: string, protocol?: integer, process?: table }

--- Starts a host unless one is running, and calls back with the host's address or with the reason for failure.
---@param path string The executable.
---@param callback fun(host?: rouse.Host, problem?: string)
function M.start(path, callback)
  ---@param result vim.SystemCompleted
  local function on_exit(result)
    local stderr = vim.trim(result.stderr or ""):gsub("^rouse: ", "")
    local ok, host = pcall(vim.json.decode, result.stdout)
    if result.code ~= 0 or not ok then
      return callback(nil, stderr ~= "" and stderr or path .. " did not start a host")
    elseif stderr ~= "" then
      notify.info(stderr)
    end
    if host.protocol == M.PROTOCOL then
      callback(host)
    elseif (host.protocol or 0) < M.PROTOCOL then
      callback(nil, ("the executable (%s) is older than the plugin; see :AgentBuild"):format(host.version))
    else
      callback(
        nil,
        ("the host (%s) is newer than the loaded plugin; update it, and restart Neovim"):format(host.version)
      )
    end
  end
  local ok, failure = pcall(vim.system, { path, "host", "start" }, {}, vim.schedule_wrap(on_exit))
  if not ok then
    callback(nil, tostring(failure))
  end
end

--- Replaces the running host if the executable is newer. The connection sees the old host exit, and reconnects.
function M.upgrade()
  local path = install.find()
  if path then
    vim.system({ path, "host", "start" })
  end
end

return M
