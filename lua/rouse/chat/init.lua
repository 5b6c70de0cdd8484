--- The commands that open a chat, or act on one.
local Chat = require("rouse.chat.chat")
local announce = require("rouse.work.announce")
local checkouts = require("rouse.chat.checkout")
local collected = require("rouse.chat.collected")
local connection = require("rouse.host.connection")
local context = require("rouse.chat.context")
local draft = require("rouse.chat.draft")
local format = require("rouse.ui.format")
local handlers = require("rouse.host.handlers")
local history = require("rouse.chat.history")
local notify = require("rouse.ui.notify")
local split = require("rouse.ui.split")
local tabs = require("rouse.chat.tabs")
local ticker = require("rouse.host.ticker")

local M = {}

--- True until a chat is used. Only the first chat looks for a conversation from an earlier Neovim.
local is_first = true

--- The current tab page's chat, or nil if the tab page has no chat yet.
M.existing = tabs.current

local redraw = ticker.register(function()
  local has_clock = false
  for _, chat in ipairs(tabs.all()) do
    has_clock = chat:redraw() or has_clock
  end
  return has_clock
end)

--- The agent of the current tab page's chat.
---@return string?
function M.agent()
  local chat = M.existing()
  return chat and chat.agent
end

---@return rouse.Chat
local function current()
  return tabs.current() or tabs.use(Chat.new(redraw))
end

--- On the first use of a chat in this Neovim, resumes the project's latest conversation. If there is a message to
--- send, only an unfinished agent that no other client shows is resumed.
---@param chat rouse.Chat
---@param has_message boolean
local function resume_on_first_use(chat, has_message)
  if is_first and not chat.agent then
    chat:resume_latest(has_message)
  end
  is_first = false
end

--- Opens a new tab page that holds only a chat, which shows the same agent as the chat of the previous tab page.
---@param modifiers rouse.Modifiers
---@return rouse.Chat
local function open_in_new_tab(modifiers)
  local previous, chat = M.existing(), Chat.new(redraw)
  chat:open(modifiers)
  tabs.use(chat)
  chat:switch(previous and previous.agent)
  chat:focus()
  return chat
end

--- The chat in which to show another conversation. With modifiers that ask for a window, a visible chat keeps its own.
---@param modifiers? rouse.Modifiers
---@return rouse.Chat
local function chat_for_another(modifiers)
  if split.wants_tab(modifiers) then
    return open_in_new_tab(assert(modifiers))
  elseif not (split.wants_split(modifiers) and tabs.visible()[1]) then
    return current()
  end
  local chat = tabs.use(tabs.hidden() or Chat.new(redraw))
  chat:open(modifiers)
  tabs.share_width()
  return chat
end

---@param arguments rouse.Arguments
---@param is_new boolean Whether to start a new conversation.
---@param checkout? "worktree" Where the new one works.
local function open(arguments, is_new, checkout)
  local selected = arguments.range > 0 and collected.selection(arguments.line1, arguments.line2) or nil
  local has_message = arguments.args ~= ""
  local chat = (is_new or split.wants_tab(arguments.smods)) and chat_for_another(arguments.smods) or current()
  if is_new then
    is_first = false
    chat:switch(nil, checkout)
  end
  chat:collect({ selected })
  resume_on_first_use(chat, has_message)
  chat:open(arguments.smods)
  if has_message then
    history.add(arguments.args)
    chat:send(arguments.args, "steer")
  else
    chat:read_default_mode()
    chat:focus()
  end
end

--- `:Agent`.
---@param arguments rouse.Arguments
function M.open(arguments)
  open(arguments, false)
end

--- `:AgentNew`.
---@param arguments rouse.Arguments
function M.new(arguments)
  local option, text = arguments.args:match("^%+%+(%a+)%f[%s%z]%s*(.*)")
  if option and option ~= "worktree" then
    return notify.error(("there is no option ++%s; :AgentNew takes ++worktree"):format(option))
  end
  open(vim.tbl_extend("force", arguments, { args = text }), true, option)
end

--- Sends a message that was not typed in a chat. If sending fails, the text goes to a prompt.
---@param params { message: { text: string }, settings?: { checkout: string } }
---@param on_sent fun(sent: rouse.Sent)
local function send_aside(params, on_sent)
  local function give_back()
    local chat = M.existing()
    if chat then
      chat:return_to_prompt({ params.message.text })
    else
      draft.save(vim.fn.getcwd(), params.message.text)
    end
  end
  local release = connection.hold(give_back)
  ---@param problem string
  local function fail(problem)
    release()
    give_back()
    notify.error(problem .. "; the message is in the prompt of :Agent")
  end
  connection.call("send", params, function(sent, problem, code)
    if not problem then
      release()
      return on_sent(sent)
    elseif code ~= "edited" then
      return fail(problem)
    end
    checkouts.ask(problem, function(checkout)
      if not checkout then
        return fail(problem)
      end
      release()
      params.settings.checkout = checkout
      send_aside(params, on_sent)
    end)
  end)
end

--- Shows an agent in a chat of the current tab page.
---@param agent string An id.
---@param modifiers? rouse.Modifiers
---@param unsent? string Text for the prompt.
---@return rouse.Chat
function M.show(agent, modifiers, unsent)
  is_first = false
  local showing = vim.iter(split.wants_tab(modifiers) and {} or tabs.visible()):find(function(chat)
    return chat.agent == agent
  end)
  local chat = showing or chat_for_another(modifiers)
  chat:open(modifiers)
  chat:switch(agent)
  chat:return_to_prompt({ unsent })
  chat:focus()
  return chat
end

--- Starts an agent in any project, and shows it in no chat. If that fails, the task goes to a prompt.
---@param task string
---@param dir string
---@param checkout? "worktree"
function M.start(task, dir, checkout)
  local origin = vim.tbl_extend("force", connection.origin(), { cwd = dir })
  local message = { text = task, typed = true, context = context.gather(task) }
  local settings = { task_bound = false, checkout = checkout or "unless_edited" }
  send_aside({ message = message, origin = origin, settings = settings }, function(sent)
    announce.opened_here[sent.id] = true
  end)
end

--- Keeps items for the next message of this tab page's chat, and says so if the chat is hidden.
---@param items rouse.Collected[]
function M.collect(items)
  local chat = current()
  chat:collect(items)
  if items[1] and vim.fn.bufwinid(chat.prompt) == -1 then
    notify.info(
      ("the next message has %s: + %s"):format(
        format.count(#chat.collected, "attachment"),
        collected.label(items[#items])
      )
    )
  end
end

--- Collects items, and enters the prompt for the message that goes with them.
---@param items rouse.Collected[]
function M.compose(items)
  local chat = current()
  chat:collect(items)
  resume_on_first_use(chat, false)
  chat:open()
  chat:read_default_mode()
  chat:focus()
end

--- `:AgentAdd`.
---@param arguments rouse.Arguments
function M.add(arguments)
  local items = {}
  if arguments.range > 0 then
    items = { collected.selection(arguments.line1, arguments.line2) }
  elseif arguments.args == "" then
    items = { collected.buffer() }
  end
  if arguments.args ~= "" then
    local matches = vim.uv.fs_stat(arguments.args) and {} or vim.fn.glob(arguments.args, true, true)
    vim.list_extend(items, vim.iter(matches[1] and matches or { arguments.args }):map(collected.path):totable())
  end
  M.collect(items)
end

---@param model string
---@param thinking? string
function M.use_model(model, thinking)
  current():configure({ model = model, thinking = thinking })
end

--- Calls back with the current tab page's chat, if the chat has an agent or can resume an agent.
---@param callback fun(chat: rouse.Chat)
function M.with_agent(callback)
  local chat = current()
  resume_on_first_use(chat, false)
  chat:with_agent(callback)
end

--- Sends the agent a task. `verbatim` is appended without expanding `@` mentions, because it comes from a program.
---@param text string
---@param verbatim string
function M.send_task(text, verbatim)
  local chat = current()
  resume_on_first_use(chat, true)
  chat:open()
  chat:send(text, "steer", verbatim)
end

--- `:AgentReload`.
function M.reload()
  connection.request("reload", { cwd = vim.fn.getcwd() }, function(reloaded)
    local lines = { reloaded.summary .. ".", reloaded.problems, reloaded.warnings, reloaded.searched }
    local report = vim.iter(lines):flatten():join("\n")
    if reloaded.problems[1] then
      notify.error(report)
    elseif reloaded.warnings[1] then
      notify.warn_in_full(report)
    else
      notify.info(("%s. %s"):format(reloaded.summary, reloaded.searched))
    end
  end)
end

--- `:AgentStop`.
---@param arguments rouse.Arguments
function M.stop(arguments)
  local chat = current()
  resume_on_first_use(chat, true)
  chat:stop(arguments.bang)
end

---@param text string
---@param options rouse.SendOptions
function M.send(text, options)
  local delivery = options.follow_up and "follow_up" or "steer"
  if options.agent then
    local message = { text = text, typed = true, delivery = delivery, context = context.gather(text, options.agent) }
    return send_aside({ target = options.agent, message = message }, function(sent)
      if options.open then
        M.show(sent.id)
      elseif sent.output then
        notify.info(sent.output)
      end
    end)
  end
  local chat = current()
  if options.new or options.worktree then
    is_first = false
    chat:switch(nil, options.worktree and "worktree" or nil)
  end
  resume_on_first_use(chat, true)
  if options.open ~= false then
    chat:open()
  end
  chat:send(text, delivery)
end

handlers.register("chat.hand_over", function(agents)
  for _, chat in ipairs(tabs.showing(agents.from)) do
    chat:switch(agents.to)
  end
end)

local group = vim.api.nvim_create_augroup("rouse.chat", {})

-- A question names the keys that answer it in the present mode.
vim.api.nvim_create_autocmd("ModeChanged", {
  group = group,
  pattern = { "n:i", "i:n" },
  callback = vim.schedule_wrap(function()
    if vim.bo.filetype == "rouse-prompt" then
      redraw()
    end
  end),
})

return M
