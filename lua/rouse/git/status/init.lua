--- The status buffer of each worktree, which refreshes when files or the index change.
local actions = require("rouse.git.status.actions")
local attention = require("rouse.ui.attention")
local git_keys = require("rouse.git.keys")
local listing = require("rouse.git.status.listing")
local motions = require("rouse.git.status.motions")
local notify = require("rouse.ui.notify")
local places = require("rouse.git.place")
local refresh = require("rouse.ui.refresh")
local repo = require("rouse.git.repo")
local scratch = require("rouse.ui.scratch")
local split = require("rouse.ui.split")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

---@class rouse.StatusView: rouse.GitView
---@field rows rouse.GitRow[] The rows as drawn. Keys act on these, even if the repository has changed.
---@field lines string[]
---@field status? table The host's status, as last drawn.
---@field expanded table<string, { section: string, path: string }> The files to show diffs of, by `file_key`.
---@field update_diffs fun() Redraws after a change to `expanded`, without reading the status again.
---@field after_diffs? fun() Called once, when the diffs that are on their way have been drawn.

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
  view.status, view.lines, view.rows, view.place = status, lines, rows, { dir = status.top }
  for win, cursor in pairs(cursors) do
    vim.api.nvim_win_set_cursor(win, cursor)
  end
  local after, is_complete = view.after_diffs, true
  listing.each_file(status, function(file, _, key)
    is_complete = is_complete and (file.diff ~= nil or not view.expanded[key])
  end)
  if after and is_complete then
    view.after_diffs = nil
    after()
  end
end

--- Whether a reply from the host can be drawn now. In Visual mode it cannot, because the selection must keep
--- covering the same lines, so `retry` is called once Visual mode ends.
---@param view rouse.StatusView
---@param problem string?
---@param retry fun()
---@return boolean
local function may_draw(view, problem, retry)
  if not views.is_open(view) then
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
  repo.call(view.place, { op = "status", expanded = vim.tbl_values(view.expanded) }, function(status, problem)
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
    repo.call(view.place, { op = "diffs", files = missing }, on_reply)
  end
end

---@param view rouse.StatusView
---@return string filetype
function M.load(view)
  view.rows, view.lines, view.expanded, view.is_live = {}, {}, {}, true
  -- Both kinds of read share one queue. If they overlapped, an old diff could replace a newer one, and a
  -- status that was requested before a file was expanded could remove that file's diff.
  local is_status_outdated = false
  view.update_diffs = refresh.coalesce(function(done)
    local read = (is_status_outdated or not view.status) and read_status or read_diffs
    is_status_outdated = false
    read(view, done)
  end)
  function view.refresh()
    is_status_outdated = true
    view.update_diffs()
  end
  function view.subject()
    return listing.subject(view.place.dir, view.rows[vim.fn.line(".")] or {})
  end
  function view.hand_over()
    return actions.hand_over(view)
  end
  view.refresh()
  views.set_list_options({ wrap = false, cursorline = true })
  git_keys.bind(view, actions.ACTIONS, git_keys.openers("git_open"), motions.ACTIONS, git_keys.SHARED)
  return "rouse-git"
end

---@param top string
---@param modifiers? rouse.Modifiers
---@param focus boolean
local function show(top, modifiers, focus)
  local buf = views.buffer({ view = "status", dir = top })
  local win, view = vim.fn.bufwinid(buf), views.of(buf)
  if win == -1 or split.wants_tab(modifiers) then
    win = split.open(buf, { side = "above" }, modifiers)
  end
  if view then
    view.refresh()
  end
  if focus then
    vim.api.nvim_set_current_win(win)
  end
end

--- The window opens at once and fills later, so that a chain can go on in it. Only a worktree that `.git` does not
--- mark has to be found by git first.
---@param place rouse.Place
---@param modifiers? rouse.Modifiers
function M.open(place, modifiers)
  if places.top(place.dir) == place.dir then
    return show(place.dir, modifiers, true)
  end
  local is_awaited = attention.mark()
  task.spawn(function()
    show(assert(repo.line(place, { "rev-parse", "--show-toplevel" })), modifiers, is_awaited())
  end)
end

return M
