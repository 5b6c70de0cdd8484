--- `:write`: stages the buffer's text. The rest of the chain runs once git has it.
local attention = require("rouse.ui.attention")
local disk = require("rouse.editor.buffers.disk")
local index = require("rouse.git.buffers.index")
local names = require("rouse.git.names")
local notify = require("rouse.ui.notify")
local places = require("rouse.git.place")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")
local text = require("rouse.editor.buffers.text")
local views = require("rouse.git.views")

local M = {}

---@param place rouse.Place
---@param op table
---@param on_success fun()
local function send(place, op, on_success)
  repo.write(place, op, function(_, problem)
    if problem then
      notify.error("not staged: " .. problem)
    else
      on_success()
    end
  end)
end

--- Stages the current buffer's text under a path.
---@param target rouse.Place
---@param options { force: boolean, checkout?: boolean, on_success: fun() }
local function stage_text(target, options)
  local here, view = places.of(), views.of()
  if view and here.revision == ":0" and here.path == target.path then
    return index.stage(view --[[@as rouse.IndexView]], options)
  end
  send(target, {
    op = "write",
    path = target.path,
    contents = text.contents(vim.api.nvim_get_current_buf()),
    is_link = view and view.is_link,
    force = options.force,
    checkout = options.checkout,
  }, options.on_success)
end

--- Gives a file in the worktree the current buffer's text, and stages it. The host keeps a copy of what it replaces.
---@param target rouse.Place
---@param force boolean
---@param proceed fun()
local function check_out(target, force, proceed)
  local loaded = places.loaded(target)
  local unsaved_tick = loaded and vim.bo[loaded].modified and vim.b[loaded].changedtick
  task.need(force or not unsaved_tick, target.path .. " has unsaved changes (add ! to override)")
  local is_new = target.path == places.of().path or not vim.uv.fs_lstat(places.file(target))
  task.need(force or is_new, target.path .. " exists (add ! to override)")
  local function on_success()
    if loaded and vim.api.nvim_buf_is_loaded(loaded) and vim.b[loaded].changedtick == unsaved_tick then
      -- The unsaved text stays in the buffer's undo history.
      disk.reload_buffer(loaded)
    end
    proceed()
  end
  stage_text(target, { force = force, checkout = true, on_success = on_success })
end

--- Writes the buffer to its own file and stages that, along with the link that it was opened through.
---@param here rouse.Place
---@param force boolean
---@param proceed fun()
local function write_and_add(here, force, proceed)
  vim.cmd.write({ bang = force })
  task.need(not vim.bo.modified, "the buffer was not written")
  local paths = { places.inner_link(here) }
  if not paths[1] or places.top(places.file(here)) == here.dir then
    table.insert(paths, here.path)
  end
  send(here, { op = "add", paths = paths, force = force }, proceed)
end

---@param call rouse.GitCall
function M.write(call)
  local here, is_awaited = places.of(), attention.mark()
  if call.name.text == "" and (vim.b.rouse_git or vim.startswith(here.path or "", ".git/")) then
    -- One of git's own files, such as a message that it waits for, is only to be written.
    vim.cmd.write()
    return call.proceed(true)
  end
  local target = call.name.text == "" and { dir = here.dir, path = here.path } or names.parse(call.name)
  task.need(target.path and target.path ~= "", "this buffer is not a file")
  task.need(not target.revision or target.revision == ":0", "only the worktree and stage 0 can be written")
  task.need(not (views.of() and here.path and vim.bo.buftype ~= ""), "this buffer is not a file")
  -- The chain goes on a turn later, when the buffers have been reloaded.
  local proceed = vim.schedule_wrap(function()
    call.proceed(is_awaited())
  end)
  if target.revision then
    stage_text(target, { force = call.bang, on_success = proceed })
  elseif not here.revision and (target.path == here.path or target.path == here.link) then
    write_and_add(here, call.bang, proceed)
  else
    check_out(target, call.bang, proceed)
  end
end

return M
