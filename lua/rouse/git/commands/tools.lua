--- `difftool` and `mergetool`: hunks and conflicts as a list, or with `-y` each file compared in a tab page.
local attention = require("rouse.ui.attention")
local compare = require("rouse.git.compare")
local notify = require("rouse.ui.notify")
local objects = require("rouse.git.objects")
local patch = require("rouse.git.patch")
local places = require("rouse.git.place")
local quickfix = require("rouse.git.commands.quickfix")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")

local M = {}

local DIFF = { "diff", "--patch", "--no-ext-diff", "--no-textconv", "--submodule=short" }
--- Each tab page loads two buffers and compares them.
local MOST_TABS = 100

--- A changed file. `old` is absent for a conflict.
---@alias rouse.ToolFile { old?: rouse.Place, new: rouse.Place, entries: rouse.Entry[] }

--- Takes options out of a list of words, and says whether there were any.
---@param words string[]
---@param options string[]
---@return boolean
local function take(words, options)
  local count = #words
  for position = count, 1, -1 do
    if vim.list_contains(options, words[position]) then
      table.remove(words, position)
    end
  end
  return #words < count
end

--- Awaits the revisions that `git diff` compares with these arguments. The worktree has none.
---@param place rouse.Place
---@param words string[]
---@return string old, string? new
local function sides(place, words)
  local named, tips, base = { "rev-parse", "--revs-only" }, {}, nil
  for _, word in ipairs(words) do
    if word == "--" then
      break
    end
    table.insert(named, not word:find("^%-") and word or nil)
  end
  for mark, hash in repo.read(place, named):gmatch("(%^?)(%x+)\n") do
    base = mark == "^" and hash or base
    table.insert(tips, mark == "" and hash or nil)
  end
  if base then
    return base, tips[1]
  elseif vim.list_contains(words, "--cached") or vim.list_contains(words, "--staged") then
    return tips[1] or "HEAD", ":0"
  end
  return tips[1] or ":0", tips[2]
end

--- The entry for a hunk, at its first changed line.
---@param lines string[]
---@param first integer
---@param file rouse.ToolFile
---@param is_deleted boolean
---@return rouse.Entry?
local function hunk_entry(lines, first, file, is_deleted)
  local function line_at(number)
    return lines[number]
  end
  for number, marks, old, new in patch.hunk(line_at, first) do
    if marks:find("[-+]") then
      return vim.tbl_extend(
        "error",
        is_deleted and file.old or file.new,
        { line = is_deleted and old or new, text = lines[number] }
      )
    end
  end
end

---@param place rouse.Place
---@param words string[]
---@return rouse.ToolFile[]
local function changes(place, words)
  local old, new = sides(place, words)
  local lines, files, pace, is_deleted = {}, {}, task.pace(), false
  for line in repo.read(place, vim.list_extend(vim.list_slice(DIFF), words)):gmatch("([^\n]*)\n") do
    lines[#lines + 1] = line:gsub("%z", " ")
    pace()
  end
  for number, line in ipairs(lines) do
    if line:find("^diff %-%-") then
      local header = patch.header(function(at)
        return lines[at]
      end, number)
      is_deleted = not header.new
      files[#files + 1] = {
        old = line:find("^diff %-%-git") and { dir = place.dir, revision = old, path = header.old or header.new }
          or nil,
        new = { dir = place.dir, revision = new, path = header.new or header.old },
        entries = {},
      }
    elseif line:find("^@@") then
      table.insert(files[#files].entries, hunk_entry(lines, number, files[#files], is_deleted))
    end
    pace()
  end
  return files
end

---@param place rouse.Place
---@param words string[]
---@return rouse.ToolFile[]
local function conflicts(place, words)
  local files, pace = {}, task.pace()
  for path in repo.read(place, vim.list_extend({ "diff", "--name-only", "--diff-filter=U", "-z" }, words)):gmatch("%Z+") do
    local file = { new = { dir = place.dir, path = path }, entries = {} }
    for number, line in ipairs(objects.file_lines(file.new)) do
      table.insert(
        file.entries,
        line:find("^<<<<<<<") and { dir = place.dir, path = path, line = number, text = line } or nil
      )
    end
    files[#files + 1] = file
    pace()
  end
  return files
end

--- Reads every version first, so that the tab pages open together and cannot take the keys of a user who has moved on.
---@param files rouse.ToolFile[]
---@param is_awaited fun(): boolean
---@param call rouse.GitCall
local function open_tabs(files, is_awaited, call)
  task.need(#files <= MOST_TABS, ("%d files are too many for tab pages; leave out -y"):format(#files))
  local openers = {}
  for _, file in ipairs(files) do
    task.try(function()
      table.insert(openers, compare.pair(file.old, file.new))
    end)
  end
  if not openers[1] then
    return notify.info("there is nothing to compare")
  end
  local was_awaited = is_awaited()
  attention.when(is_awaited, function()
    local origin, first = vim.api.nvim_get_current_win(), vim.fn.tabpagenr() + 1
    for _, open in ipairs(openers) do
      open("tab", true)
    end
    vim.api.nvim_set_current_win(was_awaited and vim.fn.win_getid(vim.fn.tabpagewinnr(first), first) or origin)
    call.proceed(was_awaited)
  end)
end

---@param find fun(place: rouse.Place, words: string[]): rouse.ToolFile[]
---@return fun(call: rouse.GitCall)
local function tool(find)
  return function(call)
    local place, words = places.of(), call.words
    local is_by_file = take(words, { "--name-only", "--name-status", "--stat", "--numstat" })
    if take(words, { "-y", "--no-prompt" }) then
      local is_awaited = attention.mark()
      return task.spawn(function()
        open_tabs(find(place, words), is_awaited, call)
      end)
    end
    quickfix.fill(call, { title = "git " .. call.line, opens = true }, function()
      local entries = {}
      for _, file in ipairs(find(place, words)) do
        local whole = vim.tbl_extend("force", file.entries[1] or file.new, { text = "" })
        vim.list_extend(entries, (is_by_file or not file.entries[1]) and { whole } or file.entries)
      end
      return entries
    end)
  end
end

M.difftool, M.mergetool = tool(changes), tool(conflicts)

return M
