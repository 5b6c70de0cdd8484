--- A command of git's own. Most run as typed, and a few get a view instead.
local blame = require("rouse.git.blame")
local grep = require("rouse.git.commands.grep")
local labels = require("rouse.git.blame.labels")
local log = require("rouse.git.buffers.log")
local names = require("rouse.git.names")
local objects = require("rouse.git.objects")
local open = require("rouse.git.open")
local places = require("rouse.git.place")
local read = require("rouse.git.commands.read")
local run = require("rouse.git.run")
local status = require("rouse.git.status")
local task = require("rouse.git.task")
local tools = require("rouse.git.commands.tools")
local views = require("rouse.git.views")

local M = {}

---@param words string[]
---@param pattern string
---@return boolean
local function has(words, pattern)
  return vim.iter(words):any(function(word)
    return word:find(pattern) ~= nil
  end)
end

--- The side window takes options for the search, and a revision. With anything else, git's own output is shown.
---@param call rouse.GitCall
---@return string[]? words What to run as typed, if there is no side window.
local function open_blame(call)
  local here = places.of()
  local others = vim.tbl_filter(function(word)
    return not labels.is_search_option(word)
  end, call.words)
  local names_file = vim.iter(others):any(function(word)
    return word == "--" or vim.uv.fs_lstat(places.file({ dir = here.dir, path = word })) ~= nil
  end)
  if names_file then
    return { "blame", unpack(call.words) }
  end
  task.need(here.path, "this buffer is not a file")
  if call.range or others[2] or has(others, "^%-") then
    local words, range = { "blame", unpack(call.words) }, call.range
    if range then
      -- Git counts the lines of the file on disk.
      local lines = vim.api.nvim_buf_get_lines(0, 0, -1, false)
      local saved = places.commit(here) and lines or objects.lines(objects.on_disk(here) or "")
      table.insert(
        words,
        2,
        ("-L%d,%d"):format(objects.follow(lines, saved, range[1]), (objects.follow(lines, saved, range[2])))
      )
    end
    table.insert(words, places.commit(here))
    return vim.list_extend(words, { "--", here.path })
  end
  if others[1] then
    local revision = task.need(names.resolve(names.parse({ text = others[1], quoted = 0 })).revision, "name a revision")
    open.buffer(objects.buffer(objects.in_revision(here, revision)), "edit")
  end
  blame.open(vim.tbl_filter(labels.is_search_option, call.words), call)
end

---@param call rouse.GitCall
function M.run(call)
  local place, words, output = places.of(), call.words, nil
  while words[1] == "-p" or words[1] == "--paginate" or words[1] == "++curwin" do
    output = table.remove(words, 1) == "++curwin" and "window" or output or "buffer"
  end
  local name = words[1]
  call.words = vim.list_slice(words, 2)
  if not name then
    if output == "window" then
      open.buffer(views.buffer({ view = "status", dir = place.dir }), "edit")
    else
      status.open(place, call.modifiers)
    end
    return call.proceed(true)
  elseif output and call.range and call.bang then
    return read.output(words, call)
  elseif name == "log" and output ~= "window" and log.is_plain(call.words) then
    return log.open(place, call.words, call)
  elseif (name == "difftool" or name == "mergetool") and not has(call.words, "^%-%-?[tx]") then
    return tools[name](call)
  elseif name == "grep" and (has(call.words, "^%-O") or has(call.words, "^%-%-open%-files")) then
    call.line = call.line:gsub("^grep%s*", "")
    return grep.listing(call.range ~= nil)(call)
  end
  local typed = name ~= "blame" and words or open_blame(call)
  if typed then
    run.run(place, typed, {
      line = call.line,
      modifiers = call.modifiers,
      output = output or name == "blame" and "buffer" or nil,
      in_background = call.bang,
      on_success = call.proceed,
    })
  end
end

return M
