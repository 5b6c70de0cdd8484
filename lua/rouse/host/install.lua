--- Finds the executable, and builds it when it is missing or older than its source.
local cargo = require("rouse.host.cargo")
local config = require("rouse.config")
local notify = require("rouse.ui.notify")

local M = {}

local root = vim.fs.abspath(debug.getinfo(1, "S").source:sub(2)):match("^(.*)/lua/rouse/host/install%.lua$")
local built = root .. "/target/release/rouse"
--- The directories that the executable is built from, each with a pattern for the files in it that count.
local SOURCES = { src = "", doc = "^rouse", examples = "^%w.*%.lua$" }

local offered = false
---@type fun()[]? The callbacks that wait for the running build, or nil if no build is running.
local waiting

--- The `binary` option, else the plugin's own build, else `rouse` on the PATH.
---@return string?
function M.find()
  local chosen = config.get().binary
  for _, candidate in ipairs(chosen ~= "" and { vim.fs.normalize(chosen) } or { built, "rouse" }) do
    if vim.fn.executable(candidate) == 1 then
      return vim.fn.exepath(candidate)
    end
  end
end

---@return boolean
local function is_stale()
  local built_at = vim.fn.getftime(built)
  for dir, pattern in pairs(SOURCES) do
    for name, kind in vim.fs.dir(vim.fs.joinpath(root, dir), { depth = math.huge }) do
      if kind == "file" and name:find(pattern) and vim.fn.getftime(vim.fs.joinpath(root, dir, name)) > built_at then
        return true
      end
    end
  end
  return vim.fn.getftime(root .. "/Cargo.lock") > built_at
end

--- Describes why the executable is missing or out of date. Returns nil if the executable is fine.
---@return string?
function M.problem()
  local path, chosen = M.find(), config.get().binary
  if not path then
    return chosen ~= "" and ("vim.g.rouse.binary is not executable: %s"):format(chosen) or "rouse is not built yet"
  end
  if path ~= built then
    return nil
  end
  return is_stale() and "rouse was updated since it was built" or nil
end

--- The executable, for background work that the user did not ask for. Returns nil while a build is running or has yet
--- to be offered, so that background work never starts an outdated host.
---@return string?
function M.ready()
  return not waiting and (offered or not M.problem()) and M.find() or nil
end

--- Builds the executable, or joins the running build. Calls back when the build ends, even if the build failed.
---@param on_finish fun()
function M.build(on_finish)
  if waiting then
    return table.insert(waiting, on_finish)
  end
  waiting = { on_finish }
  -- Clear the text of the built-in `vim.ui.select` menu. A message below that text would cause a hit-enter prompt.
  vim.cmd.redraw()
  notify.info("building; the first time takes a few minutes")
  cargo.build(
    root,
    vim.schedule_wrap(notify.progress),
    vim.schedule_wrap(function(problem)
      if problem then
        notify.error(problem)
      else
        -- A plain package has no plugin manager to generate its help tags.
        pcall(vim.cmd.helptags, vim.fn.fnameescape(root .. "/doc"))
        notify.info("built")
      end
      local callbacks = waiting or {}
      waiting = nil
      for _, callback in ipairs(callbacks) do
        callback()
      end
    end)
  )
end

--- Calls back with the executable's path, or with the reason why there is no executable. The first time that the
--- executable is missing or out of date, the user is offered a build.
---@param callback fun(path?: string, problem?: string)
function M.ensure(callback)
  local function finish()
    local path = M.find()
    callback(path, not path and M.problem() .. "; see :checkhealth rouse" or nil)
  end
  if waiting then
    return M.build(finish)
  end
  local problem = M.problem()
  if not problem or offered or config.get().binary ~= "" then
    return finish()
  end
  offered = true
  vim.ui.select({ "Build it now", "Not now" }, { prompt = problem }, function(_, choice)
    if choice == 1 then
      M.build(finish)
    else
      finish()
    end
  end)
end

return M
