--- What each `:Agent…` command but `:AgentGit` does, and how its arguments complete. `plugin/rouse.lua` declares them.
--- A view that must open a view of a higher layer gets a callback from here.
local attach = require("rouse.work.attach")
local board = require("rouse.work.board")
local chats = require("rouse.chat")
local connection = require("rouse.host.connection")
local context = require("rouse.chat.context")
local install = require("rouse.host.install")
local launch = require("rouse.host.launch")
local models = require("rouse.chat.models")
local notify = require("rouse.ui.notify")
local panel = require("rouse.work.panel")
local picker = require("rouse.work.picker")
local questions = require("rouse.work.questions")
local resume = require("rouse.chat.resume")
local review = require("rouse.review")
local rewrite = require("rouse.chat.rewrite")
local store = require("rouse.host.store")
local tree = require("rouse.chat.tree")
local usage_report = require("rouse.work.usage_report")

local M = {}

---@alias rouse.Arguments vim.api.keyset.create_user_command.command_args

---@class rouse.Command
---@field run fun(arguments: rouse.Arguments)
---@field complete? fun(lead: string, line: string): string[]

---@type rouse.Views
local VIEWS = {
  show_chat = chats.show,
  send = chats.send,
  start = chats.start,
  review = review.open,
  give_back = function(agent, messages)
    chats.show(agent):return_to_prompt(messages)
  end,
}

---@type table<string, rouse.Command>
local COMMANDS = {
  Agent = {
    run = chats.open,
    complete = function(lead)
      return context.complete(lead, chats.agent())
    end,
  },
  AgentNew = {
    run = chats.new,
    complete = function(lead)
      return lead ~= "" and vim.startswith("++worktree", lead) and { "++worktree" } or context.complete(lead)
    end,
  },
  AgentAdd = {
    run = chats.add,
    complete = function(lead)
      return vim.fn.getcompletion(lead, "file")
    end,
  },
  AgentEdit = {
    run = function(arguments)
      local row = store.rows[chats.agent()]
      rewrite.start(arguments.line1, arguments.line2, arguments.args, row and row.model)
    end,
    complete = function()
      return {}
    end,
  },
  AgentResume = {
    run = function(arguments)
      resume.find(arguments.args, function(agent)
        chats.show(agent, arguments.smods)
      end)
    end,
    complete = picker.complete_agents,
  },
  AgentStop = { run = chats.stop },
  AgentReload = { run = chats.reload },
  AgentReview = { run = review.command, complete = picker.complete_agents },
  AgentUndo = { run = review.undo },
  AgentRedo = { run = review.redo },
  AgentUsage = { run = usage_report.show },
  AgentTree = {
    run = function()
      chats.with_agent(function(chat)
        tree.open(chat, review.restore)
      end)
    end,
  },
  AgentAnswer = {
    run = function()
      questions.pick(chats.show)
    end,
  },
  AgentBoard = {
    run = function(arguments)
      board.open(VIEWS, arguments.smods)
    end,
  },
  AgentList = {
    run = function(arguments)
      picker.open(VIEWS, arguments.smods)
    end,
  },
  AgentAttach = {
    run = function(arguments)
      ---@param row rouse.Row
      local function open(row)
        attach.open(row, chats.show, arguments.smods)
      end
      if arguments.args == "" then
        picker.pick("Attach to", open)
      else
        connection.request("find", { target = arguments.args }, open)
      end
    end,
    complete = picker.complete_work,
  },
  AgentPanel = {
    run = function()
      local chat = chats.existing()
      panel.toggle(chat and chat.transcript, chats.show)
    end,
  },
  AgentModel = {
    run = function(arguments)
      models.command(arguments, chats.use_model)
    end,
    complete = models.complete,
  },
  AgentBuild = {
    run = function()
      install.build(function()
        if connection.host then
          launch.upgrade()
        end
      end)
    end,
  },
}

---@param name string
---@param arguments rouse.Arguments
function M.run(name, arguments)
  notify.config_problems()
  COMMANDS[name].run(arguments)
end

--- The 'operatorfunc' of `<Plug>(rouse-edit)`.
function M.edit_operator()
  vim.cmd("'[,']AgentEdit")
end

---@param name string
---@param lead string
---@param line string
---@return string[]
function M.complete(name, lead, line)
  return COMMANDS[name].complete(lead, line)
end

return M
