--- The commands that move text and files: `:read`, `:write`, `:move` and `:delete`.
local disk = require("rouse.editor.buffers.disk")
local index = require("rouse.git.buffers.index")
local names = require("rouse.git.names")
local notify = require("rouse.ui.notify")
local objects = require("rouse.git.objects")
local places = require("rouse.git.place")
local repo = require("rouse.git.repo")
local run = require("rouse.git.run")
local task = require("rouse.git.task")
local text = require("rouse.editor.buffers.text")
local views = require("rouse.git.views")

local M = {}

local UNSAVED = "%s has unsaved changes (add ! to override)"

--- Puts text below the range, or without one in place of the buffer's text. Either is one undo step.
---@param buf integer
---@param call rouse.GitCall
---@param contents string
local function put(buf, call, contents)
  if call.range then
    local encoding = vim.bo[buf].fileencoding
    local decoded = (encoding ~= "" and encoding ~= "utf-8") and vim.iconv(contents, encoding, "utf-8") or contents
    vim.api.nvim_buf_set_lines(buf, call.range[2], call.range[2], true, objects.lines(decoded))
  else
    text.fill(buf, contents)
  end
end

--- Reads the output of a git command into the buffer.
---@param words string[]
---@param call rouse.GitCall
function M.read_output(words, call)
  task.need(vim.bo.modifiable, "this buffer cannot be changed")
  local buf, tick = vim.api.nvim_get_current_buf(), vim.b.changedtick
  local function on_success(is_awaited, result)
    if not vim.api.nvim_buf_is_loaded(buf) or vim.b[buf].changedtick ~= tick then
      return notify.warn("the buffer changed meanwhile, so it was left alone")
    end
    put(buf, call, table.concat(result.lines, "\n") .. "\n")
    call.proceed(is_awaited)
  end
  run.run(places.of(), words, { output = "failure", on_success = on_success })
end

---@param call rouse.GitCall
function M.read(call)
  task.need(vim.bo.modifiable, "this buffer cannot be changed")
  local buf, here = vim.api.nvim_get_current_buf(), places.of()
  local place = call.name.text == "" and names.counterpart() or names.resolve(names.parse(call.name))
  if not place.revision then
    return put(buf, call, task.need(objects.on_disk(place), "cannot read " .. place.path))
  end
  local is_own_version = not place.path and here.path and not call.range
  local object = is_own_version and objects.in_revision(here, place.revision) or objects.existing(place)
  task.need(object.kind ~= "tree", places.name(place) .. " is a directory")
  if not object.is_utf8 and not call.range and vim.list_contains({ "", "utf-8" }, vim.bo[buf].fileencoding) then
    -- Any bytes survive this encoding.
    vim.bo[buf].fileencoding = "latin1"
  end
  put(buf, call, object.contents)
end

--- Gives a file in the worktree the current buffer's text, and stages it. The host keeps a copy of what it replaces.
---@param target rouse.Place
---@param call rouse.GitCall
local function check_out(target, call)
  local here, view, loaded = places.of(), views.of(), places.loaded(target)
  local is_unsaved = loaded and vim.bo[loaded].modified
  task.need(call.bang or not is_unsaved, UNSAVED:format(target.path))
  local is_new = target.path == here.path or not vim.uv.fs_lstat(places.file(target))
  task.need(call.bang or is_new, target.path .. " exists (add ! to override)")
  local contents = text.contents(vim.api.nvim_get_current_buf())
  if loaded and is_unsaved then
    -- The unsaved text stays in the buffer's undo history.
    text.fill(loaded, contents)
    vim.bo[loaded].modified = false
  end
  if view and here.revision == ":0" and here.path == target.path then
    return index.stage(view --[[@as rouse.IndexView]], { force = call.bang, checkout = true })
  end
  repo.write(target, { op = "write", path = target.path, contents = contents, checkout = true })
end

---@param call rouse.GitCall
function M.write(call)
  local here, view = places.of(), views.of()
  if vim.b.rouse_git and call.name.text == "" then
    -- A message that git waits for is only to be written.
    return vim.cmd.write()
  end
  local target = call.name.text == "" and { dir = here.dir, path = here.path } or names.parse(call.name)
  task.need(target.path and target.path ~= "", "this buffer is not a file")
  task.need(not target.revision or target.revision == ":0", "only the worktree and stage 0 can be written")
  task.need(not (view and here.path and vim.bo.buftype ~= ""), "this buffer is not a file")
  if target.revision and here.revision == ":0" and target.path == here.path then
    vim.cmd.write({ bang = call.bang })
  elseif target.revision then
    repo.write(target, { op = "write", path = target.path, contents = text.contents(vim.api.nvim_get_current_buf()) })
  elseif here.revision or target.path ~= here.path then
    check_out(target, call)
  else
    vim.cmd.write({ bang = call.bang })
    task.need(not vim.bo.modified, "the buffer was not written")
    repo.write(here, { op = "write", path = here.path, force = call.bang })
  end
end

---@param call rouse.GitCall
function M.write_and_quit(call)
  M.write(call)
  vim.cmd.quit({ bang = call.bang })
end

--- Gives a buffer the new name of its file, with its text and undo history as they are.
---@param buf integer
---@param file string
local function rename_buffer(buf, file)
  local old, taken = vim.api.nvim_buf_get_name(buf), vim.fn.bufadd(file)
  if vim.bo[taken].modified then
    return notify.warn(("%s is in another buffer with unsaved changes, so this one keeps its name"):format(file))
  end
  vim.api.nvim_buf_delete(taken, { force = true })
  vim.api.nvim_buf_set_name(buf, file)
  disk.mark_in_sync(buf, vim.bo[buf].modified)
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
    local typed, source = call.name.text, places.file(here)
    local is_relative = is_beside and (call.name.quoted > 0 or not typed:find("^[%%#]")) and not typed:find("^[/~]")
    local named = is_relative and vim.fs.dirname(source) .. "/" .. typed or places.file(names.parse(call.name))
    local file = vim.fs.normalize(named, { expand_env = false })
    if vim.endswith(typed, "/") or vim.fn.isdirectory(file) == 1 then
      file = file .. "/" .. vim.fs.basename(source)
    end
    local taken = places.loaded({ dir = here.dir, path = file })
    task.need(not (taken and vim.bo[taken].modified), file .. " has unsaved changes")
    vim.fn.mkdir(vim.fs.dirname(file), "p")
    local function on_success(is_awaited)
      if vim.api.nvim_buf_is_loaded(buf) then
        rename_buffer(buf, file)
      end
      call.proceed(is_awaited)
    end
    local words = { "mv", "--", here.path, places.relative(here.dir, file) }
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
    task.need(call.bang or not vim.bo.modified, UNSAVED:format(here.path))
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
    vim.list_extend(words, { "--", ":(literal)" .. here.path })
    run.run(here, words, { output = "failure", keep = call.bang and { here.path } or nil, on_success = on_success })
  end
end

return M
