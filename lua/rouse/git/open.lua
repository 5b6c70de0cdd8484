--- Shows a file or an object in the right window, at the right line.
local objects = require("rouse.git.objects")
local patch = require("rouse.git.patch")
local places = require("rouse.git.place")
local repo = require("rouse.git.repo")
local split = require("rouse.ui.split")
local url = require("rouse.git.url")
local windows = require("rouse.ui.windows")

local M = {}

---@alias rouse.Opening "edit"|"split"|"vsplit"|"tab"|"preview"

--- The window whose buffer an object may replace. Lists stay where they are, and so does a message that git waits for.
---@param buf integer
---@return integer?
local function window_for(buf)
  local current = vim.api.nvim_get_current_win()
  local may_stay = windows.is_for_files(current) and not vim.list_contains({ "quickfix", "nowrite" }, vim.bo.buftype)
  return vim.iter(vim.list_extend(may_stay and { current } or {}, windows.file_windows())):find(function(win)
    local shown = vim.api.nvim_win_get_buf(win)
    local cannot_hide = vim.bo[shown].modified and not (vim.o.hidden and vim.bo[shown].bufhidden == "")
    local is_kept = vim.b[shown].rouse_git or (win ~= current and (cannot_hide or vim.wo[win].previewwindow))
    return shown == buf or not (is_kept or vim.wo[win].winfixbuf)
  end)
end

---@param buf integer
---@param modifiers? rouse.Modifiers
---@return integer win
local function preview(buf, modifiers)
  local win = vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(function(each)
    return vim.wo[each].previewwindow
  end)
  if win then
    vim.api.nvim_win_set_buf(win, buf)
  else
    win = split.open(buf, { side = "above", height = vim.o.previewheight }, modifiers)
    vim.wo[win].previewwindow, vim.wo[win].winfixheight = true, true
  end
  return win
end

--- Shows a buffer, and enters its window unless that is the preview.
---@param buf integer
---@param how rouse.Opening
---@param modifiers? rouse.Modifiers
---@param force? boolean Give up unsaved edits, as `:edit!` does.
---@return integer win
function M.buffer(buf, how, modifiers, force)
  modifiers = modifiers or {}
  local win = window_for(buf)
  if how == "preview" then
    return preview(buf, modifiers)
  elseif how == "tab" or split.wants_tab(modifiers) then
    return split.open(buf, { side = "tab", enter = true }, modifiers)
  elseif not win then
    return split.open(buf, { side = how == "vsplit" and "right" or "below", enter = true }, modifiers)
  end
  vim.api.nvim_set_current_win(win)
  if how ~= "edit" or modifiers.vertical or modifiers.horizontal then
    local is_vertical = how == "vsplit" or modifiers.vertical
    local direction = { vertical = is_vertical, horizontal = not is_vertical, split = modifiers.split }
    return split.open(buf, { side = "tab", enter = true }, direction)
  end
  local left = vim.api.nvim_get_current_buf()
  if force and vim.bo.modified and left == buf then
    vim.cmd.edit({ bang = true })
  elseif left ~= buf then
    -- Closing the object goes back to this buffer.
    vim.w.rouse_git_left = url.parse(vim.api.nvim_buf_get_name(left)) and vim.w.rouse_git_left or left
    vim.cmd.buffer({ tostring(buf), bang = force })
  end
  return win
end

--- A patch without a commit may be of the worktree or of anything else, which only the blob's hash tells.
---@param subject rouse.Subject
---@return rouse.Place
local function patched_version(subject)
  local hash = objects.on_disk(subject) and repo.line(subject, { "hash-object", "--", subject.path })
  local is_other = not vim.startswith(hash or "", subject.blob)
    and repo.ask(subject, { op = "object", revision = subject.blob, is_brief = true })
  return { dir = subject.dir, path = subject.path, revision = is_other and subject.blob or nil }
end

--- Awaits the buffer of a file or an object.
---@param subject rouse.Subject|rouse.Place
---@return integer
function M.buffer_of(subject)
  local place = subject.blob and patched_version(subject --[[@as rouse.Subject]]) or subject
  return place.revision and objects.buffer(objects.existing(place)) or objects.file_buffer(place)
end

---@param win integer
---@param line? integer
function M.go_to(win, line)
  if line then
    vim.api.nvim_win_call(win, function()
      vim.fn.cursor(line, 1)
      vim.cmd.normal({ "zv", bang = true })
    end)
  end
end

--- Shows a subject's buffer at the subject's line.
---@param buf integer
---@param subject rouse.Subject|rouse.Place
---@param how rouse.Opening
---@param modifiers? rouse.Modifiers
function M.show(buf, subject, how, modifiers)
  local win = M.buffer(buf, how, modifiers)
  local line = subject.focus and patch.find(vim.api.nvim_buf_get_lines(buf, 0, -1, false), subject.focus)
  M.go_to(win, line or subject.line)
end

---@param subject rouse.Subject|rouse.Place
---@param how rouse.Opening
function M.subject(subject, how)
  M.show(M.buffer_of(subject), subject, how)
end

--- Closes a git buffer. An object that took a file's window gives the window back.
function M.close()
  local left = vim.w.rouse_git_left
  if left and vim.api.nvim_buf_is_valid(left) and places.of().revision and not vim.wo.winfixbuf then
    vim.w.rouse_git_left = nil
    vim.cmd.diffoff()
    vim.api.nvim_set_current_buf(left)
  else
    vim.api.nvim_buf_delete(0, { force = true })
  end
end

return M
