--- Converts between a buffer's lines and a file's bytes.
local M = {}

local BOM = "\239\187\191"
local ENDINGS = { unix = "\n", dos = "\r\n", mac = "\r" }
--- Lines of a hunk beyond this count are replaced in bulk. Editing each line keeps its marks, but is slow.
local MAX_PAIRED_LINES = 500

local diff = vim.text.diff or vim.diff ---@diagnostic disable-line: deprecated

---@param buf integer
---@return string
local function encoding_of(buf)
  return vim.bo[buf].fileencoding ~= "" and vim.bo[buf].fileencoding or "utf-8"
end

--- The bytes that writing the buffer would give.
---@param buf integer
---@return string
function M.contents(buf)
  local options = vim.bo[buf]
  local ending = ENDINGS[options.fileformat]
  local text = table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, false), ending)
  text = (options.bomb and BOM or "") .. text .. (options.endofline and text ~= "" and ending or "")
  return vim.iconv(text, "utf-8", encoding_of(buf)) or text
end

--- Replaces only the bytes that differ, so that a cursor or mark elsewhere in the line stays in place.
---@param buf integer
---@param row integer
---@param old string
---@param new string
local function change_line(buf, row, old, new)
  local shorter, head, tail = math.min(#old, #new), 0, 0
  while head < shorter and old:byte(head + 1) == new:byte(head + 1) do
    head = head + 1
  end
  head = head < #old and head + vim.str_utf_start(old, head + 1) or head
  while tail < shorter - head and old:byte(#old - tail) == new:byte(#new - tail) do
    tail = tail + 1
  end
  while tail > 0 and vim.str_utf_start(old, #old - tail + 1) ~= 0 do
    tail = tail - 1
  end
  local function change()
    vim.api.nvim_buf_set_text(buf, row, head, row, #old - tail, { new:sub(head + 1, #new - tail) })
  end
  if vim.fn.has("nvim-0.12") == 1 then
    change()
  else
    -- Neovim 0.11 would delete the line's marks.
    vim._with({ lockmarks = true }, change)
  end
end

--- Diffs two lists of lines. Each hunk is `{ old_first, old_count, new_first, new_count }`.
---@param old string[]
---@param new string[]
---@param linematch integer In hunks of up to this many lines, similar lines are paired.
---@return integer[][]
function M.hunks(old, new, linematch)
  local options = { result_type = "indices", algorithm = "histogram", linematch = linematch }
  return diff(table.concat(old, "\n") .. "\n", table.concat(new, "\n") .. "\n", options) --[[@as integer[][] ]]
end

---@param buf integer
---@param new string[]
local function set_lines(buf, new)
  local old = vim.api.nvim_buf_get_lines(buf, 0, -1, false)
  -- The new lines lack the characters that 'fileencoding' cannot represent. Convert the old lines the same way, so
  -- that those characters do not count as changes.
  local encoded = vim.iconv(table.concat(old, "\n"), "utf-8", encoding_of(buf))
  local comparable = vim.split(encoded and vim.iconv(encoded, encoding_of(buf), "utf-8") or "", "\n", { plain = true })
  for hunk in vim.iter(M.hunks(#comparable == #old and comparable or old, new, 60)):rev() do
    local old_count, new_first, new_count = hunk[2], hunk[3], hunk[4]
    local row = old_count == 0 and hunk[1] or hunk[1] - 1
    local paired = math.min(old_count, new_count, MAX_PAIRED_LINES)
    if paired < math.max(old_count, new_count) then
      local rest = vim.list_slice(new, new_first + paired, new_first + new_count - 1)
      vim.api.nvim_buf_set_lines(buf, row + paired, row + old_count, false, rest)
    end
    for index = 0, paired - 1 do
      change_line(buf, row + index, old[row + index + 1], new[new_first + index])
    end
  end
end

--- Whether a text has line breaks, and each is CRLF.
---@param text string
---@return boolean
function M.is_dos(text)
  return text:find("\r\n") ~= nil and not text:find("^\n") and not text:find("[^\r]\n")
end

--- Replaces the buffer's text as one undo step, touching only the lines that differ. `contents` is in the buffer's
--- 'fileencoding'.
---@param buf integer
---@param contents string
function M.fill(buf, contents)
  local options, text = vim.bo[buf], vim.iconv(contents, encoding_of(buf), "utf-8") or contents
  local format = M.is_dos(text) and "dos" or text:find("\n") and "unix" or options.fileformat
  local ending, modifiable, readonly = ENDINGS[format], options.modifiable, options.readonly
  local wanted =
    { fileformat = format, bomb = vim.startswith(text, BOM), endofline = text == "" or vim.endswith(text, ending) }
  text = text:sub(wanted.bomb and #BOM + 1 or 1, wanted.endofline and -#ending - 1 or -1)

  --- Setting 'undolevels' ends the undo step, even in Insert mode.
  local function break_undo()
    vim.go.undolevels = vim.go.undolevels
  end
  vim.api.nvim_buf_call(buf, break_undo)
  options.modifiable, options.readonly = true, false
  for name, value in pairs(wanted) do
    if options[name] ~= value then
      options[name] = value
    end
  end
  set_lines(buf, vim.split(text, ending, { plain = true }))
  options.modifiable, options.readonly = modifiable, readonly
  vim.api.nvim_buf_call(buf, break_undo)
end

return M
