--- What the user collects to go with the next message: selections, paths, and text from other plugins.
local disk = require("rouse.editor.buffers.disk")
local draft = require("rouse.chat.draft")
local format = require("rouse.ui.format")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")
local windows = require("rouse.ui.windows")

local M = {}

---@class rouse.Collected
---@field kind "selection"|"path"|"text"
---@field path? string Absolute, except for a selection from a buffer that has no file.
---@field first? integer
---@field last? integer
---@field text? string
---@field label? string
---@field is_temporary? boolean The file was made for this message, and is deleted once it is sent or removed.

--- Lines of the current buffer.
---@param first integer
---@param last integer
---@return rouse.Collected
function M.selection(first, last)
  local name = vim.api.nvim_buf_get_name(0)
  return {
    kind = "selection",
    path = name ~= "" and name or "[No Name]",
    first = first,
    last = last,
    text = table.concat(vim.api.nvim_buf_get_lines(0, first - 1, last, false), "\n"),
  }
end

--- A file or a directory. Returns nil, and tells the user, if there is none.
---@param written string Relative to Neovim's directory.
---@return rouse.Collected?
function M.path(written)
  local path = vim.fs.normalize(vim.fs.abspath(written), { expand_env = false })
  if vim.uv.fs_stat(path) then
    return { kind = "path", path = path }
  end
  notify.error(("there is no file `%s`"):format(format.printable(written)))
  return nil
end

--- An image that has no file. It gets one beside the drafts, because Neovim's temporary directory goes with Neovim.
--- Returns nil, and tells the user, if that cannot be written.
---@param png string
---@return rouse.Collected?
function M.clipboard_image(png)
  local name = ("clipboard-%d-%d.png"):format(os.time(), vim.uv.hrtime() % 1e9)
  local path = vim.fs.joinpath(draft.root(), "images", name)
  if pcall(draft.write_or_raise, path, "wb", png) then
    return { kind = "path", path = path, label = "the clipboard's image", is_temporary = true }
  end
  notify.error("cannot write " .. path)
  return nil
end

--- The current buffer, or from the chat the last file window's. One with no file, such as the quickfix list or a
--- terminal, gives its lines.
---@return rouse.Collected?
function M.buffer()
  local is_in_chat = vim.list_contains({ "rouse", "rouse-prompt" }, vim.bo.filetype)
  local win = is_in_chat and windows.file_windows()[1] or 0
  return vim.api.nvim_win_call(win, function()
    local name = vim.api.nvim_buf_get_name(0)
    local has_file = disk.is_file(vim.api.nvim_get_current_buf()) and vim.uv.fs_stat(name)
    return has_file and M.path(name) or M.selection(1, vim.fn.line("$"))
  end)
end

---@param item rouse.Collected
---@return string
function M.label(item)
  local name = item.label or vim.fn.fnamemodify(item.path, ":~:.")
  return item.first and ("%s:%d-%d"):format(name, item.first, item.last) or name
end

--- The items of both lists, with none twice.
---@param items rouse.Collected[]
---@param more rouse.Collected[]
---@return rouse.Collected[]
function M.union(items, more)
  local all, seen = {}, {}
  for _, item in ipairs(vim.list_extend(vim.list_slice(items), more)) do
    local key = table.concat({ item.path or item.label, item.first or 0, item.text or "" }, "\0")
    all[#all + 1], seen[key] = not seen[key] and item or nil, true
  end
  return all
end

--- Deletes the files that were made for these items.
---@param items rouse.Collected[]
function M.release(items)
  for _, item in ipairs(items) do
    if item.is_temporary then
      os.remove(item.path)
    end
  end
end

---@param dir string
---@return string
local function saved_path(dir)
  return vim.fs.joinpath(draft.root(), "collected", draft.project_key(dir))
end

--- Takes the items that an earlier chat of the project left unsent.
---@param dir string
---@return rouse.Collected[]
function M.take_saved(dir)
  local is_read, items = pcall(vim.mpack.decode, draft.take_file(saved_path(dir)))
  return vim.tbl_filter(function(item)
    return item.kind ~= "path" or vim.uv.fs_stat(item.path) ~= nil
  end, is_read and items or {})
end

--- Keeps items for the project's next chat, as its unsent text is kept.
---@param dir string
---@param items rouse.Collected[]
function M.save(dir, items)
  if #items == 0 then
    return
  end
  local packed = vim.mpack.encode(M.union(M.take_saved(dir), items))
  if not pcall(draft.write_or_raise, saved_path(dir), "wb", packed) then
    notify.error(("cannot write %s, so the attachments are not kept"):format(saved_path(dir)))
  end
end

--- Asks which of several items to remove.
---@param items rouse.Collected[]
---@param remove fun(unwanted: rouse.Collected[])
function M.pick_unwanted(items, remove)
  if #items == 0 then
    return notify.info("nothing is attached")
  elseif #items == 1 then
    return remove(items)
  end
  local all = { label = "All of them" }
  menu.select(vim.list_extend(vim.list_slice(items), { all }), {
    prompt = "Remove",
    kind = "rouse.collected",
    format_item = function(item)
      return format.printable(M.label(item))
    end,
  }, function(choice)
    remove(choice == all and items or { choice })
  end)
end

return M
