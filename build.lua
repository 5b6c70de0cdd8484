-- lazy.nvim runs this in a coroutine after each install and update, and shows whatever it yields.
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
  local news = progress ~= shown and progress or nil
  shown = progress
  coroutine.yield(news)
end
if failure then
  error(failure, 0)
end
