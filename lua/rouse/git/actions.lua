--- The actions of the status buffer. Their default keys follow Fugitive.
local chats = require("rouse.chat")
local keys = require("rouse.ui.keys")
local listing = require("rouse.git.listing")
local notify = require("rouse.ui.notify")
local output = require("rouse.git.output")
local places = require("rouse.git.place")
local run = require("rouse.git.run")
local versions = require("rouse.git.versions")
local windows = require("rouse.ui.windows")

local M = {}

---@alias rouse.Act fun(view: rouse.StatusView, row: rouse.GitRow)

---@param view rouse.StatusView
---@param line string
local function git(view, line)
  run.run(view.place, line)
end

--- The files or hunks under the cursor or in the Visual selection. Leaves Visual mode.
---@param view rouse.StatusView
---@return table[]
local function selected_targets(view)
  local cursor, other = vim.fn.line("."), vim.fn.line("v")
  if vim.fn.mode() == "n" then
    return listing.targets(view.rows, cursor)
  end
  vim.cmd.normal({ vim.keycode("<Esc>"), bang = true })
  return listing.targets(view.rows, math.min(cursor, other), math.max(cursor, other))
end

---@param view rouse.StatusView
---@param action "stage"|"unstage"|"discard"
---@param targets table[]
local function change(view, action, targets)
  if #targets > 0 then
    places.call(view.place, { op = "change", action = action, targets = targets }, function(recovery, problem)
      places.changed()
      if problem then
        notify.error(problem)
      elseif recovery then
        vim.notify(recovery)
      end
    end)
  end
end

---@param action? "stage"|"unstage"|"discard" With nil, staged targets are unstaged and others are staged.
---@return rouse.Act
local function changing(action)
  return function(view)
    local targets = selected_targets(view)
    change(view, action or (targets[1] and targets[1].section == "staged" and "unstage" or "stage"), targets)
  end
end

---@param wanted? boolean Whether to show the diff. With nil, the diff is toggled.
---@return rouse.Act
local function expanding(wanted)
  return function(view)
    for _, target in ipairs(selected_targets(view)) do
      local key = listing.file_key(target.section, target.path)
      local expand = wanted or (wanted == nil and not view.expanded[key])
      view.expanded[key] = expand and { section = target.section, path = target.path } or nil
    end
    view.update_diffs()
  end
end

--- Opens the row's file or commit. Returns the path if the row is a file.
---@param view rouse.StatusView
---@param row rouse.GitRow
---@param split? "split"|"vsplit"|"tab split"
---@return string?
local function open(view, row, split)
  local item = row.item
  if item and item.hash then
    run.show_commit(view.place, item.hash)
  elseif item then
    local path = vim.fs.joinpath(view.place.dir, item.path)
    windows.open_file(path, listing.line_in_file(row), split)
    return path
  end
end

---@param split? "split"|"vsplit"|"tab split"
---@return rouse.Act
local function opening(split)
  return function(view, row)
    open(view, row, split)
  end
end

---@param vertical boolean
---@return rouse.Act
local function comparing(vertical)
  return function(view, row)
    if row.item and row.item.path then
      for _, buf in ipairs(vim.fn.tabpagebuflist()) do
        if vim.b[buf].rouse_git and vim.b[buf].rouse_git.file and not vim.bo[buf].modified then
          vim.api.nvim_buf_delete(buf, {})
        end
      end
      vim.cmd.diffoff({ bang = true })
      local path = open(view, row)
      versions.diffsplit(
        { dir = view.place.dir, file = path },
        row.section == "staged" and { "HEAD", ":0" } or {},
        vertical
      )
    end
  end
end

---@param step 1|-1
---@param is_stop fun(row: rouse.GitRow, text: string): boolean?
---@param from? integer
---@return rouse.Act
local function moving(step, is_stop, from)
  return function(view)
    local left = vim.v.count1
    for line = (from or vim.fn.line(".")) + step, step > 0 and #view.rows or 1, step do
      if left > 0 and is_stop(view.rows[line], view.lines[line]) then
        vim.fn.cursor(line, 1)
        left = left - 1
      end
    end
  end
end

---@type fun(row: rouse.GitRow, text: string): boolean?
local function is_item(row, text)
  return row.item and (not row.number or vim.startswith(text, "@@"))
end

---@type fun(row: rouse.GitRow): boolean?
local function is_heading(row)
  return row.section and not row.item
end

--- Moves to the next or previous hunk, and expands the diff of a file when the cursor reaches the file.
---@param step 1|-1
---@return rouse.Act
local function moving_by_hunk(step)
  return function(view, row)
    local function is_closed(each)
      return each.item and each.item.path and not view.expanded[listing.file_key(each.section, each.item.path)]
    end
    if not (step > 0 and is_closed(row)) then
      moving(step, function(each, text)
        return is_closed(each) or (each.number and vim.startswith(text, "@@"))
      end)(view, row)
    end
    if is_closed(view.rows[vim.fn.line(".")]) then
      expanding(true)(view, row)
    end
  end
end

---@param ... string
---@return rouse.Act
local function jumping(...)
  local sections = { ... }
  return moving(1, function(row)
    return row.item and not row.number and vim.list_contains(sections, row.section)
  end, 0)
end

---@param line string
---@return rouse.Act
local function running(line)
  return function(view)
    git(view, line)
  end
end

--- Types an `:AgentGit` command for the user to finish, with the cursor between `before` and `after`.
---@param before string
---@param after? string
local function start_command_line(before, after)
  after = after or ""
  vim.api.nvim_feedkeys(
    ":AgentGit " .. before .. after .. vim.keycode("<Left>"):rep(vim.fn.strchars(after)),
    "ni",
    false
  )
end

---@type rouse.Act
local function fixup(view, row)
  if row.item and row.item.hash then
    git(view, "commit --fixup=" .. row.item.hash)
  else
    start_command_line("commit --fixup=")
  end
end

---@type rouse.Act
local function complete_line(_, row)
  local subject = row.item and (row.item.path and "./" .. row.item.path or row.item.hash)
  -- Leave out a name with a control character, which `nvim_feedkeys` would treat as a key.
  start_command_line("", subject and not subject:find("%c") and " " .. vim.fn.shellescape(subject) or "")
end

---@type rouse.Act
local function send_to_agent(view, row)
  local failure = run.failures[view.place.dir]
  if failure then
    failure()
  elseif row.section == "conflicted" then
    local paths = vim.tbl_map(function(target)
      return "- " .. target.path
    end, selected_targets(view))
    chats.send_task("Resolve these conflicts.", ("In %s:\n%s"):format(view.place.dir, table.concat(paths, "\n")))
  else
    notify.info("nothing has failed")
  end
end

---@type rouse.Act
local function pop_stash(view, row)
  git(
    view,
    "stash pop --index "
      .. (
        row.section == "stashes" and row.item and row.item.label:match("^[^:]+") or ("stash@{%d}"):format(vim.v.count)
      )
  )
end

--- Each entry has the action's name in `vim.g.rouse.keys`, its description, its function, and whether the
--- action also works on a Visual selection.
---@type [string, string, rouse.Act, boolean?][]
local ACTIONS = {
  { "git_stage", "Stage", changing("stage"), true },
  { "git_unstage", "Unstage", changing("unstage"), true },
  { "git_toggle_stage", "Stage or unstage", changing(), true },
  {
    "git_unstage_all",
    "Unstage everything",
    function(view)
      change(
        view,
        "unstage",
        listing.targets(
          vim.tbl_filter(function(row)
            return row.section == "staged"
          end, view.rows),
          1
        )
      )
    end,
  },
  { "git_discard", "Discard, and say how to get it back", changing("discard"), true },
  { "git_toggle_diff", "Show or hide the diff", expanding(), true },
  { "git_show_diff", "Show the diff", expanding(true), true },
  { "git_hide_diff", "Hide the diff", expanding(false), true },
  { "git_vdiffsplit", "Compare side by side", comparing(true) },
  { "git_diffsplit", "Compare one above the other", comparing(false) },
  { "git_open", "Open", opening() },
  { "git_split", "Open in a split", opening("split") },
  { "git_vsplit", "Open in a vertical split", opening("vsplit") },
  { "git_tab", "Open in a tab page", opening("tab split") },
  { "git_next_item", "Next file, hunk or commit", moving(1, is_item) },
  { "git_prev_item", "Previous file, hunk or commit", moving(-1, is_item) },
  { "git_next_hunk", "Next hunk", moving_by_hunk(1) },
  { "git_prev_hunk", "Previous hunk", moving_by_hunk(-1) },
  { "git_next_section", "Next section", moving(1, is_heading) },
  { "git_prev_section", "Previous section", moving(-1, is_heading) },
  { "git_untracked", "Go to the untracked or unstaged files", jumping("untracked", "unstaged") },
  { "git_unstaged", "Go to the unstaged files", jumping("unstaged") },
  { "git_staged", "Go to the staged files", jumping("staged") },
  { "git_commit", "Commit", running("commit") },
  { "git_amend", "Amend", running("commit --amend") },
  { "git_amend_no_edit", "Amend, keeping the message", running("commit --amend --no-edit") },
  { "git_reword", "Reword the last commit", running("commit --amend --only") },
  { "git_fixup", "Commit as a fixup of this commit", fixup },
  { "git_stash", "Stash", running("stash push") },
  { "git_stash_pop", "Pop this stash, or the newest", pop_stash },
  {
    "git_rebase",
    "Rebase from this commit, or the upstream",
    function(view, row)
      git(view, "rebase --interactive " .. (row.item and row.item.hash and row.item.hash .. "^" or ""))
    end,
  },
  { "git_rebase_continue", "Continue the rebase", running("rebase --continue") },
  { "git_rebase_abort", "Abort the rebase", running("rebase --abort") },
  { "git_cmdline", "Start a command line with this file", complete_line },
  { "git_ask_agent", "Hand the last failure or this conflict to the agent", send_to_agent },
}

---@param view rouse.StatusView
function M.bind(view)
  local bindings = { output.close_binding() }
  for _, action in ipairs(ACTIONS) do
    local name, desc, act, is_visual = unpack(action)
    local function at_cursor()
      act(view, view.rows[vim.fn.line(".")] or {})
    end
    table.insert(bindings, keys.action(name, desc, at_cursor, is_visual and { "n", "x" } or nil))
  end
  keys.bind(view.buf, bindings)
end

return M
