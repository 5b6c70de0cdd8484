--- The buffer of a file's version in the index. Writing the buffer stages its text, as in Fugitive.
---
--- A write returns at once, so that `:wq` need not wait for git. If staging then fails, the text becomes unsaved again.
local attention = require("rouse.ui.attention")
local connection = require("rouse.host.connection")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local output = require("rouse.git.output")
local places = require("rouse.git.place")
local scratch = require("rouse.ui.scratch")
local split = require("rouse.ui.split")
local text = require("rouse.editor.buffers.text")
local unsaved = require("rouse.git.unsaved")

local M = {}

---@alias rouse.BufferStyle { fileencoding: string, filetype: string }

---@class rouse.IndexBuffer
---@field buf integer
---@field place rouse.Place
---@field style rouse.BufferStyle
---@field staged string The text that the index is known to have.
---@field pending? { contents: string } The latest write, until git has answered it.

--- Opens a new buffer with text that could not be staged.
---@param closed rouse.IndexBuffer
---@param contents string
local function reopen(closed, contents)
  -- The buffer is made at once, so that it stops `:qa` even while its window has to wait.
  local buf = M.buffer(closed.place, closed.staged, closed.style, contents)
  attention.when(function()
    return true
  end, function()
    if vim.api.nvim_buf_is_loaded(buf) then
      split.open(buf, { side = "above" })
    end
  end)
end

---@param index rouse.IndexBuffer
local function stage(index)
  local place, write = index.place, { contents = text.contents(index.buf) }
  index.pending, vim.bo[index.buf].modified = write, false
  local function keep()
    local path = unsaved.for_index(place.file)
    if index.pending == write and unsaved.keep(path, write.contents) then
      notify.error("edits to the index may not be staged, and are kept in " .. path)
    end
  end
  local release = connection.hold(keep)
  places.call(place, { op = "add", file = place.file, contents = write.contents }, function(_, problem)
    release()
    if not problem then
      index.staged = write.contents
      places.changed()
    elseif index.pending ~= write then
      -- A later write has the user's latest text, and will tell how it went.
      return
    elseif vim.v.exiting ~= vim.NIL then
      keep()
    else
      if vim.api.nvim_buf_is_loaded(index.buf) then
        vim.bo[index.buf].modified = true
      else
        reopen(index, write.contents)
      end
      notify.error("not staged: " .. problem)
    end
    index.pending = index.pending ~= write and index.pending or nil
  end)
end

--- Handles `:write {file}`, which Neovim leaves to the buffer's own `BufWriteCmd`.
---@param buf integer
---@param path string
local function write_copy(buf, path)
  local file = assert(io.open(path, "wb"))
  assert(file:write(text.contents(buf)))
  assert(file:close())
end

---@param buf integer
---@param contents string
local function load(buf, contents)
  vim.bo[buf].undolevels = -1
  text.fill(buf, contents)
  vim.bo[buf].undolevels, vim.bo[buf].modified = vim.go.undolevels, false
end

--- The index's buffer of a file, if the user has hidden one with unsaved edits.
---@param file string
---@return integer?
function M.hidden(file)
  for _, info in ipairs(vim.fn.getbufinfo({ bufloaded = 1, bufmodified = 1 })) do
    local place = vim.b[info.bufnr].rouse_git
    if place and place.file == file and vim.bo[info.bufnr].buftype == "acwrite" and #info.windows == 0 then
      return info.bufnr
    end
  end
end

--- Creates the buffer. It is wiped out when its last window closes, unless that would drop edits.
---@param place rouse.Place
---@param staged string
---@param style rouse.BufferStyle
---@param edited? string Unsaved text to begin with. The default is whatever an earlier Neovim has kept.
---@return integer
function M.buffer(place, staged, style, edited)
  local buf, kept = scratch.create("index " .. vim.fs.basename(place.file)), unsaved.for_index(place.file)
  ---@type rouse.IndexBuffer
  local index = { buf = buf, place = place, style = style, staged = staged }
  local options = vim.bo[buf]
  options.buftype, options.bufhidden, options.modifiable = "acwrite", "wipe", true
  options.fileencoding, vim.b[buf].rouse_git = style.fileencoding, place
  load(buf, staged)
  edited = edited or unsaved.take(kept)
  if edited then
    text.fill(buf, edited)
  end
  scratch.on_edit(buf, function()
    options.fileencoding = style.fileencoding
    load(buf, index.pending and index.pending.contents or index.staged)
    -- Setting the filetype brings the highlighting back.
    options.filetype = options.filetype
  end)
  vim.api.nvim_create_autocmd("BufWriteCmd", {
    buffer = buf,
    callback = function(event)
      if event.match == vim.api.nvim_buf_get_name(buf) then
        stage(index)
      else
        write_copy(buf, event.match)
      end
    end,
  })
  unsaved.keep_on_hangup(buf, kept, text.contents)
  unsaved.keep_when_hidden(buf)
  keys.bind(buf, { output.close_binding() })
  options.filetype = style.filetype
  return buf
end

return M
