--- Comments on hunks. Unsent comments survive closing the review, and are saved as a draft when Neovim exits.
local connection = require("rouse.host.connection")
local draft = require("rouse.chat.draft")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local text = require("rouse.editor.buffers.text")

local M = {}

local NAMESPACE = vim.api.nvim_create_namespace("rouse.review")
local MAX_QUOTED_LINES = 40

--- The unsent comments, by agent.
---@type table<string, { text: string, project: string, buf: integer, mark: integer }[]>
local unsent = {}

--- The hunk nearest to a line of the new text, as a diff.
---@param old string[]
---@param new string[]
---@param line integer
---@return string
local function quote(old, new, line)
  local nearest, least = { 0, 0, 0, 0 }, math.huge
  for _, hunk in ipairs(text.hunks(old, new, 0)) do
    local distance = math.max(hunk[3] - line, line - (hunk[3] + hunk[4] - 1), 0)
    if distance < least then
      nearest, least = hunk, distance
    end
  end
  local lines = {}
  for row = nearest[1], nearest[1] + math.min(nearest[2], MAX_QUOTED_LINES) - 1 do
    table.insert(lines, "-" .. old[row])
  end
  local first = math.max(nearest[3], math.min(line - MAX_QUOTED_LINES / 2, nearest[3] + nearest[4] - MAX_QUOTED_LINES))
  for row = first, first + math.min(nearest[4], MAX_QUOTED_LINES) - 1 do
    table.insert(lines, "+" .. new[row])
  end
  return table.concat(lines, "\n")
end

---@param review rouse.Review
function M.add(review)
  local before, buf = vim.api.nvim_win_get_buf(review.left), vim.api.nvim_win_get_buf(review.right)
  local path, line = assert(review.file).path, vim.api.nvim_win_get_cursor(review.right)[1]
  local hunk =
    quote(vim.api.nvim_buf_get_lines(before, 0, -1, false), vim.api.nvim_buf_get_lines(buf, 0, -1, false), line)
  vim.ui.input({ prompt = "Comment: " }, function(comment)
    if not comment or vim.trim(comment) == "" then
      return
    end
    local shown = { virt_text = { { "◆ " .. format.printable(comment), "RouseQuestion" } } }
    local _, mark = pcall(vim.api.nvim_buf_set_extmark, buf, NAMESPACE, line - 1, 0, shown)
    unsent[review.agent] = unsent[review.agent] or {}
    table.insert(unsent[review.agent], {
      text = ("%s:%d\n````diff\n%s\n````\n%s"):format(path, line, hunk, comment),
      project = review.project,
      buf = buf,
      mark = mark,
    })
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
  connection.call("send", { target = agent, message = message }, function(_, problem)
    if problem then
      unsent[agent] = vim.list_extend(comments, unsent[agent] or {})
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
    vim.cmd.redraw()
    vim.ui.select({ "Send", "Not now" }, { prompt = prompt }, function(choice)
      if choice == "Send" then
        M.send(agent, function() end)
      end
    end)
  end
end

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
