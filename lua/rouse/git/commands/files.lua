--- `:move` and `:delete`. In a buffer that was opened through a symbolic link, they act on the link.
local disk = require("rouse.editor.buffers.disk")
local names = require("rouse.git.names")
local notify = require("rouse.ui.notify")
local places = require("rouse.git.place")
local run = require("rouse.git.run")
local task = require("rouse.git.task")
local text = require("rouse.editor.buffers.text")

local M = {}

--- Has a renamed buffer take up its file. That may have changed since the buffer had the stamp `synced`, and unsaved
--- edits must not then be written over it unasked. Neovim refuses that for as long as the buffer is not marked.
---@param buf integer
---@param synced? string
local function take_up_file(buf, synced)
  local stamp = disk.stamp(buf)
  if stamp == synced or stamp == "" then
    disk.mark_in_sync(buf, vim.bo[buf].modified)
  elseif not vim.bo[buf].modified then
    disk.reload_buffer(buf)
  else
    disk.stamps[buf] = synced
    notify.warn_in_full("the file has changed on disk; :edit! loads that, and :write! replaces it")
  end
end

--- Gives a buffer the new name of its file, with its text and undo history as they are.
---@param buf integer
---@param file string
local function rename_buffer(buf, file)
  local old, synced, taken = vim.api.nvim_buf_get_name(buf), disk.stamps[buf], vim.fn.bufadd(file)
  if vim.bo[taken].modified then
    return notify.warn(("%s is in another buffer with unsaved changes, so this one keeps its name"):format(file))
  end
  vim.api.nvim_buf_delete(taken, { force = true })
  vim.api.nvim_buf_set_name(buf, file)
  take_up_file(buf, synced)
  -- Renaming leaves an empty buffer with the old name.
  vim.api.nvim_buf_delete(vim.fn.bufadd(old), { force = true })
  vim.bo[buf].filetype = vim.filetype.match({ buf = buf }) or vim.bo[buf].filetype
end

---@param is_beside boolean The destination starts at the file's directory instead of the top.
---@return fun(call: rouse.GitCall)
function M.moving(is_beside)
  return function(call)
    local here, buf = places.of(), vim.api.nvim_get_current_buf()
    task.need(here.path and not here.revision, "this buffer is not a file in the worktree")
    task.need(call.name.text ~= "", "name the destination")
    local path = here.link or here.path
    local typed, source = call.name.text, places.file({ dir = here.dir, path = path })
    local is_relative = is_beside and (call.name.quoted > 0 or not typed:find("^[%%#]")) and not typed:find("^[/~]")
    local named = is_relative and vim.fs.dirname(source) .. "/" .. typed or places.file(names.parse(call.name))
    local file = vim.fs.normalize(named, { expand_env = false })
    if vim.endswith(typed, "/") or vim.fn.isdirectory(file) == 1 then
      file = file .. "/" .. vim.fs.basename(source)
    end
    file = places.in_real_directory(file)
    local taken = places.loaded({ dir = here.dir, path = file })
    task.need(not (taken and vim.bo[taken].modified), file .. " has unsaved changes")
    vim.fn.mkdir(vim.fs.dirname(file), "p")
    local function on_success(is_awaited)
      if vim.api.nvim_buf_is_loaded(buf) then
        rename_buffer(buf, file)
      end
      call.proceed(is_awaited)
    end
    local words = { "mv", "--", path, places.relative(here.dir, file) }
    if call.bang then
      table.insert(words, 2, "--force")
    end
    run.run(here, words, { output = "failure", keep = call.bang and { file } or nil, on_success = on_success })
  end
end

---@param keeps_buffer boolean
---@return fun(call: rouse.GitCall)
function M.deleting(keeps_buffer)
  return function(call)
    local here, buf, tick = places.of(), vim.api.nvim_get_current_buf(), vim.b.changedtick
    task.need(here.path and (here.revision or ":0") == ":0", "this buffer is not a file in the worktree or the index")
    task.need(call.name.text == "", "this command takes no name")
    local path = here.link or here.path
    task.need(call.bang or not vim.bo.modified, path .. " has unsaved changes (add ! to override)")
    local function on_success(is_awaited)
      if vim.api.nvim_buf_is_loaded(buf) and vim.bo[buf].modified and vim.b[buf].changedtick ~= tick then
        return notify.warn("the buffer changed meanwhile, so it was left alone")
      elseif vim.api.nvim_buf_is_loaded(buf) and keeps_buffer then
        text.fill(buf, "")
        disk.mark_in_sync(buf, false)
      elseif vim.api.nvim_buf_is_loaded(buf) then
        vim.cmd.bdelete({ tostring(buf), bang = true })
      end
      call.proceed(is_awaited)
    end
    local words = { "rm", "--quiet" }
    table.insert(words, here.revision and "--cached" or nil)
    table.insert(words, call.bang and "--force" or nil)
    vim.list_extend(words, { "--", ":(literal)" .. path })
    run.run(here, words, { output = "failure", keep = call.bang and { path } or nil, on_success = on_success })
  end
end

return M
