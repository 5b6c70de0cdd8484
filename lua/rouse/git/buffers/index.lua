--- The buffer of a file's version in the index. Writing the buffer stages its text, as in Fugitive.
---
--- A write returns at once, so that `:wq` need not wait for git. If staging then fails, the text becomes unsaved again.
local attention = require("rouse.ui.attention")
local blob = require("rouse.git.buffers.blob")
local git_keys = require("rouse.git.keys")
local notify = require("rouse.ui.notify")
local objects = require("rouse.git.objects")
local places = require("rouse.git.place")
local refresh = require("rouse.ui.refresh")
local repo = require("rouse.git.repo")
local split = require("rouse.ui.split")
local text = require("rouse.editor.buffers.text")
local unsaved = require("rouse.git.unsaved")
local views = require("rouse.git.views")

local M = {}

---@class rouse.IndexView: rouse.GitView
---@field staged rouse.Object What the index is known to have.
---@field pending? rouse.Object The latest write, until git has answered it.

--- Makes text that could not be staged unsaved again, in a new window if the user has closed the old one.
---@param view rouse.IndexView
---@param contents string
local function give_back(view, contents)
  -- The buffer is loaded at once, so that it stops `:qa` even while its window has to wait.
  local was_open, buf = views.is_open(view), view.buf
  if not was_open then
    buf = objects.buffer(view.staged)
    vim.fn.bufload(buf)
    text.fill(buf, contents)
  end
  vim.bo[buf].modified = true
  attention.when(function()
    return true
  end, function()
    if not was_open and vim.api.nvim_buf_is_loaded(buf) and #vim.fn.win_findbuf(buf) == 0 then
      split.open(buf, { side = "above" })
    end
  end)
end

--- Stages the buffer's text, unless the index has changed since the buffer was read.
---@param view rouse.IndexView
---@param options { force: boolean, checkout?: boolean, on_success?: fun() }
function M.stage(view, options)
  local contents = text.contents(view.buf)
  local write = vim.tbl_extend("force", view.staged, { contents = contents, kind = "blob" })
  local base = not options.force and not view.pending and (view.staged.hash or "") or nil
  view.pending, vim.bo[view.buf].modified = write, false
  local function keep()
    local path = unsaved.for_index(places.file(view.place))
    if view.pending == write and unsaved.keep(path, contents) then
      notify.error("edits to the index may not be staged, and are kept in " .. path)
    end
  end
  local op = {
    op = "write",
    path = view.place.path,
    contents = contents,
    is_link = view.is_link,
    force = options.force,
    base = base,
    checkout = options.checkout,
  }
  repo.write(view.place, op, function(written, problem)
    if not problem then
      view.staged, write.hash = write, written.blob
      if options.on_success then
        options.on_success()
      end
    elseif view.pending ~= write then
      -- A later write has the user's latest text, and will tell how it went.
      return
    elseif vim.v.exiting ~= vim.NIL then
      keep()
    else
      give_back(view, contents)
      notify.error("not staged: " .. problem)
    end
    view.pending = view.pending ~= write and view.pending or nil
  end, keep)
end

--- Handles `:write {file}`, which Neovim leaves to the buffer's own `BufWriteCmd`.
---@param buf integer
---@param path string
local function write_copy(buf, path)
  local file = assert(io.open(path, "wb"))
  assert(file:write(text.contents(buf)))
  assert(file:close())
end

--- Lets the buffer follow the index, for as long as it has no edits of its own.
---@param view rouse.IndexView
local function follow_index(view)
  function view.show(object)
    if object.hash ~= view.staged.hash and not view.pending and not vim.bo[view.buf].modified then
      view.staged, view.is_link = object, object.is_link
      text.fill(view.buf, object.contents)
      vim.bo[view.buf].modified = false
    end
  end
  view.is_live = true
  view.refresh = refresh.coalesce(function(done)
    repo.call(view.place, { op = "object", revision = ":0", path = view.place.path }, function(object)
      if not done() and object and views.is_open(view) then
        view.show(object)
      end
    end)
  end)
end

--- The buffer begins with the edits that an earlier Neovim could not stage, if there are any.
---@param view rouse.IndexView
---@param address rouse.Address
---@param object? rouse.Object
---@return string filetype
function M.load(view, address, object)
  local buf, kept = view.buf, unsaved.for_index(places.file(view.place))
  view.staged = object or objects.read(address)
  view.is_link = view.staged.is_link
  vim.bo[buf].modifiable, vim.bo[buf].undolevels = true, vim.go.undolevels
  function view.restore()
    blob.fill(buf, view.pending or view.staged)
  end
  view.restore()
  local edited = unsaved.take(kept)
  if edited then
    text.fill(buf, edited)
    -- Neovim takes a buffer that it has just read for unmodified, unless the option is set.
    vim.bo[buf].modified = true
  end
  follow_index(view)
  vim.api.nvim_create_autocmd("BufWriteCmd", {
    group = views.group(buf),
    buffer = buf,
    callback = function(event)
      if event.match == vim.api.nvim_buf_get_name(buf) then
        M.stage(view, { force = vim.v.cmdbang == 1 })
      else
        write_copy(buf, event.match)
      end
    end,
  })
  unsaved.keep_on_hangup(buf, kept, text.contents)
  unsaved.keep_when_hidden(buf)
  git_keys.bind(view, { git_keys.CLOSE, git_keys.END_COMPARISON })
  return blob.filetype(buf, view.staged)
end

return M
