--- Finds the files and line numbers in the text of a patch, as `git show`, `diff` and `log -p` print it.
local M = {}

local ESCAPES = { a = "\a", b = "\b", f = "\f", n = "\n", r = "\r", t = "\t", v = "\v" }

--- A side is absent if the file is new or deleted.
---@alias rouse.PatchedFile { old?: string, new?: string, old_blob?: string, new_blob?: string }

---@param printed string With or without git's quotes.
---@return string
local function unquote(printed)
  local quoted = printed:match('^"(.*)"\t?$')
  if not quoted then
    return (printed:gsub("\t$", ""))
  end
  return (
    quoted:gsub("\\(.)(%d?%d?)", function(first, digits)
      return first:find("%d") and string.char(tonumber(first .. digits, 8)) or (ESCAPES[first] or first) .. digits
    end)
  )
end

--- Reads the header that starts at a line with `diff --`.
---@param line_at fun(number: integer): string?
---@param first integer
---@return rouse.PatchedFile
function M.header(line_at, first)
  local kind, names = assert(line_at(first)):match("^diff %-%-(%S+) (.*)")
  -- A name may have spaces. Unless a later line says otherwise both names are the same, so each is half of the text.
  local name = kind == "git" and unquote(names:sub(math.floor(#names / 2) + 2)):sub(3) or unquote(names or "")
  local file, number = { old = name, new = name }, first + 1
  local line = line_at(number)
  while line and not line:find("^@@") and not line:find("^diff ") and line ~= "" do
    local from, to = line:match("^%l+ from (.*)"), line:match("^%l+ to (.*)")
    file.old = not line:find("^new file") and (from and unquote(from) or file.old) or nil
    file.new = not line:find("^deleted file") and (to and unquote(to) or file.new) or nil
    if line:find("^index ") then
      file.old_blob, file.new_blob = line:match("(%x+)%.%.(%x+)")
    end
    number = number + 1
    line = line_at(number)
  end
  return file
end

--- Iterates over the lines of the hunk that starts at `first`. It gives each line's position, its marks such as `+`, and
--- the numbers in the old and the new file that the line has, or that the next one there has.
---@param line_at fun(number: integer): string?
---@param first integer
---@return fun(): ...
function M.hunk(line_at, first)
  local ats, old, new = assert(line_at(first)):match("^(@@+) %-(%d+).- %+(%d+)")
  local number = first
  old, new = tonumber(old) or 0, tonumber(new) or 0
  return function()
    number = number + 1
    local marks = ats and (line_at(number) or ""):sub(1, #ats - 1) or ""
    if marks:find("^[-+ \\]") then
      local at_old, at_new = old, new
      old, new = old + (marks:find("^[- ]") and 1 or 0), new + (marks:find("^[+ ]+$") and 1 or 0)
      return number, marks, math.max(at_old, 1), math.max(at_new, 1)
    end
  end
end

---@param number integer
---@return string?
local function buffer_line(number)
  return vim.api.nvim_buf_get_lines(0, number - 1, number, false)[1]
end

---@param pattern string
---@return integer line At or above the cursor, or 0.
local function above(pattern)
  return vim.fn.search(pattern, "bcnW")
end

--- What the cursor is on, in a buffer of commits and patches.
---@param dir string
---@return rouse.Subject?
function M.subject(dir)
  local cursor = vim.fn.line(".")
  local start, header, first = above([[^\%(commit \)\=\x\{7,}\>]]), above("^diff --"), above("^@@")
  local commit = start > 0 and vim.fn.getline(start):match("%x%x%x%x%x%x%x+") or nil
  if header <= start then
    return commit and { dir = dir, revision = commit, commit = commit }
  end
  local file = M.header(buffer_line, header)
  local old = { dir = dir, path = file.old, revision = commit and commit .. "^" or file.old_blob }
  local new = { dir = dir, path = file.new, revision = commit, blob = not commit and file.new_blob or nil }
  local is_old, hunk = not file.new or (first < header and vim.fn.getline("."):find("^%-%-%- ")), nil
  if first > header then
    hunk = { buffer_line(first) }
    for number, marks, old_line, new_line in M.hunk(buffer_line, first) do
      table.insert(hunk, buffer_line(number))
      if number <= math.max(cursor, first + 1) then
        old.line, new.line = old_line, new_line
        is_old = not file.new or (number == cursor and marks:find("^%-"))
      end
    end
  end
  local subject = is_old and file.old and old or new
  subject.commit, subject.hunk = commit, hunk
  subject.old = cursor == header and file.old and file.new and old or nil
  return subject
end

--- The line of a commit's text that shows a file, or a line of that file.
---@param lines string[]
---@param focus rouse.Place With `revision`, the line is one that the commit removed.
---@return integer?
function M.find(lines, focus)
  local function line_at(number)
    return lines[number]
  end
  local side, absent = focus.revision and "old" or "new", focus.revision and "+" or "-"
  local header
  for number, line in ipairs(lines) do
    if line:find("^diff %-%-") then
      if header then
        break
      end
      header = M.header(line_at, number)[side] == focus.path and number or nil
    elseif header and line:find("^@@") then
      for at, marks, old, new in M.hunk(line_at, number) do
        if marks ~= absent and (side == "old" and old or new) == focus.line then
          return at
        end
      end
    end
  end
  return header
end

return M
