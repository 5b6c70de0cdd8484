--- Steps that need the host, written in a straight line.
---
--- In a task, `await`, `pause` and `pace` yield to the editor. Anywhere else `await` holds the editor, which is only for
--- reading the one object that the next command of a chain needs.
local notify = require("rouse.ui.notify")

local M = {}

local LONGEST_WAIT_MS = 5000
local SLICE_NS = 1.5e6

--- The function that resumes each task.
---@type table<thread, fun(...)>
local tasks = {}

--- Ends the current command, key or task with a message for the user.
---@param problem string
---@return any
function M.fail(problem)
  -- selene: allow(incorrect_standard_library_use)
  return error({ problem = problem }, 0)
end

--- Like `assert`, with a message for the user.
---@generic T
---@param value? T
---@param problem string
---@return T
function M.need(value, problem)
  return value or M.fail(problem)
end

---@param failure string|{ problem: string }
---@return string
local function describe(failure)
  return type(failure) == "table" and failure.problem or tostring(failure):match("E%d+: [^\n]*") or tostring(failure)
end

--- Runs a key's action, and shows its failure.
---@param action fun()
function M.try(action)
  local ok, failure = pcall(action)
  if not ok then
    notify.error(describe(failure))
  end
end

--- Runs a command's action. A failure is an error of Vim's own, because only that stops the rest of a chain.
---@param action fun()
function M.try_command(action)
  local ok, failure = pcall(action)
  if not ok then
    vim.api.nvim_echo({ { "rouse: " .. describe(failure) } }, true, { err = true })
  end
end

--- Starts a task, which runs at once up to its first `await`.
---@param action fun()
function M.spawn(action)
  local thread = coroutine.create(M.try)
  tasks[thread] = function(...)
    assert(coroutine.resume(thread, ...))
    if coroutine.status(thread) == "dead" then
      tasks[thread] = nil
    end
  end
  tasks[thread](action)
end

--- Holds the editor until a condition holds, and says whether it does.
---@param condition fun(): boolean
---@return boolean
local function hold(condition)
  local win = vim.api.nvim_get_current_win()
  local holds = vim.wait(LONGEST_WAIT_MS, condition, 1)
  -- The answer to an earlier command may have opened a window meanwhile.
  if win ~= vim.api.nvim_get_current_win() and vim.api.nvim_win_is_valid(win) then
    vim.api.nvim_set_current_win(win)
  end
  return holds
end

--- Returns what `start` passes to its callback, or fails with the problem.
---@param start fun(callback: rouse.Callback)
---@return any
function M.await(start)
  local resume, answer = tasks[coroutine.running() or false], nil
  if resume then
    start(vim.schedule_wrap(resume))
    answer = { coroutine.yield() }
  else
    start(function(...)
      answer = { ... }
    end)
    local has_come = hold(function()
      return answer ~= nil
    end)
    M.need(has_come, "git has not answered yet; try again")
  end
  ---@cast answer -nil
  return answer[2] and M.fail(answer[2]) or answer[1]
end

--- Lets the editor have a turn, in a task.
function M.pause()
  vim.defer_fn(tasks[coroutine.running()], 1)
  coroutine.yield()
end

--- Returns a function for a task's long loop to call in each round. It lets the editor have a turn now and then.
---@return fun()
function M.pace()
  local since = vim.uv.hrtime()
  return function()
    if vim.uv.hrtime() - since > SLICE_NS then
      M.pause()
      since = vim.uv.hrtime()
    end
  end
end

--- Unpacks the host's batches in a task, and calls `visit` for each record.
---@param batches string[]
---@param visit fun(record: any)
function M.each(batches, visit)
  local pace = M.pace()
  for _, batch in ipairs(batches) do
    for _, record in ipairs(vim.mpack.decode(batch)) do
      visit(record)
    end
    pace()
  end
end

return M
