--- The order of the board and the picker: by project, work under its owner, and whoever needs the user first.
local store = require("rouse.host.store")

local M = {}

--- From the most to the least pressing. The first three need the user.
local ASKS, UNREAD, UNAPPLIED, PAUSED, LIVE, OVER = 1, 2, 3, 4, 5, 6

--- A row with its place in the tree. `prefix` draws the lines that lead to it.
---@alias rouse.Branch { row: rouse.Row, prefix: string }

---@class rouse.Group
---@field project string
---@field branches rouse.Branch[]
---@field rank integer

---@param row rouse.Row
---@return integer
local function own_rank(row)
  if row.questions and row.questions[1] then
    return ASKS
  elseif row.standing == "unread" then
    return UNREAD
  elseif row.ended and not row.progress then
    return row.unapplied and row.standing ~= "dismissed" and UNAPPLIED or OVER
  end
  return row.state == "paused" and PAUSED or LIVE
end

--- A dismissed agent is left out with its work, unless any of that is still running.
---@param rows rouse.Row[]
---@return rouse.Group[]
function M.groups(rows)
  ---@type table<string, rouse.Row[]>, rouse.Row[], table<rouse.Row, integer>
  local owned, top_level, ranks = {}, {}, {}
  for _, row in ipairs(rows) do
    owned[row.id] = {}
  end
  for _, row in ipairs(rows) do
    table.insert(owned[row.owner] or top_level, row)
  end

  --- An owner is as pressing as the most pressing of its work.
  ---@param row rouse.Row
  ---@return integer
  local function rank(row)
    ranks[row] = own_rank(row)
    for _, work in ipairs(owned[row.id]) do
      ranks[row] = math.min(ranks[row], rank(work))
    end
    return ranks[row]
  end
  top_level = vim.tbl_filter(function(row)
    return rank(row) < OVER or row.standing ~= "dismissed"
  end, top_level)
  table.sort(top_level, function(a, b)
    return ranks[a] < ranks[b] or (ranks[a] == ranks[b] and a.started > b.started)
  end)

  --- Work stays in the order in which it began, so that it does not jump about as it ends.
  local function comes_first(a, b)
    local first, second = math.min(ranks[a], LIVE), math.min(ranks[b], LIVE)
    return first < second or (first == second and a.started < b.started)
  end
  ---@param branches rouse.Branch[]
  ---@param row rouse.Row
  ---@param prefix string
  ---@param indent string
  local function add(branches, row, prefix, indent)
    table.insert(branches, { row = row, prefix = prefix })
    local work = owned[row.id]
    table.sort(work, comes_first)
    for index, each in ipairs(work) do
      add(
        branches,
        each,
        indent .. (index == #work and "└ " or "├ "),
        indent .. (index == #work and "  " or "│ ")
      )
    end
  end

  local groups, by_project = {}, {}
  for _, row in ipairs(top_level) do
    if not by_project[row.project] then
      local calm = store.is_in_current_project(row) and LIVE or OVER
      by_project[row.project] =
        { project = row.project, branches = {}, rank = ranks[row] <= UNAPPLIED and ranks[row] or calm }
      table.insert(groups, by_project[row.project])
    end
    add(by_project[row.project].branches, row, "", "")
  end
  table.sort(groups, function(a, b)
    return a.rank < b.rank or (a.rank == b.rank and a.project < b.project)
  end)
  return groups
end

return M
