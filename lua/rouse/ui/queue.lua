--- A queue of asynchronous steps. Each step starts after the previous step has called `done`.

---@alias rouse.Step fun(done: fun())

---@class rouse.Queue
---@field private steps rouse.Step[] The first step is the running step.
local Queue = {}
Queue.__index = Queue

---@return rouse.Queue
function Queue.new()
  return setmetatable({ steps = {} }, Queue)
end

--- Adds a step, and starts the step at once if the queue is empty.
---@param step rouse.Step
function Queue:push(step)
  local function done()
    table.remove(self.steps, 1)
    if self.steps[1] then
      self.steps[1](done)
    end
  end
  table.insert(self.steps, step)
  if #self.steps == 1 then
    step(done)
  end
end

return Queue
