--- Renders the status as lines, with a row for each line that names its section, file or commit.
local keys = require("rouse.ui.keys")
local patch = require("rouse.git.patch")

local M = {}

---@alias rouse.Diff { header: string, hunks: string[] }
---@alias rouse.GitItem { status?: string, path?: string, old_path?: string, kind?: string, diff?: rouse.Diff, hash?: string, label?: string }

--- A heading's row has only `section`, and a header's only `revision`. For a line of a diff, `number` is the index in
--- `item.diff.hunks`.
---@alias rouse.GitRow { section?: string, item?: rouse.GitItem, number?: integer, revision?: string }

local SECTIONS = {
  { "rebasing", "Rebasing" },
  { "untracked", "Untracked" },
  { "unstaged", "Unstaged" },
  { "staged", "Staged" },
  { "conflicted", "Conflicted" },
  { "unpushed", "Unpushed" },
  { "unpulled", "Unpulled" },
  { "stashes", "Stashes" },
}

--- Identifies a file in the status. The same path can be in two sections, with a different diff in each.
---@param section string
---@param path string
---@return string
function M.file_key(section, path)
  return section .. path
end

--- Calls `visit` for each file of the status.
---@param status table
---@param visit fun(file: rouse.GitItem, section: string, key: string)
function M.each_file(status, visit)
  for _, section in ipairs(SECTIONS) do
    local name = section[1]
    for _, item in ipairs(status[name]) do
      if item.path then
        visit(item, name, M.file_key(name, item.path))
      end
    end
  end
end

--- Escapes line breaks, which a file name may contain but a buffer line cannot.
---@param path string
---@return string
local function escape_newlines(path)
  return path:find("\n", 1, true) and path:gsub("\n", "\\n") or path
end

---@param status table
---@return string[], rouse.GitRow[]
function M.render(status)
  local lines, rows, blank = {}, {}, {}
  ---@param text string
  ---@param row rouse.GitRow
  local function add(text, row)
    lines[#lines + 1], rows[#rows + 1] = text, row
  end
  add("Head: " .. status.head, { revision = "HEAD" })
  for _, header in ipairs({
    { "Upstream: ", status.upstream, "@{upstream}" },
    { "Under way: ", status.operation },
    { "Help: ", keys.name("help") },
  }) do
    if header[2] then
      add(header[1] .. header[2], { revision = header[3] })
    end
  end
  for _, section in ipairs(SECTIONS) do
    local name, items = section[1], status[section[1]]
    if #items > 0 then
      add("", blank)
      add(("%s (%d)"):format(section[2], #items), { section = name })
    end
    for _, item in ipairs(items) do
      local renamed = item.old_path and escape_newlines(item.old_path) .. " -> " or ""
      add(item.label or item.status .. " " .. renamed .. escape_newlines(item.path), { section = name, item = item })
      for number, line in ipairs(item.diff and item.diff.hunks or blank) do
        add(line, { section = name, item = item, number = number })
      end
    end
  end
  return lines, rows
end

---@param row rouse.GitRow
---@return string?
local function identity(row)
  return row.item and (row.item.path or row.item.hash)
end

--- The cursor's line after a redraw: the line of the same item, or else of the item that took its position.
---@param before rouse.GitRow[]
---@param line integer
---@param after rouse.GitRow[]
---@return integer
function M.cursor_after_redraw(before, line, after)
  local was = before[line]
  if not was or not was.section then
    return math.min(line, #after)
  end
  local position = 0
  for number = line, 1, -1 do
    position = position + (before[number].section == was.section and not before[number].number and 1 or 0)
  end
  local same, successor, seen = nil, nil, 0
  for number, row in ipairs(after) do
    if row.section == was.section then
      seen = seen + (row.number and 0 or 1)
      if identity(row) == identity(was) and (row.number or 0) <= (was.number or 0) then
        same = number
      elseif not row.number and seen <= position then
        successor = number
      end
    end
  end
  return same or successor or math.min(line, #after)
end

--- The first and last index of the hunk that contains line `number` of a diff.
---@param hunks string[]
---@param number integer
---@return integer, integer
function M.hunk(hunks, number)
  local first, last = number, number
  while not vim.startswith(hunks[first], "@@") do
    first = first - 1
  end
  while hunks[last + 1] and not vim.startswith(hunks[last + 1], "@@") do
    last = last + 1
  end
  return first, last
end

--- The line of the file that a line of its diff shows.
---@param hunks string[]
---@param first integer The index of the hunk's header.
---@param number integer
---@return integer?
local function line_in_file(hunks, first, number)
  local function line_at(index)
    return hunks[index]
  end
  for index, _, _, line in patch.hunk(line_at, first) do
    if index >= number then
      return line
    end
  end
end

---@param dir string
---@param row rouse.GitRow
---@return rouse.Subject
function M.subject(dir, row)
  local item = row.item or {}
  local subject = { dir = dir, path = item.path, revision = item.hash or row.revision, commit = item.hash }
  if row.number then
    local first, last = M.hunk(item.diff.hunks, row.number)
    subject.line = line_in_file(item.diff.hunks, first, row.number)
    subject.hunk = vim.list_slice(item.diff.hunks, first, last)
  end
  return subject
end

--- The files or parts of diffs that a range of lines selects. Without `last`, a line of a diff selects its
--- whole hunk.
---@param rows rouse.GitRow[]
---@param first integer
---@param last? integer
---@return table[]
function M.targets(rows, first, last)
  local targets, by_item, headings = {}, {}, {}
  ---@param row rouse.GitRow
  local function add_target(row)
    local item = row.item
    if item and item.path and not by_item[item] then
      by_item[item] =
        { section = row.section, path = item.path, old_path = item.old_path, kind = item.kind, status = item.status }
      table.insert(targets, by_item[item])
    end
    return item and by_item[item]
  end
  for line = first, last or first do
    local row = rows[line] or {}
    local target = add_target(row)
    if target and row.number then
      local from, to = row.number, row.number
      if not last then
        from, to = M.hunk(row.item.diff.hunks, row.number)
      end
      target.lines = { diff = row.item.diff, first = target.lines and target.lines.first or from, last = to }
    elseif row.section and not row.item and (last or first) == first then
      headings[row.section] = true
    end
  end
  for _, row in ipairs(next(headings) and rows or {}) do
    if headings[row.section] then
      add_target(row)
    end
  end
  return targets
end

return M
