--- The buffer of a commit, a tag, a tree or a blob, and the ways from each to the others.
local annotations = require("rouse.git.blame.annotations")
local blob = require("rouse.git.buffers.blob")
local git_keys = require("rouse.git.keys")
local motions = require("rouse.git.keys.motions")
local objects = require("rouse.git.objects")
local open = require("rouse.git.open")
local patch = require("rouse.git.patch")
local places = require("rouse.git.place")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

--- The lines above a tree's entries.
local TREE_HEADER = 2

--- The commit that the buffer is in. The stages of a conflict are next to `HEAD`.
---@param view rouse.GitView
---@return string
local function owner(view)
  return places.commit(view.place) or "HEAD"
end

--- Opens the same file or directory in a commit before this one.
---@param operator "~"|"^"
---@return fun(view: rouse.GitView)
local function going_back(operator)
  return function(view)
    local revision = owner(view) .. operator .. vim.v.count1
    if not view.place.path then
      return open.subject({ dir = view.place.dir, revision = revision }, "edit")
    end
    local object = objects.in_revision(view.place, revision)
    local lines = vim.api.nvim_buf_get_lines(0, 0, -1, false)
    local line = object.kind == "blob" and objects.follow(lines, objects.lines(object.contents), vim.fn.line("."))
      or nil
    open.go_to(open.buffer(objects.buffer(object), "edit"), line)
  end
end

---@param view rouse.GitView
local function open_commit(view)
  local focus = { dir = view.place.dir, path = view.place.path }
  open.subject({ dir = view.place.dir, revision = owner(view), focus = focus }, "edit")
end

--- Goes up from a file to its directory, from the top directory to the commit, and from there to its parent.
---@param view rouse.GitView
local function go_up(view)
  local path = view.place.path
  if not path then
    return going_back("~")(view)
  end
  local above = path ~= "" and (path:match("^(.*)/") or "") or nil
  open.subject({ dir = view.place.dir, revision = owner(view), path = above }, "edit")
  vim.fn.search([[\C\V\^]] .. vim.fn.escape(vim.fs.basename(path), "\\") .. [[/\=\$]], "cw")
end

---@type rouse.GitAction[]
local ACTIONS = {
  { "git_ancestor", "The same in an ancestor", going_back("~") },
  { "git_parent", "The same in a parent", going_back("^") },
  { "git_owner", "The commit that this is in", open_commit },
  { "git_up", "The directory or commit above", go_up },
  git_keys.CLOSE,
}

--- Opens the patch that added the cursor's line. With a count, it is the patch that removed it, or the file if none did.
---@param how rouse.Opening
---@param view rouse.GitView
local function trace_line(how, view)
  local win, line, is_forward = vim.api.nvim_get_current_win(), vim.fn.line("."), vim.v.count > 0
  task.need(places.commit(view.place) and view.place.path, "only a file in a commit has a history to follow")
  task.spawn(function()
    local subject = (is_forward and annotations.removal or annotations.addition)(view.place, line)
    local buf = open.buffer_of(subject)
    if vim.api.nvim_get_current_win() == win and vim.api.nvim_get_current_buf() == view.buf then
      open.show(buf, subject, how)
    end
  end)
end

---@param view rouse.GitView
---@param object rouse.Object
local function load_tree(view, object)
  local place, entries = view.place, {}
  local lines = { "tree " .. places.name(place):gsub("\n", "\\n"), "" }
  for kind, name in object.contents:gmatch("%d+ (%l+) %x+\t(%Z+)%z") do
    table.insert(entries, (place.path or "") == "" and name or place.path .. "/" .. name)
    table.insert(lines, name:gsub("\n", "\\n") .. (kind == "blob" and "" or "/"))
  end
  views.set_lines(view.buf, 0, lines)
  function view.subject()
    local path = entries[vim.fn.line(".") - TREE_HEADER]
    return { dir = place.dir, revision = place.revision, path = path, commit = place.path and place.revision }
  end
end

---@param view rouse.GitView
---@param object rouse.Object
local function load_commit_or_tag(view, object)
  local dir, commit = view.place.dir, object.kind == "commit" and object.hash or nil
  views.set_lines(view.buf, 0, objects.lines(object.contents))
  function view.subject()
    local line = vim.api.nvim_get_current_line()
    local linked = line:match("^parent (%x+)$") or line:match("^object (%x+)$")
    if linked then
      return { dir = dir, revision = linked, commit = linked }
    elseif line:find("^tree %x+$") then
      return { dir = dir, revision = commit, path = "", commit = commit }
    end
    return commit and patch.subject(dir)
  end
end

---@param view rouse.GitView
---@param address rouse.Address
---@param object? rouse.Object
---@return string filetype
function M.load(view, address, object)
  object = object or objects.read(address)
  if object.kind == "blob" or not object.kind then
    blob.fill(view.buf, object)
    view.is_link = object.is_link
    function view.subject()
      return { dir = view.place.dir, commit = places.commit(view.place) }
    end
    function view.restore()
      blob.fill(view.buf, object)
    end
    git_keys.bind(view, git_keys.openers("git_open", trace_line), ACTIONS, git_keys.SHARED)
    return blob.filetype(view.buf, object)
  end
  local load = object.kind == "tree" and load_tree or load_commit_or_tag
  load(view, object)
  git_keys.bind(view, git_keys.openers("git_open"), ACTIONS, motions.ACTIONS, git_keys.SHARED)
  return "git"
end

return M
