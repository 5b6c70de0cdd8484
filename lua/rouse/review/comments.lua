--- Comments on hunks. Unsent comments survive closing the review, and are saved as a draft when Neovim exits.
local connection = require("rouse.host.connection")
local draft = require("rouse.chat.draft")
local format = require("rouse.ui.format")
local hunks = require("rouse.review.hunk")
local keys = require("rouse.ui.keys")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")

local M = {}

local NAMESPACE = vim.api.nvim_create_namespace("rouse.review")
local MAX_QUOTED_LINES = 40

--- The unsent comments, by agent.
---@type table<string, { text: string, project: string, buf: integer, mark: integer }[]>
local unsent = {}

--- One side of a hunk, as lines of a diff. Of a long side, only the lines around `focus` are quoted.
---@param sign string
---@param lines string[]
---@param focus integer
---@return string[]
local function quote(sign, lines, focus)
  local first = math.max(1, math.min(focus - MAX_QUOTED_LINES / 2, #lines - MAX_QUOTED_LINES + 1))
  return vim.tbl_map(function(line)
    return sign .. line
  end, vim.list_slice(lines, first, first + MAX_QUOTED_LINES - 1))
end

--- The index in `part` of line `cursor` of `whole`, where `part` is a run of lines of `whole` around that line.
---@param part string[]
---@param whole string[]
---@param cursor integer
---@return integer
local function place_in(part, whole, cursor)
  for index = 1, math.min(#part, cursor) do
    local first = cursor - index + 1
    if whole[first] == part[1] and vim.deep_equal(vim.list_slice(whole, first, first + #part - 1), part) then
      return index
    end
  end
  return #part
end

--- Says what a revert at the cursor would change, or returns nil if the cursor is not on a hunk.
---@param review rouse.Review
---@return string? subject
---@return integer buf The buffer that shows the comment.
---@return integer line
local function subject_at_cursor(review)
  local win, file, cursor = vim.api.nvim_get_current_win(), assert(review.file), vim.fn.line(".")
  if win == review.list or not file.is_text then
    return (win == review.list and review.files[cursor] or file).path, vim.api.nvim_win_get_buf(win), cursor
  end
  local buf, is_left = vim.api.nvim_win_get_buf(review.right), win == review.left
  local old = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(review.left), 0, -1, false)
  local new = vim.api.nvim_buf_get_lines(buf, 0, -1, false)
  ---@type rouse.Hunk?
  local hunk = { old = file.status == "A" and {} or old, new = file.status == "D" and {} or new, first = 1 }
  if file.status == "M" then
    hunk = hunks.at(old, new, is_left and "old" or "new", cursor)
  end
  if not hunk then
    return nil, buf, cursor
  end
  local line = vim.api.nvim_win_get_cursor(review.right)[1]
  line = math.min(math.max(math.min(line, hunk.first + #hunk.new - 1), hunk.first), #new)
  local focus = line - hunk.first + 1
  local old_focus = is_left and place_in(hunk.old, old, cursor) or focus
  local diff = vim.list_extend(quote("-", hunk.old, old_focus), quote("+", hunk.new, focus))
  return ("%s:%d\n````diff\n%s\n````"):format(file.path, line, table.concat(diff, "\n")), buf, line
end

---@param review rouse.Review
function M.add(review)
  local subject, buf, line = subject_at_cursor(review)
  if not subject then
    return notify.info("the cursor is not on a hunk; ]c goes to the next")
  end
  vim.ui.input({ prompt = "Comment: " }, function(comment)
    if not comment or vim.trim(comment) == "" then
      return
    end
    local shown = { virt_text = { { "◆ " .. format.printable(comment), "RouseQuestion" } } }
    local _, mark = pcall(vim.api.nvim_buf_set_extmark, buf, NAMESPACE, line - 1, 0, shown)
    unsent[review.agent] = unsent[review.agent] or {}
    table.insert(
      unsent[review.agent],
      { text = subject .. "\n" .. comment, project = review.project, buf = buf, mark = mark }
    )
    notify.info(("%s; %s sends"):format(format.count(#unsent[review.agent], "comment"), keys.name("review_send")))
  end)
end

---@param agent string
---@param on_sent fun()
function M.send(agent, on_sent)
  local comments = unsent[agent]
  if not comments then
    return notify.info(("there is no comment to send; %s makes one"):format(keys.name("review_comment")))
  end
  unsent[agent] = nil
  local verbatim = vim.iter(comments):map(function(comment)
    return comment.text
  end)
  local message = { text = "I have reviewed your changes:", verbatim = verbatim:join("\n\n") }
  local function give_back()
    unsent[agent] = vim.list_extend(comments, unsent[agent] or {})
  end
  local release = connection.hold(give_back)
  connection.call("send", { target = agent, message = message }, function(_, problem)
    release()
    if problem then
      give_back()
      return notify.error(problem)
    end
    for _, comment in ipairs(comments) do
      pcall(vim.api.nvim_buf_del_extmark, comment.buf, NAMESPACE, comment.mark)
    end
    on_sent()
  end)
end

--- Offers to send an agent's unsent comments. Used when nothing is left to review, so no review has a key to send
--- them.
---@param agent string
function M.offer(agent)
  if unsent[agent] then
    local prompt = ("Send %s to the agent?"):format(format.count(#unsent[agent], "comment"))
    menu.select({ "Send", "Not now" }, { prompt = prompt }, function(choice)
      if choice == "Send" then
        M.send(agent, function() end)
      end
    end)
  end
end

-- This runs after the connection's own handler, which gives back the comments that were on their way.
vim.api.nvim_create_autocmd("VimLeavePre", {
  group = vim.api.nvim_create_augroup("rouse.review.comments", {}),
  callback = function()
    for _, comments in pairs(unsent) do
      for _, comment in ipairs(comments) do
        draft.save(comment.project, comment.text)
      end
    end
  end,
})

return M
