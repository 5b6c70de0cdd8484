--- `:AgentResume`: finding a saved conversation by its id, its name or its text.
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")

local M = {}

local TITLE_BESIDE_EXCERPT = 30

---@param saved rouse.Saved
---@return string
local function describe(saved)
  local title = saved.name and not saved.is_name_default and ("%s: %s"):format(saved.name, saved.title) or saved.title
  if saved.excerpt and not vim.endswith(saved.title, saved.excerpt) then
    title = ("%s  “%s”"):format(format.fit(title, TITLE_BESIDE_EXCERPT), saved.excerpt)
  end
  local age = format.duration(format.elapsed(saved.modified))
  return format.fit(("%6s ago  %s  %s"):format(age, saved.id, title), vim.o.columns - 6)
end

---@param words? string
---@param show fun(agent: string)
local function pick(words, show)
  connection.request("saved", { cwd = vim.fn.getcwd(), words = words }, function(saved)
    if #saved == 0 then
      return notify.info("this project has no saved conversation" .. (words and (" with `%s`"):format(words) or ""))
    end
    menu.select(saved, { prompt = "Resume", kind = "rouse.saved", format_item = describe }, function(choice)
      if choice then
        show(choice.id)
      end
    end)
  end)
end

---@param wanted string An id, a name, words to search for, or nothing.
---@param show fun(agent: string)
function M.find(wanted, show)
  if wanted == "" then
    return pick(nil, show)
  end
  connection.call("find", { target = wanted }, function(row, problem, code)
    if problem and code ~= "not_found" then
      notify.error(problem)
    elseif row and row.kind == "agent" then
      show(row.id)
    elseif row and row.id == wanted then
      notify.error(row.name .. " is a job")
    else
      pick(wanted, show)
    end
  end)
end

return M
