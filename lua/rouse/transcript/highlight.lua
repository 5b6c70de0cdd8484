--- Highlights transcripts from a decoration provider. No parser is attached to the buffer, so only visible lines cost
--- time.
local markdown = require("rouse.transcript.markdown")
require("rouse.ui.highlights")

local M = {}

--- Code is parsed `CHUNK` lines at a time, with `CONTEXT` preceding lines as context for the parser.
local CHUNK, CONTEXT = 50, 12

local namespace = vim.api.nvim_create_namespace("rouse.transcript")
---@type table<integer, { lines: rouse.Line[] }>
local documents = {}
---@type table<string, vim.treesitter.Query|false>
local queries = {}
--- For each query, the highlight group of each capture, or false for a capture that is not drawn.
---@type table<vim.treesitter.Query, (string|false)[]>
local groups = {}

---@param language string The name after a code fence, such as `py` or `python`.
---@return string
local function filetype_of(language)
  local aliases = { bash = "sh", shell = "sh", console = "sh", ["c++"] = "cpp" }
  language = language:lower()
  return aliases[language] or vim.filetype.match({ filename = "code." .. language, contents = { "" } }) or language
end

---@param language string
---@return vim.treesitter.Query|false
local function query_for(language)
  if queries[language] == nil then
    local parser = vim.treesitter.language.get_lang(filetype_of(language)) or language
    local ok, query = pcall(function()
      return vim.treesitter.language.add(parser) and vim.treesitter.query.get(parser, "highlights")
    end)
    queries[language] = ok and query or false
    if ok and query then
      groups[query] = vim.tbl_map(function(capture)
        return not capture:find("^_") and not capture:find("spell$") and "@" .. capture
      end, query.captures)
    end
  end
  return queries[language]
end

--- Highlights a language's code blocks with its Vim syntax file, for languages that have no Tree-sitter parser.
---@param buf integer
---@param language string
local function include_syntax(buf, language)
  local included = vim.b[buf].rouse_syntaxes or {}
  local filetype = filetype_of(language)
  if included[language] or not filetype:find("^[%w_]+$") or filetype == "markdown" then
    return
  end
  vim.b[buf].rouse_syntaxes = vim.tbl_extend("force", included, { [language] = true })
  vim.api.nvim_buf_call(buf, function()
    vim.cmd(([[
      unlet! b:current_syntax
      silent! syntax include @rouse_%s syntax/%s.vim
      syntax region rouseFence matchgroup=RouseDim start=/^\s*\z(```\+\)\V%s\m\s*$/ end=/^\s*\z1\s*$\|^[❯✓✗●◆▸]/ keepend contains=@rouse_%s
      syntax sync clear
      syntax sync minlines=200 maxlines=200
    ]]):format(filetype, filetype, language, filetype))
  end)
end

--- Parses one chunk of a code block, starting at `line`, and sets the marks of each line in the chunk.
---@param line rouse.Line
---@param query vim.treesitter.Query
local function parse_from(line, query)
  local first = math.max(line.index - CONTEXT, 1)
  local lines, start = vim.list_slice(line.fence.lines, first, line.index + CHUNK - 1), line.index - first
  -- A line that is still streaming has not been added to `fence.lines` yet.
  lines[start + 1] = line
  local texts = {}
  for row, each in ipairs(lines) do
    texts[row] = each.text
    if row > start then
      each.marks = {}
    end
  end
  local source = table.concat(texts, "\n")
  local root = vim.treesitter.get_string_parser(source, query.lang):parse()[1]:root()
  for id, node in query:iter_captures(root, source, start) do
    local group = groups[query][id]
    if group then
      local top, left, bottom, right = node:range()
      for row = math.max(top, start), math.min(bottom, #lines - 1) do
        local marks = assert(lines[row + 1].marks)
        local from, to = row == top and left or 0, row == bottom and right or #texts[row + 1]
        local last = marks[#marks]
        -- If a node has several captures, the last capture wins.
        marks[#marks + (last and last[1] == from and last[2] == to and 0 or 1)] = { from, to, group }
      end
    end
  end
end

---@param buf integer
---@param line rouse.Line
---@return [integer, integer, string][]
local function marks_of(buf, line)
  if not line.marks and line.prose then
    line.marks = markdown.marks(line.text)
  elseif not line.marks and line.fence and line.fence.language ~= "" then
    local language = line.fence.language
    local query = query_for(language)
    line.marks = {}
    if query then
      parse_from(line, query)
    elseif not line.fence.included then
      line.fence.included = true
      vim.schedule(function()
        if documents[buf] then
          include_syntax(buf, language)
        end
      end)
    end
  end
  return line.marks or {}
end

-- One table serves every extmark, because a redraw sets hundreds of extmarks.
local options = { ephemeral = true, strict = false }

vim.api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, _, buf)
    return documents[buf] ~= nil
  end,
  on_line = function(_, _, buf, row)
    local line = documents[buf].lines[row + 1]
    for _, mark in ipairs(line and marks_of(buf, line) or {}) do
      options.end_col, options.hl_group = mark[2], mark[3]
      vim.api.nvim_buf_set_extmark(buf, namespace, row, mark[1], options)
    end
  end,
})

---@param document { buf: integer, lines: rouse.Line[] }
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
