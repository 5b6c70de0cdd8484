--- Plays a scenario in a coroutine, so that the main loop turns and redraws as it does for a user, and times it.
local M = {}

local CLOCK_TICKS_PER_SECOND = 100

---@return number seconds
local function now()
  return vim.uv.hrtime() / 1e9
end

--- The CPU time so far of both halves of the editor: this server, and its parent, which draws on the terminal.
---@return number seconds
local function cpu()
  local own = vim.uv.getrusage()
  local stat = vim.fn.readfile(("/proc/%d/stat"):format(vim.uv.os_getppid()))[1]
  local fields = vim.split(stat:match("%) (.*)"), " ")
  local drawing = (fields[12] + fields[13]) / CLOCK_TICKS_PER_SECOND
  return drawing + own.utime.sec + own.stime.sec + (own.utime.usec + own.stime.usec) / 1e6
end

---@param ms integer
local function pause(ms)
  local scenario = coroutine.running()
  vim.defer_fn(function()
    coroutine.resume(scenario)
  end, ms)
  coroutine.yield()
end

local deadline

--- The clocks start just before `act`, and stop once `is_over` holds and the screen has been redrawn.
--- A gap is the time between two turns of a timer on the main loop, so it is never much under `interval_ms`.
---@param act fun()
---@param is_over fun(): boolean?
---@param interval_ms? integer
---@return { time: number, cpu: number, held: number, p99: number } # In seconds; `held` is the longest gap.
function M.measure(act, is_over, interval_ms)
  local cpu_before, began = cpu(), now()
  local last, gaps = began, {}
  act()
  repeat
    assert(last < deadline, "gave up waiting")
    pause(interval_ms or 1)
    local over = is_over()
    if over then
      vim.cmd.redraw()
    end
    table.insert(gaps, now() - last)
    last = now()
  until over
  local used = cpu() - cpu_before
  table.sort(gaps)
  return { time = last - began, cpu = used, held = gaps[#gaps], p99 = gaps[math.ceil(#gaps * 0.99)] }
end

--- Calls the function that `scenario` names as `module.function`, saves its result or error as JSON, and quits.
---@param brief { scenario: string, given: table, outcome: string, patience: number }
function M.play(brief)
  local module, name = brief.scenario:match("(.*)%.(.*)")
  deadline = now() + brief.patience
  coroutine.wrap(function()
    pause(0)
    vim.cmd.redraw()
    local ok, result = pcall(function()
      return require(module)[name](brief.given)
    end)
    vim.fn.writefile({ vim.json.encode(ok and result or { error = result }) }, brief.outcome)
    vim.cmd("qall!")
  end)()
end

return M
