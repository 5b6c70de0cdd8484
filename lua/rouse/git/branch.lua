--- The current branch, for a statusline. A redraw only looks at the file in which git keeps `HEAD`.
local connection = require("rouse.host.connection")
local disk = require("rouse.editor.buffers.disk")
local format = require("rouse.ui.format")
local places = require("rouse.git.place")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")

local M = {}

--- What the file `HEAD` says in a repository whose refs are in a reftable.
local PLACEHOLDER = "ref: refs/heads/.invalid"

--- For each such worktree, the last answer from git and the list of tables that it was given for.
---@type table<string, { tables?: string, name: string }>
local asked = {}

---@param path string
---@return string?
local function read(path)
  local contents = disk.read_any_size(path)
  return contents and vim.trim(contents)
end

--- Only git can read a reftable, so it is asked in the background whenever the tables have changed.
---@param top string
---@param git_dir string
---@return string
local function from_reftable(top, git_dir)
  local tables, last = read(git_dir .. "/reftable/tables.list"), asked[top] or { name = "" }
  asked[top] = last
  connection.connect_soon()
  if last.tables ~= tables and connection.host then
    last.tables = tables
    vim.schedule(function()
      task.spawn(function()
        local place = { dir = top }
        last.name = repo.line(place, { "branch", "--show-current" })
          or repo.read(place, { "rev-parse", "HEAD" }):sub(1, 7)
        vim.cmd.redrawstatus({ bang = true })
      end)
    end)
  end
  return last.name
end

---@param buf? integer
---@return string
function M.name(buf)
  local top = places.of(buf).dir
  local linked = (read(top .. "/.git") or ""):match("^gitdir: (.*)")
  local git_dir = places.file({ dir = top, path = vim.env.GIT_DIR or linked or ".git" })
  local head = read(git_dir .. "/HEAD") or ""
  if head == PLACEHOLDER then
    return from_reftable(top, git_dir)
  end
  return format.printable(head:match("^ref: refs/heads/(.*)") or head:sub(1, 7))
end

return M
