--- The status buffer of each worktree, which refreshes when files or the index change.
local actions = require("rouse.git.actions")
local attention = require("rouse.ui.attention")
local disk = require("rouse.editor.buffers.disk")
local listing = require("rouse.git.listing")
local notify = require("rouse.ui.notify")
local output = require("rouse.git.output")
local places = require("rouse.git.place")
local refresh = require("rouse.ui.refresh")
local scratch = require("rouse.ui.scratch")
local split = require("rouse.ui.split")

local M = {}

---@class rouse.StatusView
---@field buf integer
---@field place rouse.Place Its `dir` is the top of the worktree.
---@field rows rouse.GitRow[] The rows as drawn. Keys act on these, even if the repository has changed.
---@field lines string[]
---@field status table The host's status, as last drawn.
---@field expanded table<string, { section: string, path: string }> The files to show diffs of, by `file_key`.
---@field refresh fun() Reads the status again, and redraws.
---@field update_diffs fun() Redraws after a change to `expanded`, without reading the status again.

--- The open views, by the top directory of their worktree.
---@type table<string, rouse.StatusView>
local views = {}

--- Rewrites the buffer from the first line that differs, so that marks and the scroll position above that
--- line stay.
---@param view rouse.StatusView
---@param status table
local function draw(view, status)
  listing.each_file(status, function(file, _, key)
    file.diff = view.expanded[key] and file.diff
  end)
  local lines, rows = listing.render(status)
  local cursors = {}
  for _, win in ipairs(vim.fn.win_findbuf(view.buf)) do
    local line, column = unpack(vim.api.nvim_win_get_cursor(win))
    cursors[win] = { listing.cursor_after_redraw(view.rows, line, rows), column }
  end
  local same = 0
  while lines[same + 1] and lines[same + 1] == view.lines[same + 1] do
    same = same + 1
  end
  if same < #lines or same < #view.lines then
    scratch.set_lines(view.buf, same, -1, vim.list_slice(lines, same + 1))
  end
  view.status, view.lines, view.rows = status, lines, rows
  for win, cursor in pairs(cursors) do
    vim.api.nvim_win_set_cursor(win, cursor)
  end
end

--- Whether a reply from the host can be drawn now. In Visual mode it cannot, because the selection must keep
--- covering the same lines, so `retry` is called once Visual mode ends.
---@param view rouse.StatusView
---@param problem string?
---@param retry fun()
---@return boolean
local function may_draw(view, problem, retry)
  if views[view.place.dir] ~= view then
    return false
  elseif problem then
    notify.warn(problem)
    return false
  elseif vim.api.nvim_get_current_buf() == view.buf and vim.fn.mode():find("[vV\22]") then
    -- The retry is scheduled because an action leaves Visual mode before it looks up the selected rows.
    vim.api.nvim_create_autocmd("ModeChanged", { pattern = "*:n", once = true, callback = vim.schedule_wrap(retry) })
    return false
  end
  return true
end

---@param view rouse.StatusView
---@param done fun(): boolean
local function read_status(view, done)
  places.call(view.place, { op = "status", expanded = vim.tbl_values(view.expanded) }, function(status, problem)
    done()
    if may_draw(view, problem, view.refresh) then
      draw(view, status)
    end
  end)
end

--- Reads the diffs that the expanded files lack, and redraws. If no diff is missing, git is not run.
---@param view rouse.StatusView
---@param done fun(): boolean
local function read_diffs(view, done)
  local missing, indexes = {}, {}
  listing.each_file(view.status, function(file, section, key)
    if view.expanded[key] and not file.diff then
      table.insert(missing, { section = section, path = file.path, old_path = file.old_path })
      indexes[key] = #missing
    end
  end)
  local function on_reply(diffs, problem)
    done()
    if may_draw(view, problem, view.update_diffs) then
      listing.each_file(view.status, function(file, _, key)
        file.diff = diffs[indexes[key]] or file.diff
      end)
      draw(view, view.status)
    end
  end
  if #missing == 0 then
    on_reply({})
  else
    places.call(view.place, { op = "diffs", files = missing }, on_reply)
  end
end

local function refresh_all()
  for _, view in pairs(views) do
    view.refresh()
  end
end

---@param top string
---@return rouse.StatusView
local function create(top)
  local place = { dir = top }
  local view = { buf = output.buffer("git status", place), place = place, rows = {}, lines = {}, expanded = {} }
  -- Both kinds of read share one queue. If they overlapped, an old diff could replace a newer one, and a
  -- status that was requested before a file was expanded could remove that file's diff.
  local is_status_outdated = false
  view.update_diffs = refresh.coalesce(function(done)
    local read = is_status_outdated and read_status or read_diffs
    is_status_outdated = false
    read(view, done)
  end)
  function view.refresh()
    is_status_outdated = true
    view.update_diffs()
  end
  views[top] = view
  actions.bind(view)
  vim.api.nvim_create_autocmd("BufWipeout", {
    buffer = view.buf,
    callback = function()
      views[top] = nil
    end,
  })
  scratch.on_edit(view.buf, view.refresh)
  return view
end

---@param place rouse.Place
---@param modifiers rouse.Modifiers
function M.open(place, modifiers)
  local is_awaited = attention.mark()
  places.request(place, { op = "status", expanded = {} }, function(status)
    local focus, known = is_awaited(), views[status.top]
    local view = known or create(status.top)
    local win = vim.fn.bufwinid(view.buf)
    if win == -1 or split.wants_tab(modifiers) then
      win = split.open(view.buf, { side = "above" }, modifiers)
      scratch.set_window_options(
        win,
        { wrap = false, cursorline = true, foldenable = false, diff = false, scrollbind = false, cursorbind = false }
      )
    end
    if known then
      view.refresh()
    else
      draw(view, status)
      vim.bo[view.buf].filetype = "rouse-git"
    end
    if focus then
      vim.api.nvim_set_current_win(win)
    end
  end)
end

disk.observe(refresh_all)
local group = vim.api.nvim_create_augroup("rouse.git.status", {})
vim.api.nvim_create_autocmd(
  { "BufWritePost", "FocusGained", "ShellCmdPost", "TermLeave" },
  { group = group, callback = refresh_all }
)
vim.api.nvim_create_autocmd(
  "User",
  { group = group, pattern = { "FugitiveChanged", "GitSignsChanged" }, callback = refresh_all }
)

return M
