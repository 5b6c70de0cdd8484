-- lazy.nvim runs this file in a coroutine after each install and update, and shows each yielded message.
local root = vim.fs.dirname(debug.getinfo(1, "S").source:sub(2))
local executable = dofile(vim.fs.joinpath(root, "lua/rouse/host/executable.lua"))

--- Yields a step's progress until it has finished, and returns its result.
---@param step fun(on_progress: fun(line: string), on_finish: fun(result: any))
---@return any
local function await(step)
  local progress, shown, finished
  step(function(line)
    progress = line
  end, function(result)
    finished = { result }
  end)
  while not finished do
    local message = progress ~= shown and progress or nil
    shown = progress
    coroutine.yield(message)
  end
  return finished[1]
end

local is_current = await(function(_, on_finish)
  executable.check(root, on_finish)
end)
local not_downloaded = not is_current
  and await(function(...)
    executable.download(root, vim.tbl_get(vim.g, "rouse", "releases"), ...)
  end)
if not_downloaded then
  coroutine.yield(not_downloaded .. "; building instead")
  local not_built = await(function(...)
    executable.build(root, ...)
  end)
  if not_built then
    error(not_downloaded .. "\n" .. not_built, 0)
  end
end
