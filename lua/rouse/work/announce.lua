--- Notifies the user when an agent asks a question, grows costly or ends: in Neovim if the agent is not on screen, and
--- through the terminal if Neovim has no focus. Tells the host of the endings that are on screen. Requiring this module
--- starts both.
local connection = require("rouse.host.connection")
local desktop = require("rouse.ui.desktop")
local notify = require("rouse.ui.notify")
local questions = require("rouse.work.questions")
local store = require("rouse.host.store")

local M = {}

--- A question is announced after this delay, by which time an unattended `rouse run` has refused its own questions.
local QUESTION_DELAY_MS = 150

--- The agents that a chat or the board in this Neovim has shown. Only their endings are announced.
---@type table<string, true>
M.opened_here = {}

--- Whether the current tab page shows the agent or its parent. Views set `b:rouse_agent` to the id that they show.
---@param row rouse.Row
---@return boolean
local function is_visible(row)
  return vim.iter(vim.api.nvim_tabpage_list_wins(0)):any(function(win)
    local shown = vim.b[vim.api.nvim_win_get_buf(win)].rouse_agent
    return shown ~= nil and (shown == row.id or shown == row.owner)
  end)
end

---@param row? rouse.Row
---@param id integer
---@return boolean
local function asks(row, id)
  return vim.iter(row and row.questions or {}):any(function(question)
    return question.id == id
  end)
end

---@param change rouse.Change
local function announce(change)
  local row, before = change.row, change.before
  for _, question in ipairs(row.questions or {}) do
    if not asks(before, question.id) then
      vim.defer_fn(function()
        if not asks(store.rows[row.id], question.id) then
          return
        end
        local text = ("%s %s"):format(row.name, questions.phrase(question))
        desktop.notify(text)
        if not is_visible(row) then
          notify.warn(":AgentAnswer: " .. text)
        end
      end, QUESTION_DELAY_MS)
    end
  end

  if before and (row.dollars_passed or 0) > (before.dollars_passed or 0) and not is_visible(row) then
    notify.warn(("$%d spent on one message: %s"):format(row.dollars_passed, row.title))
  end

  if row.kind == "agent" and not row.owner and row.ended and before and not before.ended then
    local text = ("%s %s: %s"):format(row.name, row.state, row.error or row.title)
    if M.opened_here[row.id] then
      desktop.notify(text)
    end
    if M.opened_here[row.id] and not is_visible(row) then
      local tell = row.error and notify.warn or notify.info
      tell(text)
    end
    local data = { id = row.id, name = row.name, state = row.state }
    vim.api.nvim_exec_autocmds("User", { pattern = "RouseDone", data = data, modeline = false })
  end
end

local function mark_visible_as_read()
  for _, buf in ipairs(desktop.has_focus() and vim.fn.tabpagebuflist() or {}) do
    local row = store.rows[vim.b[buf].rouse_agent]
    if row and row.standing == "unread" then
      connection.tell("mark_read", { agent = row.id })
    end
  end
end

store.observe(function(changes)
  for _, change in ipairs(changes) do
    announce(change)
  end
  mark_visible_as_read()
end)
vim.api.nvim_create_autocmd({ "BufWinEnter", "TabEnter", "FocusGained" }, {
  group = vim.api.nvim_create_augroup("rouse.announce", {}),
  callback = vim.schedule_wrap(mark_visible_as_read),
})

return M
