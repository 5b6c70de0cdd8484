--- `:checkhealth rouse`.
--- Modules are required after the version check, because they may fail to load in an old Neovim.
local M = {}

local HOST_TIMEOUT_MS = 20000

--- Blocks until `start` calls back, because a health check cannot be asynchronous.
---@param start fun(callback: fun(...))
---@param if_late any[] What to return after the timeout.
---@return any, any
local function wait_for(start, if_late)
  local answer
  start(function(...)
    answer = { ... }
  end)
  vim.wait(HOST_TIMEOUT_MS, function()
    return answer ~= nil
  end, 10)
  answer = answer or if_late
  return answer[1], answer[2]
end

---@param method string
---@param params table
---@return any result
---@return string? problem
local function call_and_wait(method, params)
  return wait_for(function(callback)
    require("rouse.host.connection").call(method, params, callback)
  end, { nil, "the host does not answer" })
end

local function check_options()
  local _, problems = require("rouse.config").get()
  for _, problem in ipairs(problems) do
    vim.health.warn(problem, "See :help rouse-options.")
  end
  if #problems == 0 then
    vim.health.ok("vim.g.rouse has no mistakes")
  end
end

---@return boolean
local function check_binary()
  local install = require("rouse.host.install")
  local problem = wait_for(install.check, { "the executable does not answer" })
  if problem then
    vim.health.error(problem, "Restart Neovim and run :Agent, which downloads it. Or see :help rouse-install.")
  else
    vim.health.ok("Executable: " .. install.find())
  end
  return problem == nil
end

local function check_host()
  require("rouse.work.announce")
  local connection = require("rouse.host.connection")
  local health, problem = call_and_wait("health", { origin = connection.origin() })
  if not health then
    return vim.health.error(problem or "", "Run `rouse host stop`, then try again.")
  end
  local host = assert(connection.host)
  vim.health.ok(("Host %s answers: pid %d, log %s"):format(host.version, host.pid, health.log))
  if health.model then
    vim.health.ok(("Model: %s (settings: %s)"):format(health.model, health.config))
    local binary = vim.fn.shellescape(require("rouse.host.install").find() or "rouse")
    vim.health.info(("`rouse doctor` tries the model, and says what to change: `:!%s doctor`"):format(binary))
  else
    vim.health.error(health.problem, "See :help rouse-models.")
  end
  if health.no_sandbox then
    vim.health.warn("Commands cannot be confined, so they ask: " .. health.no_sandbox.reason, health.no_sandbox.remedy)
  elseif health.model then
    vim.health.ok("Commands can be confined")
  end
  for _, server in ipairs(health.servers) do
    if server.is_fault then
      vim.health.warn("MCP server " .. server.text, "`rouse mcp list` tries each server; see :help rouse-mcp.")
    else
      vim.health.ok("MCP server " .. server.text)
    end
  end
  local usage, failure = call_and_wait("usage", {})
  if usage and not usage.codex_problem then
    vim.health.ok("Codex reports its plan's usage")
  else
    vim.health.info("No usage figures from Codex: " .. (failure or usage.codex_problem))
  end
end

local function check_extensions()
  local connection = require("rouse.host.connection")
  local found, problem = call_and_wait("inventory", { origin = connection.origin() })
  vim.health.start("rouse: extensions and skills")
  if not found then
    return vim.health.error(problem or "")
  end
  local trust = found.is_trusted and "trusted, so its own files load" or "not trusted; /trust would load its own files"
  vim.health.info(("%s is %s"):format(found.project, trust))
  for _, extension in ipairs(found.extensions) do
    vim.health.ok("Extension: " .. extension)
  end
  for _, kind in ipairs({ { "Skills", found.skills }, { "Prompts", found.prompts }, { "Presets", found.presets } }) do
    vim.health.info(("%s: %s"):format(kind[1], kind[2][1] and table.concat(kind[2], ", ") or "none"))
  end
  for _, failure in ipairs(found.report.problems) do
    vim.health.error(failure, "Mend it, and run :AgentReload.")
  end
  for _, warning in ipairs(found.report.warnings) do
    vim.health.warn(warning)
  end
  vim.health.info(found.report.searched)
end

function M.check()
  vim.health.start("rouse")
  if vim.fn.has("nvim-0.11") == 0 then
    return vim.health.error("rouse needs Neovim 0.11 or newer", "Update Neovim.")
  end
  if vim.fn.executable("bash") == 0 then
    vim.health.error("bash is not on the PATH", "Install it: every command runs in bash.")
  end
  if vim.fn.executable("git") == 0 then
    vim.health.error("git is not on the PATH", "Install it: :AgentGit, :AgentReview and :AgentUndo need git.")
  end
  check_options()
  if check_binary() then
    check_host()
    if require("rouse.host.connection").host then
      check_extensions()
    end
  end
end

return M
