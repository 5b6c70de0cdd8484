--- Finds the styles in one line of Markdown, and the marks to hide.
local M = {}

--- Only the start of a very long line is styled, because such a line is data and matching it would be slow.
local MAX_STYLED_BYTES = 4000
--- Neovim wraps a line as if its hidden text were there, so a longer address would leave a hole in a paragraph.
local MAX_HIDDEN_ADDRESS = 24

--- A pattern, whose captures are the start and the text between the marks; the length of each mark; and the groups.
--- `__` is left as it is, because in a programmer's text it is more often a name than emphasis.
local EMPHASES = {
  { "()%*%*%*([^%s*].-)%*%*%*", 3, "RouseStrong", "RouseEmphasis" },
  { "()%*%*([^%s*/].-)%*%*", 2, "RouseStrong" },
  { "()~~([^%s~].-)~~", 2, "RouseStrike" },
  { "()%f[%w*/]%*([^%s*][^*]*)%*%f[^%w*]", 1, "RouseEmphasis" },
  { "()%f[%w_/]_([^%s_][^_]*)_%f[^%w_]", 1, "RouseEmphasis" },
}

---@param text string
---@return string
local function blank(text)
  return ("."):rep(#text)
end

--- Styles a span that starts at byte `from`, and hides the marks on either side of its text.
---@param marks rouse.Mark[]
---@param from integer
---@param opening integer
---@param inner integer
---@param closing integer
---@param group string
local function add_span(marks, from, opening, inner, closing, group)
  local first, last = from + opening, from + opening + inner
  vim.list_extend(marks, { { from, first, nil, "" }, { first, last, group }, { last, last + closing, nil, "" } })
end

--- Finds code spans and backslash escapes, in which no other mark counts, and returns the text with them blanked out.
---@param text string
---@param marks rouse.Mark[]
---@return string
local function literals(text, marks)
  local pieces, done, at = {}, 0, text:find("[`\\]")
  while at do
    local last, is_literal = at, false
    local ticks = text:match("^`+", at)
    if ticks then
      local closing = text:find("%f[`]" .. ticks .. "%f[^`]", at + #ticks)
      last, is_literal = (closing or at) + #ticks - 1, closing ~= nil
      if closing then
        add_span(marks, at - 1, #ticks, closing - at - #ticks, #ticks, "RouseCode")
      end
    -- Other backslashes stay in view, since they may belong to a path or a pattern.
    elseif text:find("^[*_`|]", at + 1) then
      last, is_literal = at + 1, true
      table.insert(marks, { at - 1, at, nil, "" })
    end
    if is_literal then
      table.insert(pieces, text:sub(done + 1, at - 1) .. blank(text:sub(at, last)))
      done = last
    end
    at = text:find("[`\\]", last + 1)
  end
  return table.concat(pieces) .. text:sub(done + 1)
end

--- Returns the marks, and the text with all that has been matched blanked out.
---@param text string
---@return rouse.Mark[], string
function M.parse(text)
  local marks, unstyled = {}, text:sub(MAX_STYLED_BYTES + 1)
  text = literals(text:sub(1, MAX_STYLED_BYTES), marks)
  -- A word before the bracket makes it an index and a call, as in `handlers[name](event)`.
  text = text:gsub("()%f[%w_!%[%]](!?%[)([^][]+)(%]%b())", function(at, opening, label, target)
    add_span(marks, at - 1, #opening, #label, #target, "RouseLink")
    if #target > MAX_HIDDEN_ADDRESS then
      local address = marks[#marks]
      marks[#marks + 1] = { address[1] + 1, address[2], nil, "", "RouseDim" }
      address[2] = address[1] + 1
    end
    return blank(opening) .. label .. blank(target)
  end)
  text = text:gsub("()<(https?://[^%s<>]+)>", function(at, address)
    add_span(marks, at - 1, 1, #address, 1, "RouseLink")
    return blank(address) .. ".."
  end)
  for _, emphasis in ipairs(EMPHASES) do
    local size = emphasis[2]
    text = text:gsub(emphasis[1], function(at, inner)
      if inner:find("%s$") then
        return nil
      end
      add_span(marks, at - 1, size, #inner, size, emphasis[3])
      marks[#marks + 1] = emphasis[4] and { at - 1 + size, at - 1 + size + #inner, emphasis[4] }
      return ("."):rep(size) .. inner .. ("."):rep(size)
    end)
  end
  return marks, text .. unstyled
end

--- The cells that the text takes once its marks are hidden.
---@param text string
---@return integer
function M.width(text)
  local width = vim.api.nvim_strwidth(text)
  for _, mark in ipairs((M.parse(text))) do
    width = width - (mark[4] and vim.api.nvim_strwidth(text:sub(mark[1] + 1, mark[2])) or 0)
  end
  return width
end

return M
