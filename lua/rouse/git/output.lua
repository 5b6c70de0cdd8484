--- Buffers for git's output.
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local scratch = require("rouse.ui.scratch")
local split = require("rouse.ui.split")

local M = {}

--- Longer output is added over several turns of the main loop, so that the editor stays responsive.
local LINES_AT_ONCE = 5000

--- Creates a buffer for a repository. The buffer is wiped out when its last window closes.
---@param name string
---@param place rouse.Place
---@return integer
function M.buffer(name, place)
  local buf = scratch.create(name)
  vim.bo[buf].bufhidden = "wipe"
  vim.b[buf].rouse_git = place
  scratch.survive_edit(buf)
  return buf
end

---@param buf integer
---@param lines string[]
---@param from? integer
function M.fill(buf, lines, from)
  from = from or 0
  if vim.api.nvim_buf_is_valid(buf) then
    scratch.set_lines(buf, from, -1, vim.list_slice(lines, from + 1, from + LINES_AT_ONCE))
    if #lines > from + LINES_AT_ONCE then
      vim.defer_fn(function()
        M.fill(buf, lines, from + LINES_AT_ONCE)
      end, 1)
    end
  end
end

---@return rouse.Binding
function M.close_binding()
  return keys.action("git_close", "Close", function()
    if vim.bo.buftype == "acwrite" and vim.bo.modified then
      return notify.warn("these edits are not staged; :w stages them, and :q! drops them")
    end
    vim.api.nvim_buf_delete(0, { force = true })
  end)
end

---@class rouse.GitOutput
---@field name string
---@field top string The top of the worktree.
---@field lines string[]
---@field filetype? string
---@field focus boolean
---@field bindings? rouse.Binding[]
---@field modifiers? rouse.Modifiers

---@param options rouse.GitOutput
---@return integer win
function M.show(options)
  local buf = M.buffer(options.name, { dir = options.top })
  M.fill(buf, options.lines)
  local height = math.min(#options.lines + 1, math.floor(vim.o.lines / 2))
  local win = split.open(buf, { side = "below", height = height, enter = options.focus }, options.modifiers)
  scratch.set_window_options(
    win,
    { scrollbind = false, cursorbind = false, diff = false, foldenable = false, winbar = "" }
  )
  keys.bind(buf, vim.list_extend({ M.close_binding() }, options.bindings or {}))
  vim.bo[buf].filetype = options.filetype or "rouse-output"
  return win
end

return M
