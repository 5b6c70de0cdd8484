--- A buffer made of blocks of lines. A change rewrites only the lines that differ.
local folds = require("rouse.transcript.folds")
local highlight = require("rouse.transcript.highlight")
local scratch = require("rouse.ui.scratch")

--- Start, end, highlight group, the character that is drawn in place of the text, and the group in which the text
--- shows after all if its line wraps.
---@alias rouse.Mark [integer, integer, string?, string?, string?]
--- A line of a file, and its text when the diff was made.
---@alias rouse.FileLine { path: string, line: integer, text?: string }

---@class rouse.Line
---@field text string
---@field marks? rouse.Mark[]
---@field find_marks? fun(line: rouse.Line): rouse.Mark[] Called when the line is first drawn.
---@field shade? string The highlight group of the whole row.
---@field snippet? rouse.Snippet The code that the line is part of.
---@field index? integer The line's position in `snippet.lines`.
---@field gutter? integer The bytes before the code.
---@field colours? rouse.Mark[] The code's, counted from the gutter.
---@field fence? rouse.Fence The code block that the line opens, closes or lies in.
---@field row? integer The line's position in a table.
---@field place? rouse.FileLine
---@field starts_message? boolean
---@field fold? integer The length of a closed fold that starts at this line.
---@field outcome? rouse.Chunk The end of a fold's heading, which stays in view if the closed fold is too wide.
---@field body? fun(): rouse.Line[] Builds the body of the fold, for which this line stands in.

---@class rouse.LineRange
---@field first integer The zero-based number of the first line.
---@field count integer

---@class rouse.Document: rouse.Highlighted
---@field lines rouse.Line[]
---@field ranges rouse.LineRange[]
---@field private sizes table<integer, string> Each following window's size at the last edit.
---@field private has_shrunk? boolean Whether the present edit has removed or folded lines.
---@field private opened? table<rouse.Line, true> The stand-ins that have been drawn, and are about to be replaced.
local Document = {}
Document.__index = Document

---@param name string
---@return rouse.Document
function Document.new(name)
  local self = setmetatable({ buf = scratch.create(name), lines = {}, ranges = {}, sizes = {} }, Document)
  -- With 'breakindentopt', this aligns the wrapped part of a list item, a message, and a line of output or of a diff.
  vim.bo[self.buf].formatlistpat = [[\v^\s*(\d+[.)] |[-*+❯✓✗●◐◆▶?!↻·] |\d*\s*│.)]]
  highlight.attach(self)
  return self
end

---@return integer[]
function Document:windows()
  return vim.fn.win_findbuf(self.buf)
end

---@param lines rouse.Line[]
---@param first integer
---@param last integer
---@return string[]
local function texts(lines, first, last)
  local list = {}
  for index = first, last do
    list[index - first + 1] = lines[index].text
  end
  return list
end

--- Creates the folds that start between two lines, in every window.
---@private
---@param first integer
---@param last integer
function Document:fold(first, last)
  local starts = folds.starts(self.lines, first, last)
  self.has_shrunk = self.has_shrunk or #starts > 0
  for _, win in ipairs(#starts > 0 and self:windows() or {}) do
    folds.create(win, self.lines, starts)
  end
end

--- Sets a window's options and folds for the document, and scrolls to the end.
---@param win integer
function Document:setup_window(win)
  scratch.set_window_options(win, {
    wrap = true,
    linebreak = true,
    breakindent = true,
    breakindentopt = "list:-1",
    conceallevel = 2,
    concealcursor = "",
    smoothscroll = true,
    scrolloff = 0,
    foldmethod = "manual",
    foldenable = true,
    foldminlines = 1,
    foldtext = "",
    fillchars = "fold: ,eob: ",
    winhighlight = "Folded:RouseFolded",
  })
  self:refold(win)
  self:to_end(win)
end

---@param win integer
function Document:refold(win)
  folds.delete_all(win)
  folds.create(win, self.lines, folds.starts(self.lines, 1, #self.lines))
end

---@private
---@param win integer
function Document:cursor_to_end(win)
  local last = math.max(#self.lines, 1)
  vim.api.nvim_win_set_cursor(win, { last, self.lines[last] and #self.lines[last].text or 0 })
end

--- Puts the cursor on the last line, with as much above it as the window can hold. Neovim scrolls only to keep the
--- cursor in view, and never back over the rows that removed or folded lines have left empty.
---@param win integer
function Document:to_end(win)
  vim.api.nvim_win_call(win, function()
    vim.fn.winrestview({ lnum = 1, topline = 1, skipcol = 0 })
  end)
  self:cursor_to_end(win)
end

--- Runs `change`. Each window whose cursor was on the last line then moves to the new last line. So does one that has
--- been resized, because Neovim may leave the cursor of a window that is not current out of view.
---@param change fun()
function Document:edit(change)
  local following = vim.tbl_filter(function(win)
    return vim.api.nvim_win_call(win, function()
      return math.max(vim.fn.line("."), vim.fn.foldclosedend(".")) >= vim.fn.line("$")
    end)
  end, self:windows())
  local tick = vim.api.nvim_buf_get_changedtick(self.buf)
  self.has_shrunk = false
  change()
  local has_changed = tick ~= vim.api.nvim_buf_get_changedtick(self.buf)
  for _, win in ipairs(following) do
    local size = vim.api.nvim_win_get_width(win) .. "x" .. vim.api.nvim_win_get_height(win)
    if (has_changed and self.has_shrunk) or size ~= (self.sizes[win] or size) then
      self:to_end(win)
    elseif has_changed then
      self:cursor_to_end(win)
    end
    self.sizes[win] = size
  end
end

--- Replaces the whole buffer in one write, and returns the range of each block.
---@param blocks rouse.Line[][]
---@return rouse.LineRange[]
function Document:reset(blocks)
  self.lines, self.ranges, self.has_shrunk = {}, {}, true
  for index, lines in ipairs(blocks) do
    self.ranges[index] = { first = #self.lines, count = #lines }
    vim.list_extend(self.lines, lines)
  end
  local views = {}
  for _, win in ipairs(self:windows()) do
    views[win] = vim.api.nvim_win_call(win, vim.fn.winsaveview)
  end
  scratch.set_lines(self.buf, 0, -1, texts(self.lines, 1, #self.lines))
  for win, view in pairs(views) do
    self:refold(win)
    vim.api.nvim_win_call(win, function()
      vim.fn.winrestview(view)
      -- The document got shorter, as after going back in the tree. Scroll, or the last line would sit at the top of
      -- an empty window.
      if view.lnum > #self.lines then
        vim.cmd("normal! Gzb")
      end
    end)
  end
  return vim.list_slice(self.ranges)
end

--- Inserts text into the buffer by rewriting the line above it. Neovim counts inserted lines as part of the line below
--- them, which would put them into a fold that starts there.
---@private
---@param number integer
---@param inserted string[]
function Document:write_after(number, inserted)
  scratch.set_lines(self.buf, number - 1, number, vim.list_extend({ self.lines[number].text }, inserted))
end

--- Inserts blocks after the first one in one write, and returns their ranges.
---@param blocks rouse.Line[][]
---@return rouse.LineRange[]
function Document:insert_at_top(blocks)
  local start, ranges = self.ranges[1].count, {}
  local lines = vim.list_slice(self.lines, 1, start)
  for index, block in ipairs(blocks) do
    ranges[index] = { first = #lines, count = #block }
    vim.list_extend(lines, block)
  end
  local last, later = #lines, vim.list_slice(self.ranges, 2)
  for _, range in ipairs(later) do
    range.first = range.first + last - start
  end
  self.lines = vim.list_extend(lines, self.lines, start + 1)
  self.ranges = vim.list_extend(vim.list_extend({ self.ranges[1] }, ranges), later)
  self:write_after(start, texts(self.lines, start + 1, last))
  self:fold(start + 1, last)
  return ranges
end

--- Builds the bodies of the folds that `is_wanted` accepts, asking from the end. Returns true if it built any.
---@param is_wanted fun(stand_in: rouse.Line): boolean?
---@return boolean
function Document:fill(is_wanted)
  local bodies, starts = {}, {}
  for number = #self.lines, 1, -1 do
    local line = self.lines[number]
    if line.body and is_wanted(line) then
      bodies[number], starts[#starts + 1] = line.body(), number - 1
    end
  end
  if #starts == 0 then
    return false
  end
  local function moved(number)
    return vim.iter(starts):fold(number, function(sum, start)
      return sum + (start + 1 < number and #bodies[start + 1] - 1 or 0)
    end)
  end
  local before = {}
  for _, win in ipairs(self:windows()) do
    before[win] = { view = vim.api.nvim_win_call(win, vim.fn.winsaveview), open = folds.are_open(win, starts) }
    folds.delete(win, starts)
  end
  for _, start in ipairs(starts) do
    scratch.set_lines(self.buf, start, start + 1, texts(bodies[start + 1], 1, #bodies[start + 1]))
  end
  self:substitute(bodies)
  for win, state in pairs(before) do
    folds.create(win, self.lines, vim.tbl_map(moved, starts), state.open)
    state.view.lnum, state.view.topline = moved(state.view.lnum), moved(state.view.topline)
    vim.api.nvim_win_call(win, function()
      vim.fn.winrestview(state.view)
    end)
  end
  return true
end

--- Puts bodies in place of their stand-ins in `lines` and `ranges`, in one pass however many there are.
---@private
---@param bodies table<integer, rouse.Line[]> By line number.
function Document:substitute(bodies)
  local lines = {}
  for _, range in ipairs(self.ranges) do
    local first = #lines
    for number = range.first + 1, range.first + range.count do
      if bodies[number] then
        lines[#lines].fold = #bodies[number] + 1
        vim.list_extend(lines, bodies[number])
      else
        lines[#lines + 1] = self.lines[number]
      end
    end
    range.first, range.count = first, #lines - first
  end
  self.lines = lines
end

--- Builds a fold's body after the redraw that found the fold open, since no buffer may change during one.
---@param stand_in rouse.Line
function Document:fill_soon(stand_in)
  if not self.opened then
    self.opened = {}
    vim.schedule(function()
      local opened = assert(self.opened)
      self.opened = nil
      self:fill(function(line)
        return opened[line] and vim.api.nvim_buf_is_loaded(self.buf)
      end)
    end)
  end
  self.opened[stand_in] = true
end

--- The position of a range in `ranges`. The search starts at the end, where nearly all changes happen.
---@param range rouse.LineRange
---@return integer
function Document:index(range)
  local index = #self.ranges
  while self.ranges[index] ~= range do
    index = index - 1
  end
  return index
end

--- Adds an empty range before `successor`.
---@param successor rouse.LineRange
---@return rouse.LineRange
function Document:insert(successor)
  local range = { first = successor.first, count = 0 }
  table.insert(self.ranges, self:index(successor), range)
  return range
end

---@param range rouse.LineRange
function Document:remove(range)
  self:set(range, {})
  table.remove(self.ranges, self:index(range))
end

--- Replaces the lines of a range, except for the first `kept` lines.
---@param range rouse.LineRange
---@param lines rouse.Line[]
---@param kept? integer
function Document:set(range, lines, kept)
  local start, old_end = range.first + (kept or 0), range.first + range.count
  local same = 0
  while same < math.min(#lines, old_end - start) do
    local old, new = self.lines[start + same + 1], lines[same + 1]
    if old.text ~= new.text or old.fold ~= new.fold then
      break
    end
    same = same + 1
  end

  local growth, replaced = start + #lines - old_end, folds.starts(self.lines, start + same + 1, old_end)
  for _, win in ipairs(#replaced > 0 and self:windows() or {}) do
    folds.delete(win, replaced)
  end
  if growth == 0 then
    for index, line in ipairs(lines) do
      self.lines[start + index] = line
    end
  else
    local after = vim.list_slice(self.lines, old_end + 1)
    for number = #self.lines, start + 1, -1 do
      self.lines[number] = nil
    end
    vim.list_extend(vim.list_extend(self.lines, lines), after)
    range.count, self.has_shrunk = range.count + growth, self.has_shrunk or growth < 0
    for index = self:index(range) + 1, #self.ranges do
      self.ranges[index].first = self.ranges[index].first + growth
    end
  end

  if same < #lines or growth ~= 0 then
    if start + same == old_end and (self.lines[start + #lines + 1] or {}).fold then
      self:write_after(old_end, texts(lines, same + 1, #lines))
    else
      scratch.set_lines(self.buf, start + same, old_end, texts(lines, same + 1, #lines))
    end
    self:fold(start + same + 1, start + #lines)
  end
end

return Document
