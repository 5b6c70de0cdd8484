--- `:AgentTree`: a popup with the conversation's branches, from which the user can go back or fork.
local connection = require("rouse.host.connection")
local float = require("rouse.ui.float")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")

local M = {}

--- Restores an agent's files to a point of its conversation, and calls back on success.
---@alias rouse.Restore fun(agent: string, point: integer, on_restored?: fun())

local MAX_WIDTH = 110
local NAMESPACE = vim.api.nvim_create_namespace("rouse.tree")
local STYLES = {
  message = { "❯ ", "RouseUser" },
  answer = { "  ", "Normal" },
  calls = { "  · ", "RouseTool" },
  notice = { "  ◆ ", "RouseNotice" },
}

---@param point rouse.Point
---@return string
local function line(point)
  local branches = ("│ "):rep(point.depth - (point.starts_branch and 1 or 0))
    .. (point.starts_branch and "├ " or "")
  local text = (point.is_current and "● " or "  ") .. branches .. STYLES[point.kind][1] .. point.text
  return format.fit(text, float.centred(MAX_WIDTH, 1).width)
end

---@param chat rouse.Chat
---@param points rouse.Point[]
---@param restore rouse.Restore
local function show(chat, points, restore)
  local title = keys.hints(
    { "tree_go_back", "go back" },
    { "tree_undo", "with the files" },
    { "tree_fork", "fork" },
    { "help", "keys" }
  )
  local buf = float.show(title, vim.tbl_map(line, points))
  local win = vim.api.nvim_get_current_win()
  vim.wo[win].cursorline = true
  for index, point in ipairs(points) do
    local group = point.on_branch and STYLES[point.kind][2] or "RouseDim"
    if group ~= "Normal" then
      vim.api.nvim_buf_set_extmark(buf, NAMESPACE, index - 1, 0, { end_row = index, hl_group = group })
    end
    if point.is_current then
      vim.api.nvim_win_set_cursor(win, { index, 0 })
    end
  end

  ---@param how? "go_back"|"fork" With none, the conversation stays where it is.
  ---@param with_files? boolean Restores the files first, and moves the conversation only if that succeeds.
  ---@return fun()
  local function at_point(how, with_files)
    return function()
      local point = points[vim.fn.line(".")]
      local function go()
        chat:open()
        chat:focus()
        chat:go_on_from(assert(how), point.id)
      end
      vim.api.nvim_win_close(win, true)
      if with_files then
        restore(chat.agent, point.id, how and go)
      else
        go()
      end
    end
  end
  keys.bind(buf, {
    keys.action("tree_go_back", "Go back to this point; a message is reopened for editing", at_point("go_back")),
    keys.action("tree_undo", "Go back to this point, and restore the files too", at_point("go_back", true)),
    keys.action("tree_undo_files", "Restore only the files to this point", at_point(nil, true)),
    keys.action("tree_fork", "Carry on from this point in a new agent", at_point("fork")),
  })
  vim.bo[buf].filetype = "rouse-tree"
end

---@param chat rouse.Chat
---@param restore rouse.Restore
function M.open(chat, restore)
  connection.request("tree", { agent = chat.agent }, function(points)
    if #points == 0 then
      return notify.info("this conversation has no message yet")
    end
    show(chat, points, restore)
  end)
end

return M
