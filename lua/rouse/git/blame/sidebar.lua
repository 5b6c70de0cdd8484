--- The window of a blame, to the left of its file, whose lines stay level with the file's.
local blame_labels = require("rouse.git.blame.labels")
local scratch = require("rouse.ui.scratch")
local split = require("rouse.ui.split")
local views = require("rouse.git.views")

local M = {}

--- Wrapping and folds are turned off, because they would misalign the two windows.
local SCROLL_OPTIONS = { scrollbind = true, cursorbind = true, wrap = false, foldenable = false }

--- The window of the file that a sidebar's buffer is beside.
---@param labels integer
---@return integer?
function M.source_window(labels)
  return vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(function(win)
    return vim.w[win].rouse_blame == labels
  end)
end

---@param labels? integer The sidebar's buffer, which may have been deleted.
---@param enter? integer A window to go to.
function M.close(labels, enter)
  if labels and vim.api.nvim_buf_is_valid(labels) then
    vim.api.nvim_buf_delete(labels, { force = true })
  end
  if enter and vim.api.nvim_win_is_valid(enter) then
    vim.api.nvim_set_current_win(enter)
  end
end

--- Restores the file window's options. If the buffer has left the window, Neovim has stored the changed
--- options with the buffer, so they are restored when the buffer is next shown.
---@param win integer
---@param buf integer
---@param options table<string, any>
local function restore(win, buf, options)
  if vim.api.nvim_win_is_valid(win) and vim.api.nvim_win_get_buf(win) == buf then
    for name, value in pairs(options) do
      vim.wo[win][0][name] = value
    end
  elseif vim.api.nvim_buf_is_valid(buf) then
    vim.api.nvim_create_autocmd("BufWinEnter", {
      buffer = buf,
      once = true,
      callback = function()
        restore(vim.api.nvim_get_current_win(), buf, options)
      end,
    })
  end
end

---@param leader integer
---@param follower integer
local function align(leader, follower)
  local view = vim.api.nvim_win_call(leader, vim.fn.winsaveview)
  vim.api.nvim_win_call(follower, function()
    vim.fn.winrestview({ topline = view.topline, lnum = view.lnum })
  end)
end

--- Levels a sidebar with its file, after its lines were replaced.
---@param labels integer
function M.level(labels)
  local source, win = M.source_window(labels), vim.fn.bufwinid(labels)
  if source and win ~= -1 then
    align(source, win)
  end
end

--- Keeps two windows on the same top line. With 'scrollbind' alone, they drift apart on a resize or a mouse
--- scroll.
---@param labels integer
---@param source integer
local function sync_scrolling(labels, source)
  vim.api.nvim_create_autocmd("WinScrolled", {
    callback = function()
      if not (vim.api.nvim_win_is_valid(labels) and vim.api.nvim_win_is_valid(source)) then
        return true
      end
      local labels_lead = vim.api.nvim_get_current_win() == labels or not vim.v.event[tostring(source)]
      local leader, follower = labels_lead and labels or source, labels_lead and source or labels
      local is_bound = vim.wo[follower].scrollbind and vim.wo[leader].scrollbind
      if is_bound and vim.fn.line("w0", follower) ~= vim.fn.line("w0", leader) then
        align(leader, follower)
      end
    end,
  })
end

--- The sidebar closes when its file leaves the window.
---@param address rouse.Address
---@param blame rouse.Blame
---@param source integer The file's window.
---@return integer win
function M.open(address, blame, source)
  M.close(vim.w[source].rouse_blame)
  local labels, source_buf, before = views.buffer(address, blame), vim.api.nvim_win_get_buf(source), {}
  local win = split.open(labels, { side = "left", win = source, width = blame_labels.width(blame, "date") })
  vim.w[source].rouse_blame = labels
  for name, value in pairs(SCROLL_OPTIONS) do
    before[name], vim.wo[source][0][name] = vim.wo[source][name], value
  end
  local own = { winfixwidth = true, winbar = vim.wo[source].winbar ~= "" and " " or "" }
  scratch.set_window_options(win, vim.tbl_extend("error", SCROLL_OPTIONS, own))
  align(source, win)
  sync_scrolling(win, source)
  vim.api.nvim_create_autocmd("BufWinLeave", {
    buffer = labels,
    once = true,
    callback = function()
      restore(source, source_buf, before)
    end,
  })
  local view = assert(views.of(labels))
  vim.api.nvim_create_autocmd("BufWinLeave", {
    group = views.group(labels),
    buffer = source_buf,
    once = true,
    callback = vim.schedule_wrap(function()
      M.close(views.is_open(view) and labels or nil)
    end),
  })
  return win
end

return M
