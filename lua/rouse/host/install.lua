--- Finds the executable. If the plugin's own is missing or was built from other source, downloads or builds one.
local config = require("rouse.config")
local executable = require("rouse.host.executable")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")

local M = {}

local root = vim.fs.abspath(debug.getinfo(1, "S").source:sub(2)):match("^(.*)/lua/rouse/host/install%.lua$")
local own = executable.path(root)

--- True once a missing or outdated executable has been dealt with, in whichever way. That is tried once.
local tried = false
---@type fun()[]? The callbacks that wait for the running download or build, or nil if none is running.
local waiting

--- The `binary` option, else the plugin's own executable, else `rouse` on the PATH.
---@return string?
function M.find()
  local chosen = config.get().binary
  for _, candidate in ipairs(chosen ~= "" and { vim.fs.normalize(chosen) } or { own, "rouse" }) do
    if vim.fn.executable(candidate) == 1 then
      return vim.fn.exepath(candidate)
    end
  end
end

---@return string
local function why_missing()
  local chosen = config.get().binary
  return chosen ~= "" and ("vim.g.rouse.binary is not executable: %s"):format(chosen) or "rouse is not installed yet"
end

--- Calls back with why the executable is missing or out of date, or with nil if it is fine.
---@param callback fun(problem?: string)
function M.check(callback)
  local path = M.find()
  if path ~= own or config.get().binary ~= "" then
    return callback(not path and why_missing() or nil)
  end
  executable.check(
    root,
    vim.schedule_wrap(function(is_current)
      callback(not is_current and "rouse was updated since its executable was built" or nil)
    end)
  )
end

--- Runs background work that the user did not ask for, unless the executable has yet to be renewed. Such work must
--- neither download anything nor start an outdated host.
---@param work fun()
function M.if_ready(work)
  local function run_unless(problem)
    if not (problem or waiting) and M.find() then
      work()
    end
  end
  if tried then
    run_unless(nil)
  else
    M.check(function(problem)
      tried = tried or not problem
      run_unless(problem)
    end)
  end
end

local function release_waiting()
  -- A plain package has no plugin manager to generate its help tags.
  pcall(vim.cmd.helptags, vim.fn.fnameescape(root .. "/doc"))
  local callbacks = waiting or {}
  waiting = nil
  for _, callback in ipairs(callbacks) do
    callback()
  end
end

local function build()
  notify.info("building; the first time takes a few minutes")
  local function on_finish(problem)
    if problem then
      notify.error(problem)
    else
      notify.info("built")
    end
    release_waiting()
  end
  executable.build(root, vim.schedule_wrap(notify.progress), vim.schedule_wrap(on_finish))
end

---@param problem string Why the executable has to be renewed.
local function download_or_offer_build(problem)
  local function on_finish(failure)
    if not failure then
      notify.progress("")
      return release_waiting()
    end
    local prompt = ("%s, and could not be downloaded: %s"):format(problem, failure)
    menu.select({ "Build it now", "Not now" }, { prompt = prompt }, function(_, choice)
      (choice == 1 and build or release_waiting)()
    end)
  end
  local releases = config.get().releases
  executable.download(root, releases, vim.schedule_wrap(notify.progress), vim.schedule_wrap(on_finish))
end

--- Builds the executable, or joins the running download or build. Calls back at the end, even after a failure.
---@param on_finish fun()
function M.build(on_finish)
  if waiting then
    return table.insert(waiting, on_finish)
  end
  tried, waiting = true, { on_finish }
  build()
end

--- Calls back with the executable's path, or with the reason why there is no executable.
---@param callback fun(path?: string, problem?: string)
function M.ensure(callback)
  local function finish()
    local path = M.find()
    callback(path, not path and why_missing() .. "; see :checkhealth rouse" or nil)
  end
  if waiting then
    return table.insert(waiting, finish)
  elseif tried or config.get().binary ~= "" then
    return finish()
  end
  M.check(function(problem)
    if tried then
      return M.ensure(callback)
    end
    tried = true
    if not problem then
      return finish()
    end
    waiting = { finish }
    download_or_offer_build(problem)
  end)
end

return M
