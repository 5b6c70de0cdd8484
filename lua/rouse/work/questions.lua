--- Showing and answering the questions that wait for the user: approvals, choices and requests for text.
local config = require("rouse.config")
local connection = require("rouse.host.connection")
local dialog = require("rouse.ui.dialog")
local diff = require("rouse.transcript.diff")
local format = require("rouse.ui.format")
local handlers = require("rouse.host.handlers")
local keys = require("rouse.ui.keys")
local lines = require("rouse.transcript.lines")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")
local store = require("rouse.host.store")

local M = {}

---@alias rouse.Waiting { row: rouse.Row, question: rouse.Question }

--- The waiting questions of an agent and its children. With no agent, every waiting question.
---@param agent? string
---@return rouse.Waiting[]
function M.waiting(agent)
  local askers = store.list(function(row)
    return row.questions and row.questions[1] and (not agent or row.id == agent or row.owner == agent)
  end)
  local waiting = {}
  for _, row in ipairs(askers) do
    for _, question in ipairs(row.questions) do
      table.insert(waiting, { row = row, question = question })
    end
  end
  return waiting
end

--- The question as it reads after the name of the agent that asks.
---@param question rouse.Question
---@return string
function M.phrase(question)
  return question.kind == "approval" and "wants to " .. question.action or "asks: " .. question.prompt
end

---@param question rouse.Question
---@param id string
---@return { id: string, label: string }?
local function find_option(question, id)
  return vim.iter(question.options):find(function(option)
    return option.id == id
  end)
end

--- Renders the first question. A command or diff is never shortened, because the user approves all of it.
---@param waiting rouse.Waiting[]
---@return rouse.Line[]
function M.lines(waiting)
  local row, question = waiting[1].row, waiting[1].question
  local asker = row.owner and row.name or "The agent"
  local rendered = lines.hanging("? ", asker .. " " .. M.phrase(question), "RouseQuestion")
  if question.preview then
    vim.list_extend(rendered, (diff.lines(question.preview.diffs)))
    vim.list_extend(rendered, lines.quoted(lines.split(question.preview.arguments or "")))
  end
  local notes = { question.reason }
  notes[#notes + 1] = #waiting > 1 and ("%d more waiting"):format(#waiting - 1) or nil
  if #notes > 0 then
    table.insert(rendered, lines.of({ ("  (%s)"):format(table.concat(notes, "; ")), "RouseDim" }))
  end
  local is_approval = question.kind == "approval"
  for index, option in ipairs(is_approval and {} or question.options) do
    local key = config.keys("option")[index] or ""
    table.insert(rendered, lines.of({ "  " .. key, "RouseTool" }, { " " .. option.label }))
  end
  local hints = {
    { "  " .. keys.name_in_mode("allow"), "RouseTool" },
    { is_approval and " once  " or " answer  " },
    { keys.name_in_mode("deny"), "RouseTool" },
    { " no" },
  }
  local always = is_approval and find_option(question, "always")
  if always then
    vim.list_extend(hints, { { "  " .. keys.name_in_mode("always"), "RouseTool" }, { " " .. always.label } })
  elseif question.kind == "open" then
    hints = { { question.options[1] and "  Or send a message." or "  Send a message to answer.", "RouseDim" } }
  end
  table.insert(rendered, lines.of(unpack(hints)))
  return rendered
end

---@param waiting rouse.Waiting
---@param answer rouse.Answer
local function send(waiting, answer)
  local params = { agent = waiting.row.id, question = waiting.question.id, answer = answer }
  connection.call("answer", params, function(_, problem, code)
    local typed = answer.text or answer.reason
    if problem and typed then
      notify.error(("%s; not delivered: %s"):format(problem, typed))
    -- Closing a dialog whose question has been withdrawn, or answered elsewhere, is no mistake.
    elseif problem and not (code == "not_found" and answer.type == "decline") then
      notify.error(problem)
    end
  end)
end

--- Refusing an approval first asks for a reason, which the model is told.
---@param waiting rouse.Waiting
local function decline(waiting)
  if waiting.question.kind ~= "approval" then
    return send(waiting, { type = "decline" })
  end
  vim.ui.input({ prompt = "No, because (optional): " }, function(reason)
    if reason then
      send(waiting, { type = "decline", reason = reason ~= "" and reason or nil })
    end
  end)
end

--- Shows a choice or a request for text in the user's own picker. Closing the picker declines the question, unless
--- the model asked it, since a message can still answer that.
---@param waiting rouse.Waiting
---@param on_closed? fun()
local function open_dialog(waiting, on_closed)
  local question = waiting.question
  ---@param answer? rouse.Answer
  local function answered(answer)
    if answer or question.kind ~= "open" then
      send(waiting, answer or { type = "decline" })
    end
    if on_closed then
      on_closed()
    end
  end
  local prompt = vim.trim(format.printable(question.prompt))
  local function ask_for_text()
    vim.ui.input({ prompt = prompt .. " ", default = question.default }, function(text)
      answered(text and { type = "text", text = text })
    end)
  end
  if question.kind ~= "choice" and #question.options == 0 then
    return ask_for_text()
  end
  local labels = vim.tbl_map(function(option)
    return format.printable(option.label)
  end, question.options)
  labels[#labels + 1] = question.kind == "open" and "Something else…" or nil
  menu.select(labels, { prompt = prompt }, function(_, index)
    if index and not question.options[index] then
      return ask_for_text()
    end
    answered(index and { type = "option", id = question.options[index].id })
  end)
end

---@param waiting rouse.Waiting
---@param id "once"|"always"
local function allow(waiting, id)
  if waiting.question.kind ~= "approval" then
    open_dialog(waiting)
  elseif find_option(waiting.question, id) then
    send(waiting, { type = "option", id = id })
  else
    notify.warn("this one can only be allowed once")
  end
end

---@param waiting rouse.Waiting
---@param index integer
local function pick_option(waiting, index)
  local option = waiting.question.kind ~= "approval" and waiting.question.options[index]
  if option then
    send(waiting, { type = "option", id = option.id })
  else
    notify.warn(("this question has no option %d"):format(index))
  end
end

--- The keys that answer the first question of whichever agent a view shows.
---@param view { agent?: string }
---@return rouse.Binding[]
function M.bindings(view)
  ---@param answer fun(waiting: rouse.Waiting, id?: any)
  ---@param id? "once"|"always" With none, `answer` receives the position of the key.
  local function answering(answer, id)
    return function(index)
      local waiting = view.agent and M.waiting(view.agent)[1]
      if waiting then
        answer(waiting, id or index)
      else
        notify.info("no question is waiting")
      end
    end
  end
  return {
    keys.action("allow", "Allow once, or answer", answering(allow, "once")),
    keys.action("always", "Always allow this command here", answering(allow, "always")),
    keys.action("deny", "Refuse, with a reason", answering(decline)),
    keys.action("option", "Answer with that option", answering(pick_option)),
  }
end

--- Asks for the answer to a question outside the chat.
---@param waiting rouse.Waiting
---@param on_show fun(agent: string) Opens the chat of an agent.
function M.choose(waiting, on_show)
  local question = waiting.question
  if question.kind ~= "approval" then
    return open_dialog(waiting)
  end
  local no, show = { label = "No" }, { label = "Show it in the chat" }
  menu.select(vim.list_extend(vim.list_slice(question.options), { no, show }), {
    prompt = format.printable(waiting.row.name .. " " .. M.phrase(question):gsub("\n", " ⏎ ")),
    format_item = function(option)
      return format.printable(option.label)
    end,
  }, function(option)
    if option == show then
      on_show(store.root(waiting.row))
    elseif option == no then
      decline(waiting)
    elseif option then
      send(waiting, { type = "option", id = option.id })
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

---@param request { agent: string, question: integer }
local function present(request)
  -- The host's call can overtake the event that brings the question, but a reply comes after that event.
  connection.call("status", {}, function()
    dialog.when_idle(function(closed)
      local waiting = vim.iter(M.waiting(request.agent)):find(function(it)
        return it.question.id == request.question
      end)
      if waiting then
        open_dialog(waiting, closed)
      else
        closed()
      end
    end)
  end)
end

handlers.register("questions.present", present)

return M
