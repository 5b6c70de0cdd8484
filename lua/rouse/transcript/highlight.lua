--- Highlights transcripts from a decoration provider. No parser is attached to the buffer, so only visible lines cost
--- time.
local code = require("rouse.transcript.code")
local format = require("rouse.ui.format")
require("rouse.ui.highlights")

local M = {}

--- How long after a rush of text its code is coloured.
local RUSH_MS = 150

---@class rouse.Highlighted
---@field buf integer
---@field lines rouse.Line[]
---@field fill_soon? fun(self: rouse.Highlighted, line: rouse.Line) Told of an open fold that has no body yet.

local namespace = vim.api.nvim_create_namespace("rouse.transcript")
---@type table<integer, rouse.Highlighted>
local documents = {}
--- The buffers in which text scrolls past too fast to be read, each with the timer that ends the rush.
---@type table<integer, uv.uv_timer_t>
local rushes = {}

---@param buf integer
local function redraw(buf)
  if documents[buf] then
    vim.api.nvim__redraw({ buf = buf, valid = false, flush = false })
  end
end

-- These tables serve every extmark, because a redraw sets hundreds of extmarks.
local span = { ephemeral = true, strict = false }
local shade = { ephemeral = true, strict = false, hl_eol = true, end_col = 0, priority = 1 }

---@param buf integer
---@param row integer
---@param marks? rouse.Mark[]
---@param offset integer
---@param is_wide? boolean Whether the line is wider than the window.
local function draw(buf, row, marks, offset, is_wide)
  for index = 1, marks and #marks or 0 do
    local mark = assert(marks)[index]
    span.end_col, span.hl_group, span.conceal = mark[2] + offset, mark[3], mark[4]
    if is_wide and mark[5] then
      span.hl_group, span.conceal = mark[5], nil
    end
    vim.api.nvim_buf_set_extmark(buf, namespace, row, mark[1] + offset, span)
  end
end

--- A closed fold takes one row, which would cut off how a long command ended.
---@param win integer
---@param row integer
---@param line rouse.Line
local function keep_in_view(win, row, line)
  local outcome, room = assert(line.outcome), vim.api.nvim_win_get_width(win)
  local text = format.fit(outcome[1], math.floor(room / 2))
  local start = vim.api.nvim_strwidth(line.text) - vim.api.nvim_strwidth(outcome[1])
  local is_cut_off = start + vim.api.nvim_strwidth(text) > room
  if is_cut_off and vim.api.nvim_win_text_height(win, { start_row = row, end_row = row }).all == 1 then
    vim.api.nvim_buf_set_extmark(vim.api.nvim_win_get_buf(win), namespace, row, 0, {
      ephemeral = true,
      virt_text = { { "…", "RouseDim" }, { text, outcome[2] } },
      virt_text_pos = "right_align",
    })
  end
end

--- The width of the window that is being drawn.
local width = 0

vim.api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, win, buf)
    width = documents[buf] and vim.api.nvim_win_get_width(win) or 0
    return documents[buf] ~= nil
  end,
  on_line = function(_, win, buf, row)
    local document = documents[buf]
    local line = document.lines[row + 1]
    if not line then
      return
    elseif line.body then
      document:fill_soon(line)
    end
    if line.shade then
      shade.end_row, shade.hl_group = row + 1, line.shade
      vim.api.nvim_buf_set_extmark(buf, namespace, row, 0, shade)
    end
    if line.snippet and not line.colours and not rushes[buf] then
      code.colour(line, function()
        redraw(buf)
      end)
    end
    line.marks = line.marks or line.find_marks and line.find_marks(line)
    draw(buf, row, line.colours, line.gutter or 0)
    local is_wide = #line.text > width and vim.api.nvim_strwidth(line.text) > width
    draw(buf, row, line.marks, 0, is_wide)
    if is_wide and line.outcome then
      keep_in_view(win, row, line)
    end
  end,
})

--- Colours the code that a rush has left plain.
---@param buf integer
function M.end_rush(buf)
  if rushes[buf] then
    rushes[buf]:close()
    rushes[buf] = nil
    redraw(buf)
  end
end

--- Leaves new code plain for a moment. Parsing is most of the cost of a stream, and is wasted on lines that have
--- scrolled away before anybody could read them.
---@param buf integer
function M.rush(buf)
  rushes[buf] = rushes[buf] or vim.uv.new_timer()
  rushes[buf]:start(RUSH_MS, 0, function()
    vim.schedule_wrap(M.end_rush)(buf)
  end)
end

---@param document rouse.Highlighted
function M.attach(document)
  documents[document.buf] = document
  vim.api.nvim_create_autocmd("BufUnload", {
    buffer = document.buf,
    callback = function()
      documents[document.buf] = nil
    end,
  })
end

return M
