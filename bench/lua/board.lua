--- The scenario for the board.
local probe = require("probe")

local M = {}

--- Opens the board, lets the busy agents go by making the gate's file, and watches for so many seconds.
---@param given { gate: string, agents: integer, seconds: number, interval_ms: integer }
function M.watch(given)
  vim.o.statusline = "%f%=%{%v:lua.require'rouse'.statusline()%}"
  probe.measure(function()
    vim.cmd("tab AgentBoard")
  end, function()
    return vim.bo.filetype == "rouse-board" and vim.fn.line("$") > given.agents
  end)
  -- The unread answers come first, so the rows that change are the last ones.
  vim.cmd("normal! G")
  local ends, ticks = vim.uv.now() + 1000 * given.seconds, vim.b.changedtick
  local figures = probe.measure(function()
    vim.fn.writefile({}, given.gate)
  end, function()
    return vim.uv.now() > ends
  end, given.interval_ms)
  assert(vim.b.changedtick - ticks > 2 * given.seconds, "the board did not keep up")
  return figures
end

return M
