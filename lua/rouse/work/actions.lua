--- What the board and the picker do to an agent or job.
local connection = require("rouse.host.connection")
local float = require("rouse.ui.float")
local format = require("rouse.ui.format")

local M = {}

--- The ways into the views of higher layers.
---@class rouse.Views
---@field show_chat rouse.ShowChat
---@field send fun(text: string, options: rouse.SendOptions)
---@field give_back fun(agent: string, messages: string[]) Puts undelivered messages in the agent's prompt.
---@field start fun(task: string, dir: string, checkout?: "worktree")
---@field review fun(row: rouse.Row, whole: boolean)

---@param row rouse.Row
function M.snapshot(row)
  connection.request("snapshot", { target = row.id }, function(text)
    local lines = vim.split(("%s\n\nFrom a shell: rouse attach %s"):format(vim.trim(text), row.id), "\n")
    float.show(row.name, lines)
    connection.tell("mark_read", { agent = row.id })
  end)
end

---@param row rouse.Row
---@param views rouse.Views
function M.steer(row, views)
  local prompt = (row.kind == "job" and "Type into %s: " or "Message to %s: "):format(format.printable(row.name))
  vim.ui.input({ prompt = prompt }, function(text)
    if text and row.kind == "job" then
      connection.call("type", { job = row.id, text = text })
    elseif text and text ~= "" then
      views.send(text, { agent = row.id })
    end
  end)
end

---@param row rouse.Row
function M.kill(row)
  connection.call("kill", { target = row.id })
end

return M
