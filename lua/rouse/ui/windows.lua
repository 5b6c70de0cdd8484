--- Choosing the window in which a file is shown.
local split = require("rouse.ui.split")

local M = {}

--- Whether a window is neither floating nor one of rouse's views.
---@param win integer
---@return boolean
function M.is_for_files(win)
  local is_rouse_view = vim.startswith(vim.bo[vim.api.nvim_win_get_buf(win)].filetype, "rouse")
  return not is_rouse_view and vim.api.nvim_win_get_config(win).relative == ""
end

--- The windows of this tab page that show an ordinary buffer, starting with the current and the previous window.
---@return integer[]
function M.file_windows()
  local candidates =
    { vim.fn.win_getid(), vim.fn.win_getid(vim.fn.winnr("#")), unpack(vim.api.nvim_tabpage_list_wins(0)) }
  return vim.tbl_filter(function(win)
    return win ~= 0 and M.is_for_files(win) and vim.bo[vim.api.nvim_win_get_buf(win)].buftype == ""
  end, candidates)
end

--- Opens a window for files at the left edge, without entering the window.
---@param buf? integer The default is a new, empty buffer.
---@return integer win
function M.new_file_window(buf)
  return split.open(buf or vim.api.nvim_create_buf(true, false), { side = "left" })
end

--- Shows a buffer in the most recently used file window that accepts the buffer, or else in a new window.
--- A window with 'winfixbuf' accepts only the buffer that it already shows.
---@param buf integer
---@param except? integer A window that must not be chosen.
---@return integer win
function M.show_buffer(buf, except)
  for _, win in ipairs(M.file_windows()) do
    if win ~= except and vim.api.nvim_win_get_buf(win) == buf then
      return win
    elseif win ~= except and not vim.wo[win].winfixbuf then
      vim.api.nvim_win_set_buf(win, buf)
      return win
    end
  end
  return M.new_file_window(buf)
end

--- Opens a file in a file window, and enters that window.
---@param path string
---@param line? integer
---@param split_command? "split"|"vsplit"|"tab split" Opens the file in a window that this command splits off.
function M.open_file(path, line, split_command)
  -- `:edit` would run a name such as `+quit` as a command.
  local buf = vim.fn.bufadd(vim.fn.fnamemodify(path, ":."))
  vim.bo[buf].buflisted = true
  if split_command then
    vim.api.nvim_set_current_win(M.file_windows()[1] or M.new_file_window())
    vim.cmd(split_command)
    vim.api.nvim_set_current_buf(buf)
  else
    vim.api.nvim_set_current_win(M.show_buffer(buf))
  end
  if line then
    vim.fn.cursor(line, 1)
  end
end

return M
