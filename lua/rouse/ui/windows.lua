--- Finding a window for a file, among rouse's own.
local M = {}

---@param win integer
---@return boolean
function M.is_for_files(win)
  local is_rouse_view = vim.startswith(vim.bo[vim.api.nvim_win_get_buf(win)].filetype, "rouse")
  return not is_rouse_view and vim.api.nvim_win_get_config(win).relative == ""
end

--- The window for files that is in use, or was last, or else any.
---@param except? integer
---@return integer?
function M.last_for_file(except)
  local candidates =
    { vim.fn.win_getid(), vim.fn.win_getid(vim.fn.winnr("#")), unpack(vim.api.nvim_tabpage_list_wins(0)) }
  return vim.iter(candidates):find(function(win)
    return win ~= 0 and win ~= except and M.is_for_files(win) and vim.bo[vim.api.nvim_win_get_buf(win)].buftype == ""
  end)
end

--- The same, or a new one.
---@param except? integer
---@return integer
function M.for_file(except)
  return M.last_for_file(except)
    or vim.api.nvim_open_win(vim.api.nvim_create_buf(true, false), false, { split = "left", win = -1 })
end

return M
