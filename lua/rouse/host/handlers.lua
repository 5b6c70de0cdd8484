--- Every function that the host may call, by the name that the host uses.
local buffers = require("rouse.editor.buffers")
local language = require("rouse.editor.language")
local watch = require("rouse.editor.language.watch")

local M = {}

---@alias rouse.Handler fun(argument: any, done: fun(result: any, problem?: string))

--- The handlers that are `false` here belong to higher layers, which register them when they load. `rouse.git` is
--- loaded before any git command starts, `rouse.chat` before any agent is shown, and `rouse.work.questions` by
--- everything that connects to the host.
---@type table<string, rouse.Handler|false>
local handlers = {
  ["buffers.clashed"] = buffers.clashed,
  ["buffers.flush"] = buffers.flush,
  ["buffers.follow"] = buffers.follow,
  ["buffers.merged"] = buffers.merged,
  ["buffers.replace"] = buffers.replace,
  ["buffers.save"] = buffers.save,
  ["buffers.unsaved"] = buffers.unsaved,
  ["chat.hand_over"] = false,
  ["git.prompts.edit"] = false,
  ["git.prompts.secret"] = false,
  ["git.run.progress"] = false,
  ["git.run.wants_terminal"] = false,
  ["language.introduced"] = watch.introduced,
  ["language.query"] = language.query,
  ["language.watch"] = watch.begin,
  ["questions.present"] = false,
}

---@param name string
---@param handler rouse.Handler
function M.register(name, handler)
  assert(handlers[name] ~= nil, "the host never calls " .. name)
  handlers[name] = handler
end

---@param name string
---@param argument any
---@param done fun(result: any, problem?: string)
function M.run(name, argument, done)
  assert(handlers[name], "there is no handler for " .. name)(argument, done)
end

return M
