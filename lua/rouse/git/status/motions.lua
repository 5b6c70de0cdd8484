--- Moving about in the status, and showing and hiding its diffs.
local listing = require("rouse.git.status.listing")
local shared = require("rouse.git.keys.motions")

local M = {}

---@alias rouse.StatusAct fun(view: rouse.StatusView)
---@alias rouse.Stop fun(view: rouse.StatusView, line: integer): any

--- The files or hunks under the cursor or in the Visual selection. Leaves Visual mode.
---@param view rouse.StatusView
---@return table[]
function M.selected(view)
  local cursor, other = vim.fn.line("."), vim.fn.line("v")
  if vim.fn.mode() == "n" then
    return listing.targets(view.rows, cursor)
  end
  vim.cmd.normal({ vim.keycode("<Esc>"), bang = true })
  return listing.targets(view.rows, math.min(cursor, other), math.max(cursor, other))
end

---@param view rouse.StatusView
---@param targets table[]
---@param wanted? boolean Whether to show the diffs. With nil, each is toggled.
local function expand(view, targets, wanted)
  for _, target in ipairs(targets) do
    local key = listing.file_key(target.section, target.path)
    local is_shown = wanted or (wanted == nil and not view.expanded[key])
    view.expanded[key] = is_shown and { section = target.section, path = target.path } or nil
  end
  view.update_diffs()
end

---@param wanted? boolean
---@return rouse.StatusAct
local function expanding(wanted)
  return function(view)
    expand(view, M.selected(view), wanted)
  end
end

---@type rouse.Stop
local function is_hunk(view, line)
  return view.rows[line].number and vim.startswith(view.lines[line], "@@")
end

---@type rouse.Stop
local function is_file(view, line)
  local row = view.rows[line]
  return row and row.item and row.item.path and not row.number
end

---@type rouse.Stop
local function is_closed(view, line)
  local row = view.rows[line]
  return is_file(view, line) and not view.expanded[listing.file_key(row.section, row.item.path)]
end

---@type rouse.Stop
local function is_item(view, line)
  return view.rows[line].item and not view.rows[line].number or is_hunk(view, line)
end

---@type rouse.Stop
local function is_heading(view, line)
  return view.rows[line].section and not view.rows[line].item
end

---@type rouse.Stop
local function is_section_end(view, line)
  return view.rows[line].section and not (view.rows[line + 1] or {}).section
end

---@param step 1|-1
---@param is_stop rouse.Stop
---@param from? integer
---@return rouse.StatusAct
local function moving(step, is_stop, from)
  return function(view)
    local left = vim.v.count1
    for line = math.min(from or vim.fn.line("."), #view.rows) + step, step > 0 and #view.rows or 1, step do
      if left > 0 and is_stop(view, line) then
        vim.fn.cursor(line, 1)
        left = left - 1
      end
    end
  end
end

--- Shows the diff of the file under the cursor, and then goes to its first or last hunk if the cursor has stayed.
---@param view rouse.StatusView
---@param step 1|-1
local function enter_diff(view, step)
  local win, path = vim.api.nvim_get_current_win(), view.rows[vim.fn.line(".")].item.path
  function view.after_diffs()
    local line = vim.api.nvim_get_current_win() == win and vim.fn.line(".")
    if line and is_file(view, line) and view.rows[line].item.path == path then
      local item, hunks = view.rows[line].item, {}
      for number = line + 1, #view.rows do
        hunks[#hunks + 1] = view.rows[number].item == item and is_hunk(view, number) and number or nil
      end
      vim.fn.cursor(hunks[step > 0 and 1 or #hunks] or line, 1)
    end
  end
  expand(view, listing.targets(view.rows, vim.fn.line(".")), true)
end

---@param step 1|-1
---@return rouse.StatusAct
local function moving_by_hunk(step)
  return function(view)
    if not (step > 0 and is_closed(view, vim.fn.line("."))) then
      moving(step, function(_, line)
        return is_closed(view, line) or is_hunk(view, line)
      end)(view)
    end
    if is_closed(view, vim.fn.line(".")) then
      enter_diff(view, step)
    end
  end
end

---@type rouse.StatusAct
local function step_in(view)
  if is_closed(view, vim.fn.line(".")) then
    enter_diff(view, 1)
  else
    moving(1, is_item)(view)
  end
end

--- Moves to the next or previous file, and hides the diff that the cursor leaves.
---@param step 1|-1
---@return rouse.StatusAct
local function moving_by_file(step)
  return function(view)
    local row = view.rows[vim.fn.line(".")] or {}
    moving(step, is_file)(view)
    if row.item and row.item.path then
      expand(view, { { section = row.section, path = row.item.path } }, false)
    end
  end
end

--- Goes to an item of the first of these sections that has any.
---@param ... string
---@return rouse.StatusAct
local function jumping(...)
  local sections = { ... }
  return function(view)
    local section = vim.iter(sections):find(function(name)
      return view.status and #view.status[name] > 0
    end)
    moving(1, function(_, line)
      local row = view.rows[line]
      return row.section == section and row.item and not row.number
    end, 0)(view)
  end
end

---@type rouse.GitAction[]
M.ACTIONS = vim.list_extend({
  { "git_toggle_diff", "Show or hide the diff", expanding(), true },
  { "git_show_diff", "Show the diff", expanding(true), true },
  { "git_hide_diff", "Hide the diff", expanding(false), true },
  { "git_next_item", "Next file, hunk or commit", moving(1, is_item) },
  { "git_prev_item", "Previous file, hunk or commit", moving(-1, is_item) },
  { "git_step", "Into this diff, or on to the next hunk or file", step_in },
  { "git_next_hunk", "Next hunk", moving_by_hunk(1) },
  { "git_prev_hunk", "Previous hunk", moving_by_hunk(-1) },
  { "git_next_file", "Next file, hiding this diff", moving_by_file(1) },
  { "git_prev_file", "Previous file, hiding this diff", moving_by_file(-1) },
  { "git_next_section", "Next section", moving(1, is_heading) },
  { "git_prev_section", "Previous section", moving(-1, is_heading) },
  { "git_next_section_end", "Next end of a section", moving(1, is_section_end) },
  { "git_prev_section_end", "Previous end of a section", moving(-1, is_section_end) },
  { "git_untracked", "Go to the untracked or unstaged files", jumping("untracked", "unstaged", "conflicted") },
  { "git_unstaged", "Go to the unstaged files or conflicts", jumping("unstaged", "conflicted") },
  { "git_staged", "Go to the staged files", jumping("staged") },
  { "git_unpushed", "Go to the unpushed commits", jumping("unpushed") },
  { "git_unpulled", "Go to the unpulled commits", jumping("unpulled") },
  { "git_rebasing", "Go to the steps of the rebase", jumping("rebasing") },
}, shared.TWINS)

return M
