--- The status, staging, the log and blame, which take the same commands and keys in rouse and Fugitive.
local probe = require("probe")

local M = {}

---@param pattern string
---@return fun(): boolean
local function shows(pattern)
  local searched
  return function()
    -- Searching at every turn would take a core from git.
    local version = { vim.api.nvim_get_current_buf(), vim.b.changedtick }
    local is_new = not vim.deep_equal(version, searched)
    searched = version
    return is_new and vim.fn.search(pattern, "nw") > 0
  end
end

---@param given { command: string, changed: integer }
---@param staged integer How many files are staged already.
local function open_and_stage(given, staged)
  local status = probe.measure(function()
    vim.cmd(given.command)
  end, shows(("^Unstaged (%d)"):format(given.changed - staged)))
  assert(vim.fn.search([[^Unstaged.*\n\zsM ]]) > 0, "no file is listed")
  local stage = probe.measure(function()
    vim.cmd.normal("s")
  end, shows(("^Staged (%d)"):format(staged + 1)))
  vim.cmd.bwipeout()
  return status, stage
end

---@param given { command: string, changed: integer }
function M.stage(given)
  local first = open_and_stage(given, 0)
  local status, stage = open_and_stage(given, 1)
  assert(#vim.fn.systemlist({ "git", "diff", "--cached", "--name-only" }) == 2, "the files are not in the index")
  return {
    first_held = first.held,
    status_held = status.held,
    status_drawn = status.time,
    stage_held = stage.held,
    stage_drawn = stage.time,
  }
end

---@param file string
---@param commits integer
---@param lines integer
local function blame_and_list(file, commits, lines)
  vim.cmd.edit(file)
  local source = vim.api.nvim_get_current_buf()
  local blame = probe.measure(function()
    vim.cmd("Git blame")
  end, function()
    return vim.api.nvim_get_current_buf() ~= source and vim.fn.line("$") == lines
  end)
  vim.cmd.close()
  local log = probe.measure(function()
    vim.cmd("Gclog -n " .. commits)
  end, function()
    return vim.fn.getqflist({ size = 0 }).size == commits and vim.api.nvim_get_current_buf() ~= source
  end)
  vim.cmd.cclose()
  local listing = probe.measure(function()
    vim.cmd("Git log")
  end, shows("Change 4900$"))
  vim.cmd.close()
  return blame, log, listing
end

---@param given { commits: integer, lines: integer }
function M.history(given)
  if not vim.g.loaded_fugitive then
    require("rouse").setup({ fugitive_commands = true })
  end
  blame_and_list("short1.txt", 1, 1)
  local readings = {}
  for index, measured in ipairs({ blame_and_list("long.txt", given.commits, given.lines) }) do
    local name = ({ "blame", "clog", "log" })[index]
    readings[name .. "_held"], readings[name .. "_drawn"] = measured.held, measured.time
  end
  return readings
end

return M
