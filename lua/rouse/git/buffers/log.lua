--- `:AgentGit log`: a list of commits that loads more as the user scrolls.
local attention = require("rouse.ui.attention")
local format = require("rouse.ui.format")
local git_keys = require("rouse.git.keys")
local motions = require("rouse.git.keys.motions")
local notify = require("rouse.ui.notify")
local repo = require("rouse.git.repo")
local split = require("rouse.ui.split")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

local FIRST_LIMIT = 300
--- A longer list is read from its start again, so it grows by a factor to keep the total work linear.
local GROWTH = 8
local AUTHOR_WIDTH = 18

--- These options change the format or length of `git log`, so its output is shown as printed.
local CUSTOM_OPTIONS = {
  "^%-[pnuL%d]",
  "^%-%-patch",
  "^%-%-%a*stat",
  "^%-%-name",
  "^%-%-graph",
  "^%-%-format",
  "^%-%-pretty",
  "^%-%-oneline",
  "^%-%-max%-count",
  "^%-%-output",
  "^%-%-reverse",
  "^%-%-raw",
  "^%-%-show%-signature",
  "^%-%-skip",
}

--- See `Logged` in `src/rpc/git.rs`.
---@alias rouse.Logged { hash: string, short: string, date: string, author: string, subject: string, refs: string, path?: string, line?: integer }
---@alias rouse.LogList { commits: rouse.Logged[], labels: string[], limit: integer }

--- Whether a log with these arguments can be a list of commits.
---@param words string[]
---@return boolean
function M.is_plain(words)
  return not vim.iter(words):any(function(word)
    return vim.iter(CUSTOM_OPTIONS):any(function(pattern)
      return word:find(pattern) ~= nil
    end)
  end)
end

---@param address rouse.Address
---@param limit integer
---@return rouse.LogList
local function read(address, limit)
  local words = vim.list_slice(address.words)
  if vim.list_contains(words, "--follow") then
    table.insert(words, 1, "--name-status")
  end
  local commits, labels = {}, {}
  task.each(repo.ask(address, { op = "log", words = words, limit = limit }), function(commit)
    local author, refs = format.pad(commit.author, AUTHOR_WIDTH), commit.refs ~= "" and " (" .. commit.refs .. ")" or ""
    table.insert(commits, commit)
    table.insert(labels, ("%s %s %s %s%s"):format(commit.short, commit.date, author, commit.subject, refs))
  end)
  return { commits = commits, labels = labels, limit = limit }
end

---@param view rouse.GitView
---@param address rouse.Address
---@param first? rouse.LogList
---@return string filetype
function M.load(view, address, first)
  local list, limit = { commits = {}, limit = 0 }, FIRST_LIMIT
  function view.show(shown)
    list, limit = shown, shown.limit
    views.set_lines(view.buf, 0, shown.labels)
  end
  function view.refresh()
    task.spawn(function()
      local longer = read(address, limit)
      if views.is_open(view) and longer.limit == limit then
        view.show(longer)
      end
    end)
  end
  function view.subject()
    local commit = list.commits[vim.fn.line(".")]
    local focus = commit and commit.path and { dir = address.dir, path = commit.path }
    return commit and { dir = address.dir, revision = commit.hash, commit = commit.hash, focus = focus }
  end
  vim.api.nvim_create_autocmd({ "CursorMoved", "WinScrolled" }, {
    group = views.group(view.buf),
    buffer = view.buf,
    callback = function()
      if #list.commits == limit and vim.fn.line("w$", vim.fn.bufwinid(view.buf)) > limit - FIRST_LIMIT / 3 then
        limit = limit * GROWTH
        view.refresh()
      end
    end,
  })
  view.follows_commands = true
  if first then
    view.show(first)
  else
    view.refresh()
  end
  views.set_list_options({ wrap = false, cursorline = true })
  git_keys.bind(view, git_keys.openers("git_open_commit"), { git_keys.CLOSE }, motions.ITEMS, git_keys.SHARED)
  return "rouse-git"
end

---@param place rouse.Place
---@param words string[] The arguments of `log`.
---@param call rouse.GitCall
function M.open(place, words, call)
  local address, is_awaited = { view = "log", dir = place.dir, words = words }, attention.mark()
  task.spawn(function()
    local list = read(address, FIRST_LIMIT)
    if #list.commits == 0 then
      return notify.info("no commits match")
    end
    -- Opening a window takes milliseconds of Neovim's own, so it does not share a turn with unpacking the commits.
    task.pause()
    local focus = is_awaited()
    split.open(views.buffer(address, list), { side = "above", enter = focus and not call.bang }, call.modifiers)
    call.proceed(focus)
  end)
end

return M
