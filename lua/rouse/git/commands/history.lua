--- `:clog` and `:llog`: commits, or the versions of a file or of some lines, as a list.
local notify = require("rouse.ui.notify")
local objects = require("rouse.git.objects")
local places = require("rouse.git.place")
local quickfix = require("rouse.git.commands.quickfix")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")

local M = {}

--- Each entry costs a buffer, and Neovim slows down with their number.
local MOST_COMMITS = 10000

--- Awaits the arguments that follow the current file, or some of its lines. Git counts lines in the commit that it
--- starts from, which may differ from the buffer.
---@param place rouse.Place
---@param range [integer, integer]
---@param lines string[]
---@param words string[]
---@return string[]
local function following(place, range, lines, words)
  local commit = places.commit(place)
  table.insert(words, commit)
  local object = objects.in_revision(place, commit or "HEAD")
  if range[1] == 0 then
    return vim.list_extend(words, { "--follow", "--name-status", "--", ":(literal)" .. object.path })
  end
  local committed = objects.lines(object.contents)
  local first, last = objects.follow(lines, committed, range[1]), objects.follow(lines, committed, range[2])
  return vim.list_extend(
    words,
    { "--find-renames", ("-L%d,%d:%s"):format(first, math.min(last, #committed), object.path) }
  )
end

---@param is_local boolean
---@return fun(call: rouse.GitCall)
function M.listing(is_local)
  return function(call)
    local place, lines = places.of(), vim.api.nvim_buf_get_lines(0, 0, call.range and -1 or 0, false)
    task.need(place.path or not call.range, "this buffer is not a file")
    local options = { title = vim.trim("git log " .. call.line), is_local = is_local, opens = true }
    quickfix.fill(call, options, function()
      local words, entries = call.range and following(place, call.range, lines, call.words) or call.words, {}
      task.each(repo.ask(place, { op = "log", words = words, limit = MOST_COMMITS }), function(commit)
        local path = call.range and commit.path or nil
        local label = commit.short .. (path and ":" .. path or "")
        entries[#entries + 1] = {
          dir = place.dir,
          revision = commit.hash,
          path = path,
          line = commit.line,
          label = label,
          text = commit.subject,
        }
      end)
      if #entries == MOST_COMMITS then
        notify.warn(("only the first %d commits are listed; -n sets another limit"):format(MOST_COMMITS))
      end
      return entries
    end)
  end
end

return M
