--- Finds the repository that a command is for, and calls the host about that repository.
local connection = require("rouse.host.connection")
local disk = require("rouse.editor.buffers.disk")
local notify = require("rouse.ui.notify")

local M = {}

---@class rouse.Place
---@field dir string Any path in the repository.
---@field file? string

--- The place of the current buffer. rouse's git buffers store their place in `b:rouse_git`.
---@return rouse.Place
function M.here()
  local name = vim.api.nvim_buf_get_name(0)
  local is_file = name ~= "" and vim.bo.buftype == "" and not name:find("^%a[%w+.-]*://")
  return vim.b.rouse_git or (is_file and { dir = name, file = name }) or { dir = vim.fn.getcwd() }
end

---@param place rouse.Place
---@param op table
---@param callback rouse.Callback
function M.call(place, op, callback)
  connection.call("git", { dir = place.dir, op = op }, callback)
end

--- Like `call`, but an error is shown to the user, and only a result reaches the callback.
---@param place rouse.Place
---@param op table
---@param on_result fun(result: any)
function M.request(place, op, on_result)
  connection.request("git", { dir = place.dir, op = op }, on_result)
end

---@param place rouse.Place
---@return boolean
function M.has_file(place)
  if not place.file then
    notify.error("this buffer is not a file")
  end
  return place.file ~= nil
end

--- Reloads buffers and refreshes views, after git has changed the repository.
function M.changed()
  disk.reload()
  -- With 0, Fugitive only marks its status as outdated. Reloading the status would block the editor.
  if vim.fn.exists("*FugitiveDidChange") == 1 then
    vim.fn.FugitiveDidChange(0)
  end
end

return M
