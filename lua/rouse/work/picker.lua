--- `:AgentList`: picks an agent or job from a tree, and then an action. Also completes names and ids.
local actions = require("rouse.work.actions")
local attach = require("rouse.work.attach")
local checklist = require("rouse.work.checklist")
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")
local order = require("rouse.work.order")
local questions = require("rouse.work.questions")
local store = require("rouse.host.store")

local M = {}

local MAX_NAME_WIDTH = 28
local MAX_TODO_WIDTH = 36

---@param branch rouse.Branch
---@return string
local function label(branch)
  return branch.prefix .. format.glyph(branch.row.state, branch.row.code) .. " " .. branch.row.name
end

---@param prompt string
---@param branches rouse.Branch[]
---@param finished rouse.Branch[] Offered by one last item.
---@param on_pick fun(row: rouse.Row)
local function pick_among(prompt, branches, finished, on_pick)
  local widest, projects = 0, {}
  for _, branch in ipairs(branches) do
    widest = math.min(math.max(widest, vim.api.nvim_strwidth(label(branch))), MAX_NAME_WIDTH)
    projects[branch.row.project] = true
  end
  local names_projects = vim.tbl_count(projects) > 1
  local more = finished[1] and format.count(#finished, "finished command") .. "…"
  menu.select(vim.list_extend(vim.list_slice(branches), { more }), {
    prompt = prompt,
    kind = "rouse.work",
    format_item = function(branch)
      if branch == more then
        return more
      end
      local row = branch.row
      local age, todo = format.duration(format.elapsed(row.started)), checklist.summary(row)
      local parts = {
        ("%s  %-8s %6s  "):format(
          format.pad(label(branch), widest),
          row.standing == "unread" and "unread" or row.state,
          age
        ),
        names_projects and branch.prefix == "" and vim.fs.basename(row.project) .. ": " or "",
        todo and ("[%s] "):format(format.fit(todo, MAX_TODO_WIDTH)) or "",
        row.title,
      }
      return format.fit(table.concat(parts), vim.o.columns - 6)
    end,
  }, function(branch)
    if branch and branch == more then
      pick_among("Finished commands", finished, {}, on_pick)
    elseif branch then
      on_pick(branch.row)
    end
  end)
end

--- Every command leaves an ended job, so those have a list of their own, newest first.
---@param prompt string
---@param on_pick fun(row: rouse.Row)
function M.pick(prompt, on_pick)
  connection.request("list", {}, function(rows)
    local others, finished, branches = {}, {}, {}
    for row in vim.iter(rows):rev() do
      if row.kind == "job" and row.ended then
        table.insert(finished, { row = row, prefix = "" })
      else
        table.insert(others, row)
      end
    end
    for _, group in ipairs(order.groups(others)) do
      vim.list_extend(branches, group.branches)
    end
    if #branches + #finished == 0 then
      return notify.info("there are no agents or jobs")
    end
    pick_among(prompt, branches, finished, on_pick)
  end)
end

---@param row rouse.Row
---@param views rouse.Views
---@param modifiers rouse.Modifiers
local function pick_action(row, views, modifiers)
  local waiting = questions.waiting(row.id)[1]
  local offered = {
    {
      "Answer its question",
      waiting,
      function()
        questions.choose(waiting --[[@as rouse.Waiting]], views.show_chat)
      end,
    },
    {
      "Attach",
      true,
      function()
        attach.open(row, views.show_chat, modifiers)
      end,
    },
    {
      "Open as chat",
      row.kind == "agent",
      function()
        views.show_chat(row.id, modifiers)
      end,
    },
    {
      "Review",
      row.kind == "agent",
      function()
        views.review(row, false)
      end,
    },
    { "Steer", row.kind == "agent" or not row.ended, actions.steer },
    { "Snapshot", true, actions.snapshot },
    { "Kill", not row.ended, actions.kill },
  }
  local available = vim.tbl_filter(function(action)
    return action[2] and true or false
  end, offered)
  menu.select(available, {
    prompt = format.printable(row.name),
    kind = "rouse.action",
    format_item = function(action)
      return action[1]
    end,
  }, function(action)
    if action then
      action[3](row, views)
    end
  end)
end

---@param views rouse.Views
---@param modifiers rouse.Modifiers
function M.open(views, modifiers)
  M.pick("Agents and jobs", function(row)
    pick_action(row, views, modifiers)
  end)
end

--- Completes from the store, because completion cannot wait for the host. The names of running work come first,
--- then the names of ended work, then ids.
---@param lead string
---@param filter? fun(row: rouse.Row): boolean
---@return string[]
local function complete(lead, filter)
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
function M.complete_work(lead)
  return complete(lead)
end

---@param lead string
---@return string[]
function M.complete_agents(lead)
  return complete(lead, function(row)
    return row.kind == "agent"
  end)
end

return M
