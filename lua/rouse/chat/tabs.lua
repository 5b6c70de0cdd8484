--- Which chats each tab page has, and which of them its commands act on.
local windows = require("rouse.ui.windows")

local M = {}

--- By tab page, the chat that was used last first.
---@type table<integer, rouse.Chat[]>
local chats = {}

---@return rouse.Chat[]
function M.all()
  return chats[vim.api.nvim_get_current_tabpage()] or {}
end

--- The chats of every tab page that show an agent.
---@param agent string
---@return rouse.Chat[]
function M.showing(agent)
  local showing = {}
  for _, own in pairs(chats) do
    for _, chat in ipairs(own) do
      showing[#showing + 1] = chat.agent == agent and chat or nil
    end
  end
  return showing
end

---@param chat rouse.Chat
---@return integer? win
local function window_of(chat)
  local win = vim.fn.bufwinid(chat.transcript.document.buf)
  return win ~= -1 and win or nil
end

---@return rouse.Chat[]
function M.visible()
  return vim.tbl_filter(window_of, M.all())
end

---@return rouse.Chat?
function M.hidden()
  return vim.iter(M.all()):find(function(chat)
    return not window_of(chat)
  end)
end

--- The chat that was used last, among the visible ones if there are any.
---@return rouse.Chat?
function M.current()
  return M.visible()[1] or M.all()[1]
end

--- Makes a chat the first of the current tab page.
---@param chat rouse.Chat
---@return rouse.Chat
function M.use(chat)
  local others = vim.tbl_filter(function(other)
    return other ~= chat
  end, M.all())
  chats[vim.api.nvim_get_current_tabpage()] = { chat, unpack(others) }
  return chat
end

--- Gives the chats that stand side by side equal widths, and leaves the files as much.
function M.share_width()
  local beside = vim.tbl_filter(function(win)
    return vim.api.nvim_win_get_width(win) < vim.o.columns
  end, vim.tbl_map(window_of, M.visible()))
  table.sort(beside, function(a, b)
    return vim.api.nvim_win_get_position(a)[2] > vim.api.nvim_win_get_position(b)[2]
  end)
  local width = math.floor(vim.o.columns / (#beside + (windows.file_windows()[1] and 1 or 0)))
  for _, win in ipairs(beside[2] and beside or {}) do
    vim.api.nvim_win_set_width(win, width)
  end
end

local group = vim.api.nvim_create_augroup("rouse.tabs", {})

vim.api.nvim_create_autocmd("WinEnter", {
  group = group,
  callback = function(event)
    for _, chat in ipairs(M.all()) do
      if event.buf == chat.prompt or event.buf == chat.transcript.document.buf then
        M.use(chat)
      end
    end
  end,
})

vim.api.nvim_create_autocmd("VimResized", { group = group, callback = M.share_width })

vim.api.nvim_create_autocmd("TabClosed", {
  group = group,
  callback = vim.schedule_wrap(function()
    for tab, own in pairs(chats) do
      if not vim.api.nvim_tabpage_is_valid(tab) then
        chats[tab] = nil
        for _, chat in ipairs(own) do
          chat:discard()
        end
      end
    end
  end),
})

return M
