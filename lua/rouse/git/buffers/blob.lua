--- Puts a file's bytes from git into a buffer.
local places = require("rouse.git.place")
local text = require("rouse.editor.buffers.text")
local views = require("rouse.git.views")

local M = {}

--- Fills the buffer that is being loaded with a blob, outside of its undo history. The encoding is that of the file's own buffer, unless the
--- bytes do not fit it, so that they are staged again as they were.
---@param buf integer
---@param object rouse.Object
function M.fill(buf, object)
  local options, file = vim.bo[buf], object.path and places.loaded({ dir = object.top, path = object.path })
  local encoding, modifiable, undolevels =
    file and vim.bo[file].fileencoding or "", options.modifiable, options.undolevels
  options.modifiable, options.undolevels = true, -1
  options.fileencoding = (encoding ~= "" and encoding ~= "utf-8") and encoding or object.is_utf8 and "utf-8" or "latin1"
  views.keeping_marks(function()
    text.fill(buf, object.contents)
  end)
  -- The cursor has moved down with the empty line that it was on.
  vim.fn.cursor(1, 1)
  options.modifiable, options.undolevels, options.modified = modifiable, undolevels, false
end

---@param buf integer
---@param object rouse.Object
---@return string
function M.filetype(buf, object)
  local place = { dir = object.top, path = object.path }
  local file = object.path and places.loaded(place)
  return file and vim.bo[file].filetype or vim.filetype.match({ buf = buf, filename = places.file(place) }) or ""
end

return M
