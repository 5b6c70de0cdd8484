--- One tab page's chat: its agent, its two buffers, and the sending of messages.
local Queue = require("rouse.ui.queue")
local Transcript = require("rouse.transcript")
local announce = require("rouse.work.announce")
local checkouts = require("rouse.chat.checkout")
local collected = require("rouse.chat.collected")
local connection = require("rouse.host.connection")
local context = require("rouse.chat.context")
local draft = require("rouse.chat.draft")
local history = require("rouse.chat.history")
local layout = require("rouse.chat.layout")
local mappings = require("rouse.chat.mappings")
local models = require("rouse.chat.models")
local notify = require("rouse.ui.notify")
local prompt = require("rouse.chat.prompt")
local status = require("rouse.chat.status")
local store = require("rouse.host.store")

---@class rouse.Chat
---@field agent? string
---@field transcript rouse.Transcript
---@field prompt integer The buffer.
---@field collected rouse.Collected[] Attached to the next message.
---@field was_opened? boolean
---@field checkout? "worktree"|"shared" Where the conversation that the chat starts will work, if the user has said.
---@field default_mode? rouse.Mode The mode that a new conversation would have.
---@field footer_message? rouse.Line[] The output or error of the last submission.
---@field private is_discarded? boolean True once the chat's tab page has closed.
---@field private dir string Where the chat was opened.
---@field private queue rouse.Queue Requests run in order, because each may decide which agent the next is for.
---@field private changed fun()
local Chat = {}
Chat.__index = Chat

---@param changed fun() Asks for a redraw.
---@return rouse.Chat
function Chat.new(changed)
  local self = setmetatable({ dir = vim.fn.getcwd(), collected = {}, queue = Queue.new(), changed = changed }, Chat)
  vim.api.nvim_create_autocmd("VimLeavePre", {
    callback = function()
      self:save_collected()
    end,
  })
  self:make_buffers()
  return self
end

--- Creates the transcript and prompt buffers if they are missing, which happens when the user deletes them.
---@private
function Chat:make_buffers()
  if not (self.transcript and vim.api.nvim_buf_is_loaded(self.transcript.document.buf)) then
    self.transcript = Transcript.new({
      name = "chat",
      footer = function(width)
        return status.footer(self, width)
      end,
    })
    self.transcript:follow(self.agent)
    mappings.transcript(self)
    vim.bo[self.transcript.document.buf].filetype = "rouse"
  end
  if not (self.prompt and vim.api.nvim_buf_is_loaded(self.prompt)) then
    self.prompt = prompt.create(function(images)
      self:collect(images)
    end)
    mappings.prompt(self)
    vim.bo[self.prompt].filetype = "rouse-prompt"
  end
  vim.b[self.transcript.document.buf].rouse_agent = self.agent
  vim.b[self.prompt].rouse_agent = self.agent
end

---@param modifiers? rouse.Modifiers
function Chat:open(modifiers)
  if not self.was_opened then
    -- Scheduled, so that the message of `:Agent {text}` does not take along items that the user has not been shown.
    vim.schedule(function()
      self:collect(collected.take_saved(self.dir))
    end)
  end
  self.was_opened = true
  self:make_buffers()
  layout.open(self, modifiers)
  self.changed()
end

function Chat:focus()
  vim.api.nvim_set_current_win(vim.fn.bufwinid(self.prompt))
end

--- Keeps items for the next message, which is the next chat's if this one has gone.
---@param items rouse.Collected[]
function Chat:collect(items)
  self.collected = collected.union(self.collected, items)
  if self:is_gone() then
    return self:save_collected()
  end
  self.changed()
end

--- Removes the only collected item, or asks which.
function Chat:remove_collected()
  collected.pick_unwanted(self.collected, function(unwanted)
    self.collected = vim.tbl_filter(function(item)
      return not vim.list_contains(unwanted, item)
    end, self.collected)
    collected.release(unwanted)
    self.changed()
  end)
end

--- Keeps the collected items for the project's next chat.
---@package
function Chat:save_collected()
  collected.save(self.dir, self.collected)
  self.collected = {}
end

function Chat:discard()
  self:save_collected()
  self.is_discarded = true
  for _, buf in ipairs({ self.transcript.document.buf, self.prompt }) do
    pcall(vim.api.nvim_buf_delete, buf, { force = true })
  end
end

--- Returns true if the chat shows a running clock.
---@return boolean
function Chat:redraw()
  if vim.fn.bufwinid(self.transcript.document.buf) == -1 then
    return false
  end
  status.draw_bars(self)
  return self.transcript:refresh() or status.has_clock(self)
end

---@private
---@param step rouse.Step
function Chat:enqueue(step)
  self.queue:push(function(done)
    step(function()
      self.changed()
      done()
    end)
  end)
end

---@private
---@param agent? string
function Chat:set_agent(agent)
  if agent then
    announce.opened_here[agent] = true
  end
  if self:is_gone() then
    -- A new prompt would take the project's draft, where nobody can see it.
    self.agent = agent
  elseif agent ~= self.agent then
    self.agent, self.footer_message = agent, nil
    self:make_buffers()
    self.transcript:follow(agent)
  end
end

--- Switches to another agent. With nil, the next message starts a new agent.
---@param agent? string
---@param checkout? "worktree" Where that new agent works.
function Chat:switch(agent, checkout)
  self:enqueue(function(done)
    self.checkout = checkout
    self:set_agent(agent)
    done()
  end)
end

---@param only_abandoned boolean
function Chat:resume_latest(only_abandoned)
  self:enqueue(function(done)
    connection.call("latest", { cwd = vim.fn.getcwd(), abandoned = only_abandoned }, function(agent, problem)
      self:set_agent(agent)
      self.footer_message = problem and status.failure(problem)
      done()
    end)
  end)
end

--- Sends a message. If sending fails, the text returns to the prompt, with what was attached.
---@param text string
---@param delivery "steer"|"follow_up"
---@param verbatim? string Appended to the message without expanding `@` mentions.
function Chat:send(text, delivery, verbatim)
  if vim.trim(text) == "/tree" then
    return vim.cmd.AgentTree()
  end
  local items, origin, mentioned = self.collected, connection.origin(), context.gather(text, self.agent)
  self.collected, self.footer_message = {}, nil
  -- In the prompt, the mentions in `verbatim` would be expanded, so it comes back as an attachment.
  local attached = collected.union(items, { verbatim and { kind = "text", label = "details", text = verbatim } })
  local function keep_for_next_prompt()
    draft.save(origin.cwd, text)
    collected.save(origin.cwd, attached)
  end
  local release = connection.hold(keep_for_next_prompt)
  self:enqueue(function(done)
    local message = {
      text = text,
      typed = true,
      verbatim = verbatim,
      collected = items,
      context = mentioned,
      delivery = delivery,
    }
    local settings = { task_bound = false, checkout = self.checkout or "unless_edited" }
    local params = { target = self.agent, message = message, origin = origin, settings = settings }
    connection.call("send", params, function(sent, problem, code)
      release()
      if problem and self:is_gone() then
        keep_for_next_prompt()
        notify.error(problem .. "; the message will be in the next prompt")
      elseif problem then
        self:collect(attached)
        self:on_refused(text, delivery, problem, code)
      else
        if sent.is_message then
          collected.release(items)
        else
          self:collect(items)
        end
        self:on_sent(sent)
      end
      done()
    end)
  end)
  for _, win in ipairs(self.transcript.document:windows()) do
    self.transcript.document:to_end(win)
  end
end

--- Puts a message back in the prompt. If the user can remove the cause by a choice, it is then sent again.
---@private
---@param text string
---@param delivery "steer"|"follow_up"
---@param problem string
---@param code? rouse.ErrorCode
function Chat:on_refused(text, delivery, problem, code)
  self:make_buffers()
  local buf, other_text = self.prompt, prompt.text(self.prompt)
  prompt.prepend(buf, text)
  local returned = prompt.text(buf)
  self.footer_message = status.failure(problem)
  local function send_again()
    -- The user may have edited or deleted the prompt in the meantime.
    if vim.api.nvim_buf_is_loaded(buf) and prompt.text(buf) == returned then
      prompt.clear(buf)
      prompt.prepend(buf, other_text)
      self:send(text, delivery)
    end
  end
  if code == "no_model" then
    models.offer(send_again)
  elseif code == "edited" then
    checkouts.ask(problem, function(checkout)
      if checkout then
        self.checkout, self.footer_message = checkout, nil
        self.changed()
        send_again()
      end
    end)
  elseif vim.fn.bufwinid(self.transcript.document.buf) == -1 then
    notify.error(problem)
  end
end

---@private
---@param sent rouse.Sent
function Chat:on_sent(sent)
  self.checkout = nil
  self:set_agent(sent.id)
  self.footer_message = sent.output and status.output(sent.output)
  self:return_to_prompt({ sent.draft })
end

--- Makes a request that changes the conversation and is answered like a message.
---@private
---@param method string
---@param params fun(): table Called once the queued requests have decided which agent the chat has.
function Chat:change(method, params)
  self:enqueue(function(done)
    connection.call(method, params(), function(sent, problem)
      if problem then
        self.footer_message = status.failure(problem)
      else
        self:on_sent(sent)
      end
      done()
    end)
  end)
end

--- Starts a conversation if the chat has none.
---@param settings { model?: string, thinking?: string }
function Chat:configure(settings)
  self:change("configure", function()
    local all = vim.tbl_extend("error", settings, { checkout = not self.agent and self.checkout or nil })
    return { target = self.agent, origin = connection.origin(), settings = all }
  end)
end

--- Leaves plan mode, and tells the agent to do what it has planned.
function Chat:carry_out_plan()
  local row = self.agent and store.rows[self.agent]
  if not (row and row.after_plan) then
    return notify.info("this chat is not in plan mode")
  end
  self:configure({ approval = row.after_plan })
  self:send("Carry out the plan.", "steer")
end

--- Finds out which mode a new conversation would have, for the bar to show. This also reconnects, in case the host
--- was stopped.
function Chat:read_default_mode()
  connection.call("default_mode", { origin = connection.origin() }, function(mode)
    self.default_mode = mode
    self.changed()
  end)
end

--- Goes on from an earlier point, in this conversation or in a fork of it.
---@param how "go_back"|"fork"
---@param point integer
function Chat:go_on_from(how, point)
  self:change(how, function()
    return { agent = self.agent, point = point }
  end)
end

--- Calls back after the queued requests have finished, if the chat then has an agent.
---@param callback fun(chat: rouse.Chat)
function Chat:with_agent(callback)
  self:enqueue(function(done)
    if self.agent then
      callback(self)
    else
      notify.info("this tab page has no agent")
    end
    done()
  end)
end

---@param delivery "steer"|"follow_up"
function Chat:submit(delivery)
  local text = prompt.text(self.prompt)
  if text ~= "" or #self.collected > 0 then
    history.add(text)
    prompt.clear(self.prompt)
    self:send(text, delivery)
  end
end

--- Whether the user will not see this chat's prompt again.
---@private
---@return boolean
function Chat:is_gone()
  return self.is_discarded or vim.v.exiting ~= vim.NIL
end

--- Puts text back in the prompt, or keeps it for the next prompt if this one has gone.
---@param texts string[]
function Chat:return_to_prompt(texts)
  if self:is_gone() then
    return draft.save(self.dir, table.concat(texts, "\n\n"))
  end
  self:make_buffers()
  prompt.prepend(self.prompt, table.concat(texts, "\n\n"))
end

---@param with_work boolean
function Chat:stop(with_work)
  self:with_agent(function()
    connection.request("stop", { agent = self.agent, work = with_work }, function(unseen)
      self:return_to_prompt(unseen)
    end)
  end)
end

return Chat
