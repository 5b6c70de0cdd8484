--- Every function that the host may call, by the name that the host uses.
local buffers = require("rouse.editor.buffers")
local dialog = require("rouse.ui.dialog")
local language = require("rouse.editor.language")

local M = {}

---@alias rouse.Handler fun(argument: any, done: fun(result: any, problem?: string))

--- `rouse.git` is in a higher layer, so it registers its handlers when it loads. The host calls them only for
--- a git command that this Neovim started, by which time they are registered.
---@type table<string, rouse.Handler|false>
local handlers = {
  ["buffers.clashed"] = buffers.clashed,
  ["buffers.follow"] = buffers.follow,
  ["buffers.merged"] = buffers.merged,
  ["buffers.offer_save"] = buffers.offer_save,
  ["buffers.replace"] = buffers.replace,
  ["buffers.unsaved"] = buffers.unsaved,
  ["dialog.input"] = dialog.input,
  ["dialog.select"] = dialog.select,
  ["git.prompts.edit"] = false,
  ["git.prompts.secret"] = false,
  ["git.run.progress"] = false,
  ["git.run.wants_terminal"] = false,
  ["language.introduced"] = language.introduced,
  ["language.query"] = language.query,
  ["language.watch"] = language.watch,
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
