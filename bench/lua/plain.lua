--- The floor for streaming: plain text, appended every 50 ms to a window shaped like the chat's.
local probe = require("probe")

local M = {}

local EVERY_MS = 50

---@param given { file: string, bytes_per_second: integer, interval_ms: integer }
function M.stream(given)
  local lines = vim.fn.readfile(given.file)
  local text, sent = table.concat(lines, "\n"), 0
  local buf = vim.api.nvim_create_buf(false, true)
  local win = vim.api.nvim_open_win(buf, false, { split = "right", width = math.floor(vim.o.columns * 0.4) })
  vim.bo[buf].undolevels = -1

  local timer, began = assert(vim.uv.new_timer()), vim.uv.hrtime()
  local append = vim.schedule_wrap(function()
    local due = math.floor((vim.uv.hrtime() - began) / 1e9 * given.bytes_per_second)
    vim.api.nvim_buf_set_text(buf, -1, -1, -1, -1, vim.split(text:sub(sent + 1, due), "\n"))
    vim.api.nvim_win_set_cursor(win, { vim.api.nvim_buf_line_count(buf), 0 })
    sent = due
  end)
  local figures = probe.measure(function()
    timer:start(EVERY_MS, EVERY_MS, append)
  end, function()
    return sent >= #text
  end, given.interval_ms)
  timer:close()
  assert(vim.deep_equal(vim.api.nvim_buf_get_lines(buf, 0, -1, false), lines), "the buffer lacks some of the text")
  return figures
end

return M
