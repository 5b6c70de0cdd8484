-- How long opening the status and staging a file hold the editor, beside Fugitive. Run it with `make bench-git`.
local ROUNDS, FILES, CHANGED = 7, 30000, 2000

local root, scratch = vim.fn.getcwd(), vim.fn.tempname()
local fugitive = vim.env.FUGITIVE or "/usr/share/vim-fugitive"

---@param script string
local function sh(script)
  local result = vim.system({ "bash", "-ec", script }):wait()
  assert(result.code == 0, result.stderr)
end

local function make_repository()
  for name, value in pairs({ HOME = scratch, XDG_STATE_HOME = scratch .. "/state", XDG_CONFIG_HOME = scratch .. "/config" }) do
    vim.env[name] = value
  end
  vim.fn.mkdir(scratch .. "/config/rouse", "p")
  vim.fn.writefile({ "usage.codex = false" }, scratch .. "/config/rouse/config.toml")
  vim.fn.mkdir(scratch .. "/repo")
  vim.fn.chdir(scratch .. "/repo")
  local paths = {}
  for n = 1, FILES do
    paths[n] = ("dir%03d/file%05d.txt"):format(n % 300, n)
    vim.fn.mkdir(vim.fs.dirname(paths[n]), "p")
    vim.fn.writefile({ "file " .. n, "second line" }, paths[n], "S")
  end
  sh("git init -q; git add .; git -c user.name=B -c user.email=b@example.com -c gc.auto=0 commit -qm first")
  for n = 1, FILES, FILES / CHANGED do
    vim.fn.writefile({ "changed" }, paths[n], "aS")
  end
end

--- The longest time for which the main loop did not turn, and the time until the text was there, in ms.
---@param act fun()
---@param wanted string
---@return number[]
local function measure(act, wanted)
  local started = vim.uv.hrtime()
  local last, longest = started, 0
  act()
  assert(vim.wait(60000, function()
    local now = vim.uv.hrtime()
    longest = math.max(longest, now - last)
    local found = vim.fn.search(wanted, "nw") > 0
    last = vim.uv.hrtime()
    return found
  end, 1))
  return { longest / 1e6, (last - started) / 1e6 }
end

---@param command string
---@return table<string, number[]>
local function round(command)
  sh("git reset -q")
  local status = measure(function()
    vim.cmd(command)
  end, "^Unstaged (2000)")
  vim.fn.search("^M ")
  local stage = measure(function()
    vim.cmd.normal("s")
  end, "^Staged (1)")
  vim.cmd("bwipeout")
  return { status = status, stage = stage }
end

---@param rounds table<string, number[]>[]
---@param step string
---@param figure integer
---@return number
local function median(rounds, step, figure)
  local values = vim.tbl_map(function(each)
    return each[step][figure]
  end, rounds)
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

local function main()
  assert(vim.uv.fs_stat(fugitive), "install vim-fugitive, or set FUGITIVE to its directory")
  vim.opt.runtimepath:prepend({ root, fugitive })
  vim.cmd("runtime! plugin/rouse.lua plugin/fugitive.vim")
  make_repository()
  local ours, theirs = {}, {}
  for n = 1, ROUNDS do
    ours[n], theirs[n] = round("AgentGit"), round("Git")
  end
  io.write("step    rouse held  Fugitive held  ratio  rouse drawn after\n")
  for _, step in ipairs({ "status", "stage" }) do
    local held, peer = median(ours, step, 1), median(theirs, step, 1)
    io.write(("%-6s  %7.1f ms  %10.1f ms  %5.3f  %14.1f ms\n"):format(step, held, peer, held / peer, median(ours, step, 2)))
  end
  io.write(("The first status, which loads the plugin and starts the host, held for %.1f ms.\n"):format(ours[1].status[1]))
end

local ok, problem = pcall(main)
vim.system({ root .. "/target/release/rouse", "host", "stop" }):wait()
io.stderr:write(ok and "" or tostring(problem) .. "\n")
vim.cmd(ok and "qall!" or "cquit")
