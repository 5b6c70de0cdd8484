--- Calls to the host about a repository.
local connection = require("rouse.host.connection")
local disk = require("rouse.editor.buffers.disk")
local task = require("rouse.git.task")

local M = {}

---@param place rouse.Place
---@param op table
---@param callback rouse.Callback
function M.call(place, op, callback)
  connection.call("git", { dir = place.dir, op = op }, callback)
end

--- Awaits the result of an operation. See `rouse.git.task`.
---@param place rouse.Place
---@param op table
---@return any
function M.ask(place, op)
  return task.await(function(callback)
    M.call(place, op, callback)
  end)
end

--- Awaits the output of a git command that only reads. If git fails without a word, as `grep` does when nothing
--- matches, the output is empty.
---@param place rouse.Place
---@param words string[]
---@return string
function M.read(place, words)
  local output = M.ask(place, { op = "read", words = words })
  task.need(output.code == 0 or output.stderr == "", vim.trim(output.stderr))
  return output.stdout
end

--- Like `read`, for an answer of one line.
---@param place rouse.Place
---@param words string[]
---@return string?
function M.line(place, words)
  return M.read(place, words):match("^(.+)\n$")
end

--- Reloads buffers and refreshes views, after git has changed the repository.
function M.changed()
  disk.reload()
  -- With 0, Fugitive only marks its status as outdated. Reloading the status would block the editor.
  if vim.fn.exists("*FugitiveDidChange") == 1 then
    vim.fn.FugitiveDidChange(0)
  end
end

--- Changes the index or the worktree, and tells the user how to get back whatever that replaced. If Neovim exits first,
--- it waits a moment, and then calls `keep`.
---@param place rouse.Place
---@param op table
---@param callback rouse.Callback
---@param keep? fun()
function M.write(place, op, callback, keep)
  local release = connection.hold(keep or function() end)
  M.call(place, op, function(result, problem)
    release()
    callback(result, problem)
    M.changed()
    if result and result.recovery then
      vim.notify(result.recovery)
    end
  end)
end

return M
