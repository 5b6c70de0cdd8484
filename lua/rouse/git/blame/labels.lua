--- The labels of a blame: a commit, an author and a date for each line.
local annotations = require("rouse.git.blame.annotations")
local format = require("rouse.ui.format")
local places = require("rouse.git.place")
local task = require("rouse.git.task")
local text = require("rouse.editor.buffers.text")
local url = require("rouse.git.url")

local M = {}

local HASH_WIDTH, WIDEST_AUTHOR, DATE_WIDTH = 8, 18, 10
local UNCOMMITTED = "Not committed"
--- The options that change where lines are found to come from, but not what is printed.
local SEARCH_OPTIONS =
  { "^%-w$", "^%-[MC]+%d*$", "^%-%-first%-parent$", "^%-%-ignore%-revs?[-%a]*=", "^%-%-since=", "^%-%-root$" }

---@class rouse.Blame: rouse.Annotations
---@field labels string[]
---@field author_width integer

---@param word string
---@return boolean
function M.is_search_option(word)
  return vim.iter(SEARCH_OPTIONS):any(function(pattern)
    return word:find(pattern) ~= nil
  end)
end

---@param origin? rouse.Origin
---@param width integer
---@return string
function M.text(origin, width)
  if not (origin and origin.hash) then
    return ("0"):rep(HASH_WIDTH) .. " " .. UNCOMMITTED
  end
  return ("%s %s %s"):format(origin.hash:sub(1, HASH_WIDTH), format.pad(origin.author, width), origin.date)
end

--- The buffer that is blamed, if it is loaded.
---@param address rouse.Address
---@return integer?
function M.source_of(address)
  if not address.revision then
    return places.loaded(address)
  end
  local name = url.format({ dir = address.dir, revision = address.revision, path = address.path })
  return vim.fn.bufloaded(name) == 1 and vim.fn.bufadd(name) or nil
end

--- Awaits the blame of a file as the user sees it, in a task.
---@param address rouse.Address
---@return rouse.Blame
function M.read(address)
  local words, source = vim.tbl_filter(M.is_search_option, address.words), M.source_of(address)
  local commit = places.commit(address)
  task.need(not (commit and commit:find("%X")), "this is not the name of a git buffer")
  table.insert(words, commit)
  local contents = not commit and source and text.contents(source) or nil
  local blame = annotations.read(address, words, contents) --[[@as rouse.Blame]]
  local width, labels, pace = #UNCOMMITTED - DATE_WIDTH, {}, task.pace()
  for _, origin in ipairs(blame.commits) do
    width = math.max(width, origin.hash and math.min(vim.api.nvim_strwidth(origin.author), WIDEST_AUTHOR) or 0)
  end
  for _, origin in ipairs(blame.commits) do
    labels[origin] = M.text(origin, width)
    pace()
  end
  blame.author_width, blame.labels = width, {}
  for number, origin in ipairs(blame.origins) do
    blame.labels[number] = labels[origin]
  end
  return blame
end

--- The width of a window that shows the labels up to the end of a column.
---@param blame rouse.Blame
---@param column "commit"|"author"|"date"
---@return integer
function M.width(blame, column)
  local author = HASH_WIDTH + 1 + blame.author_width
  return ({ commit = HASH_WIDTH, author = author, date = author + 1 + DATE_WIDTH })[column] + 1
end

return M
