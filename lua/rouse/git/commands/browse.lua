--- `:browse`: opens or copies a permanent link to a file, a directory or a commit.
local attention = require("rouse.ui.attention")
local forges = require("rouse.git.commands.forges")
local names = require("rouse.git.names")
local notify = require("rouse.ui.notify")
local objects = require("rouse.git.objects")
local places = require("rouse.git.place")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

--- Awaits the remote of the current branch, or else `origin`, or else the first.
---@param place rouse.Place
---@return string
local function default_remote(place)
  local branch = repo.line(place, { "branch", "--show-current" })
  local tracked = branch and repo.line(place, { "config", "--get", ("branch.%s.remote"):format(branch) })
  local remotes = vim.split(repo.read(place, { "remote" }), "\n", { trimempty = true })
  local preferred = vim.iter({ tracked or "", "origin" }):find(function(name)
    return vim.list_contains(remotes, name)
  end)
  return preferred or task.need(remotes[1], "this repository has no remote")
end

--- Awaits the newest of a commit and its ancestors that the remote is known to have.
---@param place rouse.Place
---@param commit string
---@param remote string
---@return string?
local function newest_pushed(place, commit, remote)
  local unpushed = repo.read(place, { "rev-list", "--boundary", commit, "--not", "--remotes=" .. remote, "--" })
  return unpushed == "" and commit or unpushed:match("%-(%x+)")
end

--- Awaits the link. A file in the worktree is linked as it was last pushed, at the lines that the range has there.
---@param place rouse.Place
---@param remote string
---@param range? [integer, integer]
---@param lines? string[] The text that the range is in.
---@return string
local function link(place, remote, range, lines)
  local address = assert(repo.line(place, { "remote", "get-url", "--", remote }))
  local commit = assert(repo.line(place, { "rev-parse", "--verify", (places.commit(place) or "HEAD") .. "^{commit}" }))
  local pushed = newest_pushed(place, commit, remote)
  if not pushed or (places.commit(place) and pushed ~= commit) then
    notify.warn(("%s may not have this commit yet"):format(remote))
  end
  commit = places.commit(place) and commit or pushed or commit
  local object = place.path and objects.in_revision(place, commit)
    or objects.read({ dir = place.dir, revision = commit })
  if range and object.kind == "blob" then
    local there = objects.lines(object.contents)
    local first, has_first = objects.follow(lines or there, there, range[1])
    local last, has_last = objects.follow(lines or there, there, range[2])
    if not (has_first and has_last) then
      notify.warn(("these lines are not the same on %s, so the link is to the nearest"):format(remote))
    end
    range = { first, last }
  end
  return forges.link(address, object, range)
end

---@param address string
---@param should_copy boolean
local function deliver(address, should_copy)
  if should_copy then
    vim.fn.setreg('"', address)
    local has_clipboard = vim.fn.has("clipboard") == 1
    if has_clipboard then
      vim.fn.setreg("+", address)
    end
    vim.notify(has_clipboard and address or address .. " (no clipboard; it is in the unnamed register)")
  else
    local _, problem = vim.ui.open(address)
    task.need(not problem, ("%s\n%s"):format(address, problem))
    notify.info(address)
  end
end

---@param call rouse.GitCall
function M.browse(call)
  if call.name.text:find("^https?://") then
    deliver(call.name.text, call.bang)
    return call.proceed(true)
  end
  local here = places.of()
  local name, remote = call.name.text:match("^(.-)@([%w._-]+)$")
  if not name or vim.uv.fs_lstat(places.file({ dir = here.dir, path = call.name.text })) then
    name, remote = call.name.text, nil
  end
  local named = name ~= "" and names.parse({ text = name, quoted = call.name.quoted })
    or (vim.bo.buftype == "nowrite" and views.subject() or here)
  if not (named.path or named.revision) then
    named = { dir = here.dir, path = "" }
  end
  local range = call.range and call.range[1] > 0 and call.range or nil
  local lines = range and named.path == here.path and vim.api.nvim_buf_get_lines(0, 0, -1, false) or nil
  local is_awaited = attention.mark()
  task.spawn(function()
    local place = names.resolve(named)
    deliver(link(place, remote or default_remote(place), range, lines), call.bang)
    call.proceed(is_awaited())
  end)
end

return M
