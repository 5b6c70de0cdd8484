--- The keys of the status that act on files: staging, discarding, ignoring and comparing.
local commits = require("rouse.git.keys.commits")
local compare = require("rouse.git.compare")
local git_keys = require("rouse.git.keys")
local listing = require("rouse.git.status.listing")
local motions = require("rouse.git.status.motions")
local notify = require("rouse.ui.notify")
local objects = require("rouse.git.objects")
local open = require("rouse.git.open")
local places = require("rouse.git.place")
local repo = require("rouse.git.repo")
local results = require("rouse.git.results")
local run = require("rouse.git.run")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

local MOST_REASONS = 3
--- What a count before the key that discards takes of a conflict. The numbers are git's for those stages.
local SIDES = { [2] = "ours", [3] = "theirs" }
local INCOMPARABLE = {
  directory = "%s is a directory, and has no versions to compare",
  symlink = "%s is a symbolic link; its diff shows where it points",
  submodule = "%s is a submodule; its diff shows its commits",
  dirty_submodule = "%s is a submodule; compare its files from inside it",
}

---@param view rouse.StatusView
---@param action string
---@param targets table[]
local function change(view, action, targets)
  if #targets == 0 then
    return
  end
  repo.write(view.place, { op = "change", action = action, targets = targets }, function(changed, problem)
    local skipped = changed and changed.skipped or { problem }
    if skipped[1] then
      local more = #skipped > MOST_REASONS and ("\nand %d more"):format(#skipped - MOST_REASONS) or ""
      notify.error(table.concat(skipped, "\n", 1, math.min(#skipped, MOST_REASONS)) .. more)
    end
  end)
end

--- A file that was added with `--intent-to-add` is listed as unstaged, but has an entry to take out of the index.
---@param target table
---@return boolean
local function can_unstage(target)
  return target.section == "staged" or (target.section == "unstaged" and target.status == "A" and not target.lines)
end

---@param target table
---@return boolean
local function can_stage(target)
  return target.section ~= "staged"
end

---@param action? "stage"|"unstage" With nil, the first target decides.
---@return rouse.StatusAct
local function staging(action)
  return function(view)
    local targets = motions.selected(view)
    local is_unstaging = action == "unstage" or (not action and targets[1] and targets[1].section == "staged")
    local fitting = vim.tbl_filter(is_unstaging and can_unstage or can_stage, targets)
    task.need(fitting[1] or not targets[1] or targets[1].section ~= "conflicted", "a conflict has nothing to unstage")
    change(view, is_unstaging and "unstage" or "stage", fitting)
  end
end

---@type rouse.StatusAct
local function unstage_or_rebase(view)
  local is_unpushed = (view.rows[vim.fn.line(".")] or {}).section == "unpushed"
  local act = is_unpushed and vim.fn.mode() == "n" and commits.rebase or staging("unstage")
  act(view)
end

---@type rouse.StatusAct
local function unstage_all(view)
  local files = vim.tbl_filter(function(row)
    return not row.number
  end, view.rows)
  change(view, "unstage", vim.tbl_filter(can_unstage, listing.targets(files, 1, #files)))
end

---@type rouse.StatusAct
local function discard(view)
  local action = SIDES[vim.v.count] or "discard"
  change(view, action, motions.selected(view))
end

--- Has git ask about each hunk. An untracked file has none yet, so it is only announced.
---@type rouse.StatusAct
local function choose_hunks(view)
  local targets = motions.selected(view)
  local section = task.need(targets[1], "the cursor is not on a file").section
  task.need(section ~= "conflicted", "git cannot ask about the hunks of a conflict")
  local words =
    { section == "staged" and "reset" or "add", section == "untracked" and "--intent-to-add" or "--patch", "--" }
  for _, target in ipairs(targets) do
    table.insert(words, target.section == section and ":(literal)" .. target.path or nil)
  end
  run.run(view.place, words, { output = "failure" })
end

--- Opens `info/exclude`, or with a count the top `.gitignore`, and adds a pattern for each path without writing.
---@param view rouse.StatusView
---@param targets table[]
local function open_ignored(view, targets)
  local patterns = vim.tbl_map(function(target)
    task.need(not target.path:find("\n"), "git has no pattern for a name with a line break")
    return "/" .. target.path:gsub("[*?[\\]", "\\%0"):gsub(" $", "\\ ")
  end, targets)
  local path = vim.v.count > 0 and ".gitignore" or task.need(view.status, "the status is still being read").exclude
  if vim.v.count == 0 then
    vim.fn.mkdir(vim.fs.dirname(path), "p")
  end
  open.buffer(objects.file_buffer({ dir = view.place.dir, path = path }), "split")
  if patterns[1] then
    local is_empty = vim.fn.line("$") == 1 and vim.fn.getline(1) == ""
    vim.api.nvim_buf_set_lines(0, is_empty and 0 or -1, -1, true, patterns)
    vim.fn.cursor(vim.fn.line("$"), 1)
  end
end

---@param vertical boolean
---@return rouse.StatusAct
local function comparing(vertical)
  return function(view)
    local row, file = view.rows[vim.fn.line(".")] or {}, views.subject()
    local item = task.need(file.path and row.item, "the cursor is not on a file")
    -- Git tells no mode of an untracked file.
    local is_new_link = row.section == "untracked" and vim.uv.fs_readlink(places.file(file))
    local kind = is_new_link and "symlink" or item.kind
    task.need(not kind, (INCOMPARABLE[kind] or ""):format(item.path))
    local old = { dir = file.dir, path = item.old_path or item.path, revision = ":0" }
    if row.section == "staged" then
      old.revision, file.revision = "HEAD", ":0"
    end
    compare.pair(row.section ~= "conflicted" and old or nil, file)("edit", vertical)
  end
end

--- Anywhere but on a hunk or a commit, hands over the last failure, or else the conflicts under the cursor.
---@param view rouse.StatusView
---@return boolean
function M.hand_over(view)
  local row, failure = view.rows[vim.fn.line(".")] or {}, results.failures[view.place.dir]
  local is_conflict = row.section == "conflicted"
  if (row.number and not is_conflict) or (row.item and row.item.hash) then
    return false
  elseif failure then
    failure()
  elseif is_conflict then
    local paths = vim.tbl_map(function(target)
      return "- " .. target.path
    end, motions.selected(view))
    local where = ("In %s:\n%s"):format(view.place.dir, table.concat(paths, "\n"))
    require("rouse.chat").send_task("Resolve these conflicts.", where)
  end
  return failure ~= nil or is_conflict
end

---@type rouse.GitAction[]
M.ACTIONS = {
  { "git_stage", "Stage", staging("stage"), true },
  { "git_unstage", "Unstage, or rebase from an unpushed commit", unstage_or_rebase, true },
  { "git_toggle_stage", "Stage or unstage", staging(), true },
  { "git_unstage_all", "Unstage everything", unstage_all },
  { "git_discard", "Discard; of a conflict, 2 takes ours and 3 theirs", discard, true },
  { "git_patch", "Choose hunks with git's own questions", choose_hunks, true },
  {
    "git_ignore",
    "Ignore this; with a count, in .gitignore",
    function(view)
      open_ignored(view, motions.selected(view))
    end,
    true,
  },
  {
    "git_ignored",
    "Open info/exclude; with a count, .gitignore",
    function(view)
      open_ignored(view, {})
    end,
  },
  { "git_vdiffsplit", "Compare side by side", comparing(true) },
  { "git_diffsplit", "Compare one above the other", comparing(false) },
  git_keys.CLOSE,
}

return M
