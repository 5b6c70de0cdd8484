--- Showing and answering approval questions.
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local lines = require("rouse.transcript.lines")
local notify = require("rouse.ui.notify")
local store = require("rouse.host.store")

local M = {}

---@alias rouse.Waiting { row: rouse.Row, question: rouse.Question }

--- The waiting questions of an agent and its children. With no agent, every waiting question.
---@param agent? string
---@return rouse.Waiting[]
function M.waiting(agent)
  local askers = store.list(function(row)
    return row.state == "asking" and (not agent or row.id == agent or row.owner == agent)
  end)
  local waiting = {}
  for _, row in ipairs(askers) do
    for _, question in ipairs(row.questions) do
      table.insert(waiting, { row = row, question = question })
    end
  end
  return waiting
end

--- Renders the first question. The command or diff is never shortened, because the user approves all of it.
---@param waiting rouse.Waiting[]
---@return rouse.Line[]
function M.lines(waiting)
  local row, question = waiting[1].row, waiting[1].question
  local asker = row.owner and row.name or "The agent"
  local rendered = lines.hanging("? ", ("%s wants to %s"):format(asker, question.action), "RouseQuestion")
  vim.list_extend(rendered, (lines.diff(question.diff or "")))
  local more = #waiting > 1 and ("; %d more waiting"):format(#waiting - 1) or ""
  table.insert(rendered, lines.of({ ("  (%s%s)"):format(question.reason, more), "RouseDim" }))
  local choices =
    { { "  " .. keys.name("allow"), "RouseTool" }, { " once  " }, { keys.name("deny"), "RouseTool" }, { " no" } }
  if #question.always > 0 then
    local always = " always: " .. table.concat(question.always, ", ")
    vim.list_extend(choices, { { "  " .. keys.name("always"), "RouseTool" }, { always } })
  end
  table.insert(rendered, lines.of(unpack(choices)))
  return rendered
end

--- Sends an answer. For a refusal, the user is first asked for a reason.
---@param waiting rouse.Waiting
---@param choice "once"|"always"|"no"
function M.answer(waiting, choice)
  ---@param reason? string
  local function send(reason)
    local answer = { choice = choice, reason = reason ~= "" and reason or nil }
    connection.call("answer", { agent = waiting.row.id, question = waiting.question.id, answer = answer })
  end
  if choice == "always" and #waiting.question.always == 0 then
    notify.warn("this one can only be allowed once")
  elseif choice == "no" then
    vim.ui.input({ prompt = "No, because (optional): " }, function(reason)
      if reason then
        send(reason)
      end
    end)
  else
    send()
  end
end

--- The keys that answer the first question of whichever agent a view shows.
---@param view { agent?: string }
---@return rouse.Binding[]
function M.bindings(view)
  ---@param choice "once"|"always"|"no"
  local function answering(choice)
    return function()
      local waiting = view.agent and M.waiting(view.agent)[1]
      if waiting then
        M.answer(waiting, choice)
      else
        notify.info("no question is waiting")
      end
    end
  end
  return {
    keys.action("allow", "Allow once", answering("once")),
    keys.action("always", "Always allow this command here", answering("always")),
    keys.action("deny", "Refuse, with a reason", answering("no")),
  }
end

---@param waiting rouse.Waiting
---@param on_show fun(agent: string) Opens the chat of an agent.
function M.choose(waiting, on_show)
  local question = waiting.question
  local choices = { { "once", "Allow once" }, { "no", "No" }, { "show", "Show it in the chat" } }
  if #question.always > 0 then
    table.insert(
      choices,
      2,
      { "always", ("Always allow `%s` in this project"):format(table.concat(question.always, "`, `")) }
    )
  end
  vim.ui.select(choices, {
    prompt = format.printable(("%s wants to %s"):format(waiting.row.name, (question.action:gsub("\n", " ⏎ ")))),
    format_item = function(choice)
      return format.printable(choice[2])
    end,
  }, function(choice)
    if choice and choice[1] == "show" then
      on_show(store.root(waiting.row))
    elseif choice then
      M.answer(waiting, choice[1])
    end
  end)
end

--- `:AgentAnswer`.
---@param on_show fun(agent: string) Opens the chat of an agent.
function M.pick(on_show)
  -- Wait for a reply from the host, so that the store is filled even if this command makes the first connection.
  connection.request("status", {}, function()
    local first = M.waiting()[1]
    if first then
      M.choose(first, on_show)
    else
      notify.info("no question is waiting")
    end
  end)
end

return M
