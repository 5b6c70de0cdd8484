--- The keys of a blame.
local attention = require("rouse.ui.attention")
local git_keys = require("rouse.git.keys")
local labels = require("rouse.git.blame.labels")
local objects = require("rouse.git.objects")
local open = require("rouse.git.open")
local places = require("rouse.git.place")
local sidebar = require("rouse.git.blame.sidebar")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

--- Shows the file as it was in the cursor's commit, or before that, and blames it there.
---@param operator? "~"|"^"
---@return fun(view: rouse.BlameView)
local function blaming_again(operator)
  return function(view)
    local number, count, is_awaited = vim.fn.line("."), vim.v.count1, attention.mark()
    local origin = view.blame.origins[number]
    task.need(origin and origin.hash, "no commit has this line yet")
    local place = { dir = view.place.dir, revision = origin.hash, path = origin.path }
    local line, win = view.blame.original_lines[number], sidebar.source_window(view.buf)
    task.spawn(function()
      local object = objects.read(place)
      if operator then
        local earlier = objects.in_revision(place, origin.hash .. operator .. count)
        object, line = earlier, objects.follow(objects.lines(object.contents), objects.lines(earlier.contents), line)
      end
      local address = vim.tbl_extend("force", view.address, { revision = object.revision, path = object.path })
      local blame = labels.read(address)
      if is_awaited() then
        local screen_line = vim.fn.winline()
        sidebar.close(view.buf, win)
        open.go_to(open.buffer(objects.buffer(object), "edit"), line)
        vim.fn.winrestview({ topline = math.max(line - screen_line + 1, 1) })
        vim.api.nvim_set_current_win(sidebar.open(address, blame, vim.api.nvim_get_current_win()))
      end
    end)
  end
end

---@param how rouse.Opening
---@param view rouse.BlameView
local function open_patch(how, view)
  local subject = views.subject()
  task.need(subject.revision, "no commit has this line yet")
  local buf = open.buffer_of(subject)
  if how == "edit" then
    sidebar.close(view.buf, sidebar.source_window(view.buf))
  elseif how ~= "tab" and how ~= "preview" then
    -- A split of the file's window alone would put its lines out of level with their labels.
    return open.show(buf, subject, how, { split = "botright" })
  end
  open.show(buf, subject, how)
end

--- Closes the labels, and goes back from an older version to the file in the worktree.
---@param view rouse.BlameView
local function close(view)
  sidebar.close(view.buf, sidebar.source_window(view.buf))
  if vim.w.rouse_git_left and places.commit(view.place) then
    open.close()
  end
end

---@param column "commit"|"author"|"date"
---@return fun(view: rouse.BlameView)
local function resizing(column)
  return function(view)
    vim.api.nvim_win_set_width(0, labels.width(view.blame, column))
  end
end

---@type rouse.GitAction[]
M.ACTIONS = vim.list_extend(git_keys.openers("git_open_commit", open_patch), {
  { "git_up", "Blame again at this commit", blaming_again() },
  { "git_ancestor", "Blame again at an ancestor of this commit", blaming_again("~") },
  { "git_parent", "Blame again at a parent of this commit", blaming_again("^") },
  { "git_owner", "Narrow to the commits", resizing("commit") },
  { "git_blame_authors", "Narrow to the authors", resizing("author") },
  { "git_blame_dates", "Widen to the dates", resizing("date") },
  { "git_close", "Close", close },
})

return M
