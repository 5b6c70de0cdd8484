--- Completion of command arguments, from what is known already.
local connection = require("rouse.host.connection")
local store = require("rouse.host.store")

local M = {}

--- Names first, with running work before ended, and then ids.
---@param lead string
---@param filter? fun(row: rouse.Row): boolean
---@return string[]
local function names(lead, filter)
  connection.connect_soon()
  local running, ended, ids, seen = {}, {}, {}, {}
  for row in vim.iter(store.list(filter)):rev() do
    if not seen[row.name] then
      table.insert(row.ended and ended or running, row.name)
    end
    seen[row.name] = true
    ids[#ids + 1] = lead ~= "" and row.id or nil
  end
  return vim.tbl_filter(function(name)
    return vim.startswith(name, lead)
  end, vim.iter({ running, ended, ids }):flatten():totable())
end

---@param lead string
---@return string[]
function M.work(lead)
  return names(lead)
end

---@param lead string
---@return string[]
function M.agents(lead)
  return names(lead, function(row)
    return row.kind == "agent"
  end)
end

---@param lead string
---@param line string
---@return string[]
function M.models(lead, line)
  local models = require("rouse.models")
  return vim.tbl_filter(function(word)
    return word:find(lead, 1, true) ~= nil
  end, line:find("Model%s+%S+%s") and models.LEVELS or models.names())
end

---@param lead string
---@param line string
---@return string[]
function M.git(lead, line)
  return require("rouse.git.complete").complete(lead, line)
end

---@param lead string
---@return string[]
function M.mentions(lead)
  if not vim.startswith(lead, "@") then
    return {}
  end
  local special = vim.tbl_filter(function(name)
    return vim.startswith("@" .. name, lead)
  end, require("rouse.chat.context").NAMES)
  return vim.tbl_map(function(name)
    return "@" .. name
  end, vim.list_extend(vim.fn.getcompletion(lead:sub(2), "file"), special))
end

return M
