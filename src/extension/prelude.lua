--- Sets up an extension's globals. Returns the table that collects the extension's registrations, and a
--- function that builds a `ctx`.
local native, actions, events, directory = ...

local registered = { tools = {}, commands = {}, handlers = {}, closed = false }
local protected_call, protected_xcall = pcall, xpcall

---@param ok boolean
---@return boolean, any ...
local function unless_overdue(ok, ...)
  if not ok and native.is_overdue() then
    error(..., 0)
  end
  return ok, ...
end

--- Wraps a `ctx` function so that its failure is raised as an error at the caller's line.
---@param action fun(...: any): string?, any
---@param scope? userdata
---@return function
local function raising(action, scope)
  return function(...)
    local problem, result = action(scope, ...)
    if problem then
      error(problem, 2)
    end
    return result
  end
end

---@param holds any
---@param problem string
local function check(holds, problem)
  if registered.closed or not holds then
    error(registered.closed and "register things while the file loads, not later" or problem, 3)
  end
end

---@param spec any
---@return boolean
local function is_named(spec)
  return type(spec) == "table" and type(spec.name) == "string" and #spec.name <= 64 and spec.name:find("^[%w_-]+$")
end

local rouse = { json = { encode = raising(native.encode), decode = raising(native.decode) } }

function rouse.tool(spec)
  check(is_named(spec), "a tool needs a `name` of letters, digits, _ and -")
  check(type(spec.description) == "string", "a tool needs a `description`")
  check(type(spec.parameters or {}) == "table", "`parameters` must be a JSON Schema, as a table")
  check(type(spec.run) == "function", "a tool needs a `run` function")
  table.insert(registered.tools, spec)
end

function rouse.command(spec)
  check(is_named(spec), "a command needs a `name` of letters, digits, _ and -")
  check(type(spec.description or "") == "string", "`description` must be text")
  check(type(spec.run) == "function", "a command needs a `run` function")
  table.insert(registered.commands, spec)
end

function rouse.on(event, handler)
  local is_known = false
  for _, known in ipairs(events) do
    is_known = is_known or known == event
  end
  check(is_known, ("there is no event `%s`; there are %s"):format(event, table.concat(events, ", ")))
  check(type(handler) == "function", "a handler must be a function")
  table.insert(registered.handlers, { name = event, run = handler })
end

local globals = package.loaded._G
globals.rouse, globals.print = rouse, native.print
function globals.pcall(...)
  return unless_overdue(protected_call(...))
end
function globals.xpcall(...)
  return unless_overdue(protected_xcall(...))
end

-- These functions could exit the host or run a command outside a job, and a coroutine could yield for ever.
globals.os.exit, globals.os.execute, globals.io.popen = nil, nil, nil
globals.coroutine, globals.package.loaded.coroutine = nil, nil
globals.package.path = directory .. "/?.lua;" .. directory .. "/?/init.lua"

local process_functions = actions.process
actions.process = process_functions.start

--- Makes the table that `ctx.process` returns, whose functions can be called with a dot or with a colon.
---@param handle userdata
---@return table
local function as_process(handle)
  local process = {}
  for _, name in ipairs({ "read", "write", "close" }) do
    process[name] = function(argument, after_colon)
      if argument == process then
        argument = after_colon
      end
      local problem, result, why_none = process_functions[name](handle, argument)
      if problem then
        error(problem, 2)
      elseif why_none then
        return nil, why_none
      end
      return result
    end
  end
  return process
end

---@param scope userdata
---@param ctx table
---@return table
local function complete(scope, ctx)
  for name, action in pairs(actions) do
    ctx[name] = raising(action, scope)
  end
  function ctx.process(...)
    local problem, handle = actions.process(scope, ...)
    return problem and error(problem, 2) or as_process(handle)
  end
  return ctx
end

return registered, complete
