--- Chooses random steps, and plays them in whichever of rouse and Fugitive this Neovim has. See `fugitive.rs`.
local M = {}

local is_fugitive = vim.g.loaded_fugitive ~= nil

--- A step is a shell command, an Ex command in a file, or keys on a line of the status.
---@class Step
---@field shell? string
---@field file? string
---@field command? string
---@field keys? string
---@field section? string
---@field item? string How the line ends. Without it, the cursor is on the heading.
---@field hunk? integer Shows the file's diff, and goes to this hunk.
---@field changes? [integer, integer] Selects from one changed line of that hunk to another.

---@param command string
---@return string[]
local function lines_of(command)
  return vim.split(vim.system({ "sh", "-c", command }):wait().stdout or "", "[\n%z]", { trimempty = true })
end

---@param arguments string Those of `git diff`.
---@return boolean
local function has_changes(arguments)
  return lines_of("git diff --name-only " .. arguments)[1] ~= nil
end

--- Unstaging everything would end a merge under Fugitive, and not under rouse.
---@return boolean
local function is_merging()
  return lines_of("git rev-parse -q --verify MERGE_HEAD || git rev-parse -q --verify REVERT_HEAD")[1] ~= nil
end

local function pick(list)
  return list[math.random(math.max(#list, 1))]
end

local serial = 0

---@return Step
local function edit()
  serial = serial + 1
  local file = vim.fn.shellescape(pick(lines_of("git ls-files -z | xargs -0r ls 2>/dev/null")) or "a")
  local lines = ("sed -i '%ds/$/ %d/; %dd; %da new %d' %s"):format(
    math.random(30),
    serial,
    math.random(30),
    math.random(30),
    serial,
    file
  )
  local others = { "rm " .. file, "chmod +x " .. file, ("seq -f 'n%d %%g' 5 > n%d"):format(serial, serial) }
  return { shell = math.random(3) > 1 and lines or pick(others) }
end

--- The files of each section, as both plugins list them.
---@return { section: string, item: string, status: string }[]
local function files()
  local found, is_old_name = {}, false
  for _, record in ipairs(lines_of("git status --porcelain -z")) do
    local staged, unstaged, path = record:match("^(.)(.) (.*)")
    if is_old_name then
      staged = nil
    elseif staged == "?" or staged == "U" or unstaged == "U" then
      table.insert(
        found,
        { section = staged == "?" and "Untracked" or "Conflicted", item = path, status = staged .. unstaged }
      )
    else
      table.insert(found, staged ~= " " and { section = "Staged", item = path, status = staged } or nil)
      table.insert(found, unstaged ~= " " and { section = "Unstaged", item = path, status = unstaged } or nil)
    end
    is_old_name = staged ~= nil and (staged == "R" or unstaged == "R")
  end
  return found
end

---@return Step?
local function on_file()
  local step = pick(files())
  if step then
    local keys =
      { Untracked = { "s", "-", "X", "I", "gI:wq\r" }, Staged = { "u", "-", "X" }, Conflicted = { "2X", "3X", "s" } }
    step.keys = pick(keys[step.section] or { "s", "-", "X" })
  end
  return step
end

---@return Step?
local function on_hunk()
  local step = pick(vim.tbl_filter(function(file)
    return file.status == "M"
  end, files()))
  -- Fugitive cannot discard a staged hunk of a file that has other changes.
  local may_discard = step and (step.section ~= "Staged" or not has_changes("-- " .. vim.fn.shellescape(step.item)))
  local cached = step and step.section == "Staged" and "--cached" or ""
  local hunks = step and #lines_of(("git diff %s -- %s | grep ^@@"):format(cached, vim.fn.shellescape(step.item)))
  if step and hunks > 0 then
    step.hunk, step.keys =
      math.random(hunks), pick({ "-", step.section == "Staged" and "u" or "s", may_discard and "X" or nil })
    step.changes = math.random(2) == 1 and { math.random(3), math.random(3) } or nil
    return step
  end
end

---@return Step?
local function on_heading()
  local file = pick(files())
  local fits = file and (file.section == "Unstaged" or (file.section == "Staged" and not is_merging()))
  return fits and { section = file.section, keys = "-" } or nil
end

---@return Step?
local function on_commit()
  local subject = pick(lines_of("git log --no-merges --format=%h @{upstream}.. 2>/dev/null"))
  local keys = { "crc", "crn", "ri", "rf", "coo" }
  -- Fugitive changes the todo's first step, which after a merge may be another commit's.
  if not lines_of("git log --merges @{upstream}..")[1] then
    vim.list_extend(keys, { "rw", "rd", "rm" })
  end
  -- With nothing to commit, Fugitive would go on to the rebase, and rouse would not.
  keys = has_changes("--cached") and { "cf\r", "cs\r", "cA\r", "cF\r", "cS\r", "crn" } or keys
  return subject and { section = "Unpushed", hash = subject, keys = pick(keys) }
end

---@return Step
local function anywhere()
  local keys = { "cc", "cvc", "ca", "ce", "cw", "czz", "1czz", "czw", "czp", "czP", "cza", "czA", "ru" }
  table.insert(keys, not is_merging() and "U" or nil)
  return { keys = pick(keys) }
end

---@return Step?
local function in_file()
  serial = serial + 1
  local file = pick(lines_of("git ls-files -z | xargs -0r ls 2>/dev/null"))
  local commands = {
    ("call setline(9, 'typed %d') | Gwrite"):format(serial),
    ("execute 'Gedit :%%' | call setline(3, 'staged %d') | write"):format(serial),
    "execute 'Gread' | write",
    "execute 'Gread HEAD:%' | write",
    "execute 'Gedit HEAD:%' | Gwrite!",
    -- Only rouse would make a missing directory.
    ("GMove %sm%d"):format(vim.fn.isdirectory("d") == 1 and "d/" or "", serial),
    ("GRename r%d"):format(serial),
    "GDelete",
    "GRemove!",
  }
  return file and { file = file, command = pick(commands) }
end

---@return Step
function M.choose()
  local makers =
    { edit, edit, edit, on_file, on_file, on_hunk, on_hunk, on_hunk, on_heading, on_commit, anywhere, in_file }
  if vim.uv.fs_stat(".git/rebase-merge") then
    makers = {
      on_file,
      function()
        return { keys = pick({ "rr", "rr", "rs", "ra" }) }
      end,
    }
  elseif lines_of("git ls-files --unmerged")[1] then
    makers = { on_file }
  elseif not lines_of("git branch --show-current")[1] then
    return { keys = "co main\r" }
  elseif not has_changes("HEAD") and math.random(2) == 1 then
    return math.random(2) == 1 and on_commit() or { keys = pick({ "cm other\r", "r other\r" }) }
  elseif math.random(12) == 1 then
    return { keys = "c -am all\r" }
  end
  return pick(makers)() or M.choose()
end

local calls = 0
if not is_fugitive then
  local connection = require("rouse.host.connection")
  local call = connection.call
  ---@diagnostic disable-next-line: duplicate-set-field
  function connection.call(method, params, callback)
    calls = calls + 1
    call(method, params, function(...)
      pcall(callback, ...)
      -- A task takes its next step one turn later.
      vim.schedule(function()
        calls = calls - 1
      end)
    end)
  end
end

---@return boolean
local function is_idle()
  return calls == 0
    and not vim.iter(vim.api.nvim_list_chans()):any(function(channel)
      return channel.stream == "job"
    end)
end

---@return integer?
local function message_window()
  return vim.iter(vim.api.nvim_list_wins()):find(function(win)
    return vim.list_contains({ "gitcommit", "gitrebase" }, vim.bo[vim.api.nvim_win_get_buf(win)].filetype)
  end)
end

--- Yields until Neovim waits for a key. Fugitive reads keys of its own while git runs, so none may be typed before.
local function pause()
  local playing = coroutine.running()
  vim.defer_fn(function()
    vim.api.nvim_create_autocmd("SafeState", {
      once = true,
      callback = vim.schedule_wrap(function()
        assert(coroutine.resume(playing))
      end),
    })
  end, 2)
  coroutine.yield()
end

---@param keys string
local function press(keys)
  vim.api.nvim_feedkeys(keys, "mt", false)
  pause()
end

--- Waits for git, and accepts each message and todo that it opens.
local function settle()
  while true do
    while not (message_window() or is_idle()) do
      pause()
    end
    local win = message_window()
    if not win then
      return
    end
    vim.api.nvim_set_current_win(win)
    press(vim.bo.filetype == "gitcommit" and "ggA edited\27:wq\r" or ":wq\r")
  end
end

---@param step Step
local function go_to(step)
  local section = is_fugitive and step.section == "Conflicted" and "Unstaged" or step.section
  assert(vim.fn.search("^" .. section, "cw") > 0, "no section " .. section)
  if step.item or step.hash then
    assert(vim.fn.search(step.hash and "^" .. step.hash or [[\V ]] .. step.item .. [[\$]], "W") > 0, "no such item")
  end
  if step.hunk then
    press(">")
    settle()
    for _ = 1, step.hunk do
      vim.fn.search("^@@", "W")
    end
  end
end

--- The keys that select changed lines of the hunk under the cursor.
---@param changes [integer, integer]
---@return string
local function selecting(changes)
  local changed, line = {}, vim.fn.line(".") + 1
  while vim.fn.getline(line):find("^[-+ ]") do
    changed[#changed + 1], line = vim.fn.getline(line):find("^[-+]") and line or nil, line + 1
  end
  return ("%dGV%dG"):format(changed[math.min(changes[1], #changed)], changed[math.min(changes[2], #changed)])
end

---@param step Step
local function play(step)
  vim.cmd("silent! tabonly! | silent! only! | enew! | silent! %bwipeout!")
  -- Fugitive cannot discard a staged hunk while the index has outdated timestamps.
  lines_of("git update-index -q --refresh")
  if step.shell then
    lines_of(step.shell)
  elseif step.file then
    vim.cmd.edit(vim.fn.fnameescape(step.file))
    press(":" .. step.command .. "\r")
  else
    press(":Git\r")
    settle()
    if step.section then
      go_to(step)
    end
    press((step.changes and selecting(step.changes) or "") .. step.keys)
  end
  settle()
  -- Refusals are part of the game, since only their effect on the repository is compared. Faults are not.
  if is_fugitive then
    vim.cmd("messages clear")
  end
  vim.v.errmsg = ""
end

--- Starts to play a step. `M.is_playing` is false once it is over.
---@param step Step
function M.play(step)
  M.is_playing = true
  coroutine.wrap(function()
    play(step)
    M.is_playing = false
  end)()
end

return M
