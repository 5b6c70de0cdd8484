--- The one handler that loads every `rouse-git://` buffer.
local blame = require("rouse.git.blame")
local index = require("rouse.git.buffers.index")
local log = require("rouse.git.buffers.log")
local object = require("rouse.git.buffers.object")
local pager = require("rouse.git.buffers.pager")
local status = require("rouse.git.status")
local task = require("rouse.git.task")
local url = require("rouse.git.url")
local views = require("rouse.git.views")

local M = {}

--- Each fills the current buffer, from `data` if a command has read that already, and returns the filetype.
---@type table<string, fun(view: any, address: rouse.Address, data: any): string>
local LOADERS = { status = status.load, log = log.load, blame = blame.load, output = pager.load }

--- Fills a buffer that `:edit` has emptied.
---@param view rouse.GitView
local function reload(view)
  if view.restore then
    view.restore()
  else
    views.set_lines(view.buf, 0, view.unloaded_lines or {})
  end
  if view.refresh then
    view.refresh()
  end
end

--- Sets the filetype, which brings the highlighting. Language servers, which cannot read these names, attach only if
--- 'buftype' is empty just then. It is empty for objects afterwards, so that the quickfix list reuses their window.
---@param buf integer
---@param filetype string
---@param buftype string
local function set_types(buf, filetype, buftype)
  vim.bo[buf].buftype = "nowrite"
  vim.bo[buf].filetype = filetype
  vim.bo[buf].buftype = buftype
end

---@param buf integer
local function load(buf)
  local options, view = vim.bo[buf], views.of(buf)
  if view then
    reload(view)
    return set_types(buf, options.filetype, options.buftype)
  end
  -- Wiping the buffer out would take it off the jump list. Its text is anyone's, so no modeline is obeyed.
  options.bufhidden, options.swapfile, options.modeline, options.undofile = "delete", false, false, false
  options.modifiable, options.undolevels = false, -1
  local address = url.parse(vim.api.nvim_buf_get_name(buf))
  if not (address and (address.view or address.revision)) then
    return task.fail("this is not the name of a git buffer")
  end
  local loader = LOADERS[address.view] or (address.revision == ":0" and index.load or object.load)
  view = { buf = buf, place = { dir = address.dir, revision = address.revision, path = address.path } }
  views.register(view)
  local ok, filetype = pcall(loader, view, address, views.take_primed(buf))
  if not ok then
    -- Without its view, the buffer is loaded afresh by `:edit`.
    vim.b[buf].rouse = nil
    error(filetype, 0)
  end
  set_types(buf, filetype, address.view and "nowrite" or "")
end

--- The handler of `BufReadCmd`.
---@param buf integer
function M.load(buf)
  task.try(function()
    load(buf)
  end)
end

return M
