--- A buffer made of blocks of lines. A change rewrites only the lines that differ.
local highlight = require("rouse.transcript.highlight")
local scratch = require("rouse.ui.scratch")

---@class rouse.Line
---@field text string
---@field marks? [integer, integer, string][] Start, end and highlight group.
---@field prose? boolean Whether the line is Markdown, whose marks are computed when first drawn.
---@field fence? rouse.Fence The code block that contains the line.
---@field index? integer The line's position in `fence.lines`.
---@field fold? integer The length of a closed fold that starts at this line.

---@class rouse.LineRange
---@field first integer The zero-based number of the first line.
---@field count integer

---@class rouse.Document
---@field buf integer
---@field lines rouse.Line[]
---@field ranges rouse.LineRange[]
local Document = {}
Document.__index = Document

---@param name string
---@return rouse.Document
function Document.new(name)
  local self = setmetatable({ buf = scratch.create(name), lines = {}, ranges = {} }, Document)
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

--- Creates the folds that start between two lines. Folds are manual, because Neovim does not update 'foldexpr' folds
--- in Insert mode.
---@param win integer
---@param first integer
---@param last integer
function Document:fold(win, first, last)
  local commands = {}
  for number = first, last do
    local length = self.lines[number].fold
    commands[#commands + 1] = length and ("%d,%dfold"):format(number, number + length - 1) or nil
  end
  if #commands > 0 and vim.wo[win].foldmethod == "manual" then
    vim.api.nvim_win_call(win, function()
      local view = vim.fn.winsaveview()
      vim.api.nvim_exec2(table.concat(commands, "\n"), {})
      vim.fn.winrestview(view)
    end)
  end
end

--- Sets a window's options and folds for the document, and scrolls to the end.
---@param win integer
function Document:setup_window(win)
  scratch.set_window_options(win, {
    wrap = true,
    linebreak = true,
    breakindent = true,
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
  vim.api.nvim_win_call(win, function()
    vim.cmd("silent! normal! zE")
  end)
  self:fold(win, 1, #self.lines)
end

---@param win integer
function Document:to_end(win)
  local last = math.max(#self.lines, 1)
  vim.api.nvim_win_set_cursor(win, { last, self.lines[last] and #self.lines[last].text or 0 })
end

--- Runs `change`. Each window whose cursor was on the last line then moves to the new last line.
---@param change fun()
function Document:edit(change)
  local following = vim.tbl_filter(function(win)
    return vim.api.nvim_win_call(win, function()
      return math.max(vim.fn.line("."), vim.fn.foldclosedend(".")) >= vim.fn.line("$")
    end)
  end, self:windows())
  change()
  for _, win in ipairs(following) do
    self:to_end(win)
  end
end

--- Replaces the whole buffer in one write, and returns the range of each block.
---@param blocks rouse.Line[][]
---@return rouse.LineRange[]
function Document:reset(blocks)
  self.lines, self.ranges = {}, {}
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

  local growth, after = start + #lines - old_end, vim.list_slice(self.lines, old_end + 1)
  for number = #self.lines, start + 1, -1 do
    self.lines[number] = nil
  end
  vim.list_extend(vim.list_extend(self.lines, lines), after)
  range.count = range.count + growth
  for index = self:index(range) + 1, #self.ranges do
    self.ranges[index].first = self.ranges[index].first + growth
  end

  if same < #lines or growth ~= 0 then
    scratch.set_lines(self.buf, start + same, old_end, texts(lines, same + 1, #lines))
    for _, win in ipairs(self:windows()) do
      self:fold(win, start + same + 1, start + #lines)
    end
  end
end

return Document
