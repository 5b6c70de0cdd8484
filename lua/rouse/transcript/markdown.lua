--- Parses Markdown line by line, so that the cost of streamed text does not grow with the length of the reply.
local M = {}

---@class rouse.Fence
---@field marker string
---@field language string
---@field included? boolean Whether Vim syntax has been asked to highlight the block.
---@field lines rouse.Line[]

--- Turns streamed text into lines.
---@class rouse.Markdown
---@field complete integer How many lines will not change any more.
---@field partial string
---@field fence? rouse.Fence
local Markdown = {}
Markdown.__index = Markdown

---@return rouse.Markdown
function M.new()
  return setmetatable({ complete = 0, partial = "" }, Markdown)
end

--- Returns the parsed line, and the code fence that is open after the line.
---@param text string
---@param fence? rouse.Fence
---@return rouse.Line, rouse.Fence?
local function classify(text, fence)
  local marker, info = text:match("^%s*(```+)([^`]*)$")
  if not marker then
    marker, info = text:match("^%s*(~~~+)(.*)$")
  end
  local delimiter = { text = text, marks = { { 0, #text, "RouseDim" } } }
  if fence and marker and vim.startswith(marker, fence.marker) and not info:find("%S") then
    return delimiter, nil
  elseif fence then
    return { text = text, fence = fence, index = #fence.lines + 1 }, fence
  elseif marker then
    return delimiter, { marker = marker, language = info:match("[%w_+#-]+") or "", lines = {} }
  end
  return { text = text, prose = true }, nil
end

--- Appends streamed text. Returns the new or changed lines, and the number of earlier lines, which are unchanged.
---@param text string
---@return rouse.Line[], integer
function Markdown:feed(text)
  local before, lines = self.complete, {}
  local pieces = vim.split(self.partial .. text, "\r?\n")
  self.partial = table.remove(pieces)
  for _, piece in ipairs(pieces) do
    local line
    line, self.fence = classify(piece, self.fence)
    if line.fence then
      table.insert(line.fence.lines, line)
    end
    table.insert(lines, line)
  end
  self.complete = before + #lines
  if self.partial ~= "" then
    table.insert(lines, (classify(self.partial, self.fence)))
  end
  return lines, before
end

---@param text string
---@return rouse.Line[]
function M.lines(text)
  return (M.new():feed(text .. (vim.endswith(text, "\n") and "" or "\n")))
end

local INLINE = {
  { "`[^`]+`", "RouseCode" },
  { "%*%*[^*]+%*%*", "RouseStrong" },
  { "%f[%w*]%*[^%s*][^*]*%*", "RouseEmphasis" },
  { "%f[%w_]_[^%s_][^_]*_%f[^%w_]", "RouseEmphasis" },
  { "%[[^]]+%]%([^)]+%)", "RouseLink" },
}
--- Only the start of a very long line is styled, because such a line is data and matching it would be slow.
local MAX_STYLED_BYTES = 4000

--- The highlights of one line of prose.
---@param text string
---@return [integer, integer, string][]
function M.marks(text)
  if text:find("^#+%s") then
    return { { 0, #text, "RouseHeading" } }
  elseif text:find("^%s*>") or text:find("^[%s|:-]+$") then
    return { { 0, #text, "RouseDim" } }
  end
  local bullet = text:match("^%s*[-*+]%s") or text:match("^%s*%d+[.)]%s")
  local marks = { bullet and { 0, #bullet, "RouseBullet" } }
  text = text:sub(1, MAX_STYLED_BYTES)
  for _, style in ipairs(INLINE) do
    -- Each match is blanked out, so that a `*` in code starts no emphasis.
    text = text:gsub("()(" .. style[1] .. ")", function(at, match)
      table.insert(marks, { at - 1, at - 1 + #match, style[2] })
      return ("."):rep(#match)
    end)
  end
  return marks
end

return M
