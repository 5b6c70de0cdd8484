--- `:read`: puts an object, or the output of a git command, in the buffer.
local names = require("rouse.git.names")
local notify = require("rouse.ui.notify")
local objects = require("rouse.git.objects")
local places = require("rouse.git.place")
local run = require("rouse.git.run")
local task = require("rouse.git.task")
local text = require("rouse.editor.buffers.text")

local M = {}

--- Puts text below the range, or without one in place of the buffer's text. Either is one undo step.
---@param buf integer
---@param call rouse.GitCall
---@param contents string
local function put(buf, call, contents)
  if not call.range then
    text.fill(buf, contents)
  elseif contents ~= "" then
    local encoding = vim.bo[buf].fileencoding
    local decoded = (encoding ~= "" and encoding ~= "utf-8") and vim.iconv(contents, encoding, "utf-8") or contents
    local lines = objects.lines((decoded:gsub("^\239\187\191", "")))
    vim.api.nvim_buf_set_lines(buf, call.range[2], call.range[2], true, lines)
  end
end

---@param words string[]
---@param call rouse.GitCall
function M.output(words, call)
  task.need(vim.bo.modifiable, "this buffer cannot be changed")
  local buf, tick = vim.api.nvim_get_current_buf(), vim.b.changedtick
  local function on_success(is_awaited, result)
    if not vim.api.nvim_buf_is_loaded(buf) or vim.b[buf].changedtick ~= tick then
      return notify.warn("the buffer changed meanwhile, so it was left alone")
    end
    put(buf, call, result.stdout)
    call.proceed(is_awaited)
  end
  run.run(places.of(), words, { output = "failure", captures = true, on_success = on_success })
end

---@param call rouse.GitCall
function M.object(call)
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

return M
