--- `:AgentGit blame`: a side window that scrolls with the file.
local attention = require("rouse.ui.attention")
local keys = require("rouse.ui.keys")
local output = require("rouse.git.output")
local places = require("rouse.git.place")
local run = require("rouse.git.run")
local scratch = require("rouse.ui.scratch")
local split = require("rouse.ui.split")
local text = require("rouse.editor.buffers.text")

local M = {}

--- Wrapping and folds are turned off, because they would misalign the two windows.
local SCROLL_OPTIONS = { scrollbind = true, cursorbind = true, wrap = false, foldenable = false }

---@param labels? integer The blame buffer, which may have been deleted.
local function close(labels)
  if labels and vim.api.nvim_buf_is_valid(labels) then
    vim.api.nvim_buf_delete(labels, { force = true })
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
      local view = vim.api.nvim_win_call(leader, vim.fn.winsaveview)
      if vim.fn.line("w0", follower) ~= view.topline and vim.wo[follower].scrollbind and vim.wo[leader].scrollbind then
        vim.api.nvim_win_call(follower, function()
          vim.fn.winrestview({ topline = view.topline, lnum = view.lnum })
        end)
      end
    end,
  })
end

---@param place rouse.Place
function M.open(place)
  if not places.has_file(place) then
    return
  end
  local source, source_buf, is_awaited =
    vim.api.nvim_get_current_win(), vim.api.nvim_get_current_buf(), attention.mark()
  local contents = (vim.bo.modified or vim.bo.buftype ~= "") and text.contents(source_buf) or nil
  places.request(place, { op = "blame", file = place.file, contents = contents }, function(blame)
    if not vim.api.nvim_win_is_valid(source) or vim.api.nvim_win_get_buf(source) ~= source_buf then
      return
    end
    local focus, buf = is_awaited(), output.buffer("git blame", { dir = blame.top })
    scratch.set_lines(buf, 0, -1, blame.labels)
    close(vim.w[source].rouse_blame)
    vim.w[source].rouse_blame = buf
    local before = {}
    for name, value in pairs(SCROLL_OPTIONS) do
      before[name], vim.wo[source][0][name] = vim.wo[source][name], value
    end
    local view = vim.api.nvim_win_call(source, vim.fn.winsaveview)
    local width = vim.api.nvim_strwidth(blame.labels[1] or "") + 1
    local win = split.open(buf, { side = "left", win = source, width = width })
    scratch.set_window_options(
      win,
      vim.tbl_extend(
        "error",
        SCROLL_OPTIONS,
        { winfixwidth = true, winbar = vim.wo[source].winbar ~= "" and " " or "" }
      )
    )
    vim.api.nvim_win_call(win, function()
      vim.fn.winrestview({ topline = view.topline, lnum = view.lnum })
    end)
    sync_scrolling(win, source)
    keys.bind(buf, { run.open_commit_binding(), output.close_binding() })
    vim.bo[buf].filetype = "rouse-git"
    vim.api.nvim_create_autocmd("BufWipeout", {
      buffer = buf,
      callback = function()
        restore(source, source_buf, before)
      end,
    })
    vim.api.nvim_create_autocmd("BufWinLeave", {
      buffer = source_buf,
      once = true,
      callback = vim.schedule_wrap(function()
        close(buf)
      end),
    })
    if focus then
      vim.api.nvim_set_current_win(win)
    end
  end)
end

return M
