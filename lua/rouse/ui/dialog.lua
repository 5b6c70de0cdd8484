--- Questions from the host to the user. A question waits for a pause in typing, so that the dialog never takes a key
--- meant for a file.
local Queue = require("rouse.ui.queue")
local attention = require("rouse.ui.attention")
local format = require("rouse.ui.format")

local M = {}

local queue = Queue.new()

---@return boolean
local function is_at_empty_prompt()
  return vim.bo.filetype == "rouse-prompt" and vim.fn.wordcount().words == 0
end

--- Shows dialogs one at a time, because opening a picker closes the previous picker.
---@param show fun(answered: fun(answer: any))
---@param done fun(answer: any)
local function enqueue(show, done)
  queue:push(function(show_next)
    ---@param answer any
    local function answered(answer)
      done(answer)
      vim.schedule(show_next)
    end
    attention.when(is_at_empty_prompt, function()
      -- CTRL-C at Neovim's built-in prompt raises an error, which counts as no answer.
      if not pcall(show, answered) then
        answered(nil)
      end
    end)
  end)
end

---@param question { prompt: string, offered: string[] }
---@param done fun(choice?: string)
function M.select(question, done)
  enqueue(function(answered)
    local options = { prompt = format.printable(question.prompt), format_item = format.printable }
    vim.ui.select(question.offered, options, answered)
  end, done)
end

---@param question { prompt: string, offered: any }
---@param done fun(text?: string)
function M.input(question, done)
  enqueue(function(answered)
    local default = type(question.offered) == "string" and question.offered or nil
    vim.ui.input({ prompt = vim.trim(format.printable(question.prompt)) .. " ", default = default }, answered)
  end, done)
end

return M
