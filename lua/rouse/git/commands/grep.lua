--- `:grep` and `:lgrep`: the matches of `git grep`, as a list.
local places = require("rouse.git.place")
local quickfix = require("rouse.git.commands.quickfix")
local repo = require("rouse.git.repo")
local task = require("rouse.git.task")

local M = {}

--- These come after the user's settings, and fix the form of each line.
local FORM = { "grep", "-z", "--line-number", "--column", "--full-name", "--no-heading", "--no-break", "-H", "-I" }

--- Returns a function from a name as `git grep` prints it, which may begin with a revision, to its place.
---@param dir string
---@param words string[]
---@return fun(name: string): rouse.Place
local function locator(dir, words)
  local revisions = {}
  return function(name)
    for _, word in ipairs(words) do
      if vim.startswith(name, word .. ":") and not vim.uv.fs_lstat(dir .. "/" .. name) then
        revisions[word] = revisions[word] or repo.line({ dir = dir }, { "rev-parse", "--verify", word .. "^{}" })
        return { dir = dir, revision = revisions[word], path = name:sub(#word + 2) }
      end
    end
    return { dir = dir, revision = vim.list_contains(words, "--cached") and ":0" or nil, path = name }
  end
end

---@param place rouse.Place
---@param words string[]
---@return rouse.Entry[]
local function matches(place, words)
  local output = repo.read(place, vim.list_extend(vim.list_slice(FORM), words))
  local locate, pace, entries = locator(place.dir, words), task.pace(), {}
  -- A line of context has no column, and a group of them follows `--`.
  for name, line, rest in output:gmatch("(%Z+)%z(%d+)%z([^\n]*)\n") do
    local entry = locate((name:gsub("^%-%-\n", ""))) --[[@as rouse.Entry]]
    local column, text = rest:match("^(%d+)%z(.*)")
    entry.line, entry.column, entry.text = tonumber(line), tonumber(column), ((text or rest):gsub("%z", " "))
    entries[#entries + 1] = entry
    pace()
  end
  -- With `-l` there are only names, and with `-c` each is followed by a count.
  for name in (entries[1] and "" or output):gmatch("(%Z+)%z") do
    entries[#entries + 1] = vim.tbl_extend("error", locate((name:gsub("^%d+\n", ""))), { text = "" })
    pace()
  end
  return entries
end

---@param is_local boolean
---@return fun(call: rouse.GitCall)
function M.listing(is_local)
  return function(call)
    local place, words, opens, is_option = places.of(), {}, false, true
    for position, word in ipairs(call.words) do
      is_option = is_option and word ~= "--"
      local is_ours = is_option and call.words[position - 1] ~= "-e"
      if is_ours and (word == "-q" or word == "--quiet") then
        opens = true
      elseif not (is_ours and (word:find("^%-O") or word:find("^%-%-open%-files"))) then
        table.insert(words, word)
      end
    end
    local event = is_local and "lgrep" or "grep"
    quickfix.fill(
      call,
      { title = "git grep " .. call.line, is_local = is_local, opens = opens, event = event },
      function()
        return matches(place, words)
      end
    )
  end
end

return M
