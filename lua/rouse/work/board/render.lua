--- The lines of the board.
local checklist = require("rouse.work.checklist")
local format = require("rouse.ui.format")
local lines = require("rouse.transcript.lines")
local questions = require("rouse.work.questions")

local M = {}

local WIDEST_NAME, WIDEST_BRANCH, WIDEST_STEP = 28, 32, 72
local NARROWEST_BRANCH, NARROWEST_STEP = 10, 16
local MARKS, STATE, TIME, COST = 2, 8, 6, 7

---@class rouse.BoardLine: rouse.Line
---@field project? string
---@field id? string The agent or job on this line.

--- The widths of the columns that vary, and whether the others fit.
---@alias rouse.Columns { name: integer, step: integer, branch?: integer, state: boolean, figures: boolean }

--- Each row's last line, and what else it was made from. The store replaces a row that changes, so most lines are
--- reused.
---@type table<rouse.Row, { key: string, line: rouse.BoardLine }>
local drawn = setmetatable({}, { __mode = "k" })

---@param row rouse.Row
---@param branches table<string, string>
---@return string
local function branch_of(row, branches)
  return row.branch or not row.owner and not row.worktree and branches[row.project] or ""
end

---@param groups rouse.Group[]
---@param branches table<string, string>
---@param width integer
---@return rouse.Columns
local function measure(groups, branches, width)
  local name, branch = 0, 0
  for _, group in ipairs(groups) do
    for _, each in ipairs(group.branches) do
      name = math.max(name, vim.api.nvim_strwidth(each.prefix .. each.row.name) + 2)
      branch = math.max(branch, #branch_of(each.row, branches))
    end
  end
  name = math.min(name, WIDEST_NAME, math.floor(width / 2))
  local room = width - MARKS - name - 2
  local state = room - STATE - 1 >= NARROWEST_STEP
  room = room - (state and STATE + 1 or 0)
  local figures = room - TIME - COST - 2 >= NARROWEST_STEP
  room = room - (figures and TIME + COST + 2 or 0)
  local spare = math.floor(room / 3)
  branch = branch > 0 and spare >= NARROWEST_BRANCH and math.min(branch, WIDEST_BRANCH, spare) or 0
  local step = math.max(room - (branch > 0 and branch + 1 or 0), 1)
  return {
    name = name,
    step = math.min(step, WIDEST_STEP),
    branch = branch > 0 and branch or nil,
    state = state,
    figures = figures,
  }
end

--- What the row is doing or wants, or else what it was asked to do.
---@param row rouse.Row
---@return string, string?
local function step_of(row)
  local question = row.questions and row.questions[1]
  if question then
    return questions.phrase(question), "RouseQuestion"
  elseif row.error then
    return row.error, "RouseError"
  end
  local step = row.retry and "waiting to retry: " .. row.retry.reason or row.progress or row.step
  local todo = step and checklist.progress(row)
  return todo and ("%s · %s"):format(todo, step) or step or row.title, not step and "RouseDim" or nil
end

---@param text string
---@param width integer
---@return string
local function right(text, width)
  return (" "):rep(width + 1 - #text) .. text
end

---@param branch rouse.Branch
---@param columns rouse.Columns
---@param git_branch string
---@return rouse.BoardLine
local function row_line(branch, columns, git_branch)
  local row = branch.row
  local glyph, group = format.glyph(row.questions and row.questions[1] and "asking" or row.state, row.code)
  local is_unread = row.standing == "unread"
  local step, step_group = step_of(row)
  local name = format.pad(row.name, math.max(columns.name - vim.api.nvim_strwidth(branch.prefix) - 2, 1))
  local chunks = {
    { is_unread and "•" or " ", "RouseNotice" },
    { row.unapplied and "±" or " ", "RouseAdded" },
    { branch.prefix, "RouseDim" },
    { glyph .. " ", group },
    { name .. " ", is_unread and "RouseStrong" or nil },
    { columns.state and format.pad(row.state, STATE) .. " " or "", group },
    { format.pad(step, columns.step), step_group },
  }
  if columns.branch then
    -- Every worktree's branch has this prefix, so it is the first thing to go.
    git_branch = #git_branch > columns.branch and git_branch:gsub("^rouse/", "") or git_branch
    table.insert(chunks, { " " .. format.pad(git_branch, columns.branch), row.worktree and "RouseCode" or "RouseDim" })
  end
  if columns.figures then
    local time = format.duration(format.elapsed(row.started, row.ended))
    table.insert(
      chunks,
      { right(time, TIME) .. (row.usage and right(format.cost(row.usage.cost), COST) or ""), "RouseDim" }
    )
  end
  local line = lines.of(unpack(chunks)) --[[@as rouse.BoardLine]]
  line.project, line.id = row.project, row.id
  return line
end

---@param group rouse.Group
---@return rouse.BoardLine
local function heading(group)
  local agents, cost = 0, 0
  for _, branch in ipairs(group.branches) do
    local row = branch.row
    -- A parent's figure holds those of its children that have ended.
    local is_counted = row.usage and not (branch.prefix ~= "" and row.ended)
    agents, cost = agents + (row.usage and 1 or 0), cost + (is_counted and row.usage.cost or 0)
  end
  local line = lines.of(
    { format.printable(vim.fn.fnamemodify(group.project, ":~")), "RouseHeading" },
    { ("  %s · %s"):format(format.count(agents, "agent"), format.cost(cost)), "RouseDim" }
  ) --[[@as rouse.BoardLine]]
  line.project = group.project
  return line
end

---@param groups rouse.Group[]
---@param branches table<string, string> What each project has checked out.
---@param width integer
---@return rouse.BoardLine[]
function M.lines(groups, branches, width)
  local columns, rendered, now = measure(groups, branches, width), {}, os.time()
  local layout = ("%d %d %d"):format(width, columns.name, columns.branch or 0)
  for index, group in ipairs(groups) do
    rendered[#rendered + 1] = index > 1 and lines.of() or nil
    table.insert(rendered, heading(group))
    for _, branch in ipairs(group.branches) do
      local row, git_branch = branch.row, branch_of(branch.row, branches)
      local key = layout .. branch.prefix .. git_branch .. (row.ended and "" or now)
      if not drawn[row] or drawn[row].key ~= key then
        drawn[row] = { key = key, line = row_line(branch, columns, git_branch) }
      end
      table.insert(rendered, drawn[row].line)
    end
  end
  return rendered
end

return M
