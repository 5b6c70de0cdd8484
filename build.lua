-- lazy.nvim runs this file in a coroutine after each install and update, and shows each yielded message.
local root = vim.fs.dirname(debug.getinfo(1, "S").source:sub(2))
local cargo = dofile(vim.fs.joinpath(root, "lua/rouse/host/cargo.lua"))

local progress, finished, failure = "Building rouse", false, nil
cargo.build(root, function(line)
  progress = line
end, function(problem)
  finished, failure = true, problem
end)

local shown
while not finished do
  local message = progress ~= shown and progress or nil
  shown = progress
  coroutine.yield(message)
end
if failure then
  error(failure, 0)
end
