--- Finds the hunk under the cursor by asking diff mode itself, so that 'diffopt' and 'diffexpr' decide as they do for
--- `do` and `dp`.
local M = {}

---@class rouse.Hunk
---@field old string[] The lines that a revert puts back.
---@field new string[] The lines that a revert takes out.
---@field first integer Where `new` begins in the current text.

--- Runs `callback` in a new, empty tab page, and then closes that tab page. No autocommand sees any of it.
---@param callback fun()
local function in_spare_tab(callback)
  local ignored, scrollopt = vim.o.eventignore, vim.o.scrollopt
  local origin, previous = vim.api.nvim_get_current_tabpage(), vim.api.nvim_list_tabpages()[vim.fn.tabpagenr("#")]
  vim.o.eventignore = "all"
  local ok, problem = pcall(function()
    vim.cmd.tabnew()
    callback()
  end)
  if vim.api.nvim_get_current_tabpage() ~= origin then
    vim.cmd("tabclose!")
  end
  -- Visit the previous tab page on the way back, so that `g<Tab>` still leads there.
  vim.api.nvim_set_current_tabpage(previous or origin)
  vim.api.nvim_set_current_tabpage(origin)
  vim.o.eventignore, vim.o.scrollopt = ignored, scrollopt
  assert(ok, problem)
end

--- Fills the current window's new buffer with `lines`, and adds the window to the diff.
---@param lines string[]
---@return integer win
local function diff_copy(lines)
  vim.cmd("setlocal buftype=nofile bufhidden=wipe noswapfile nobuflisted modifiable undolevels=-1")
  vim.api.nvim_buf_set_lines(0, 0, -1, false, lines)
  vim.cmd.diffthis()
  return vim.api.nvim_get_current_win()
end

--- Returns the hunk that a revert at the cursor would change, or nil if it would change nothing. Neovim has no function
--- that tells, so the revert is run on copies of both texts.
---@param old string[]
---@param new string[]
---@param side "old"|"new" The text that has the cursor.
---@param line integer
---@return rouse.Hunk?
function M.at(old, new, side, line)
  -- These count the lines that the revert leaves alone, above and below the hunk.
  local above, below, reverted = math.huge, math.huge, {}
  in_spare_tab(function()
    local windows = { old = diff_copy(old) }
    vim.cmd.vnew()
    windows.new = diff_copy(new)
    vim.api.nvim_buf_attach(0, false, {
      on_lines = function(_, buf, _, first, _, last)
        above, below = math.min(above, first), math.min(below, vim.api.nvim_buf_line_count(buf) - last)
      end,
    })
    vim.api.nvim_set_current_win(windows[side])
    vim.api.nvim_win_set_cursor(0, { line, 0 })
    -- `linematch` splits a hunk only once the highlight of a visible line is asked for.
    for row = math.max(vim.fn.line("w0"), line - 1), math.min(vim.fn.line("w$"), line + 1) do
      vim.fn.diff_hlID(row, 1)
    end
    vim.cmd(side == "new" and "silent! normal! do" or "silent! normal! dp")
    reverted = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(windows.new), 0, -1, false)
  end)
  if above == math.huge then
    return nil
  end
  return {
    old = vim.list_slice(reverted, above + 1, #reverted - below),
    new = vim.list_slice(new, above + 1, #new - below),
    first = above + 1,
  }
end

return M
