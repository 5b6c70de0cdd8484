--- A command line's text: where a chain goes on, its words, and the files that `%` and `#` stand for.
local places = require("rouse.git.place")
local task = require("rouse.git.task")

local M = {}

--- These commands take their paths for patterns.
local GLOBBING = { "add", "checkout", "clean", "commit", "diff", "grep", "log", "reset", "restore", "rm", "stash" }

--- `quoted` counts the bytes up to the last one that was quoted or escaped. Only what follows can be expanded.
---@alias rouse.GitWord { text: string, quoted: integer }

--- Reads a quoted part or an escaped character at `at`, and returns its text and the position after it.
---@param line string
---@param at integer
---@return string?, integer
local function quoted_part(line, at)
  local opening = line:sub(at, at)
  if opening == "\\" then
    return line:sub(at + 1, at + 1), at + 2
  elseif opening ~= "'" and opening ~= '"' then
    return nil, at
  end
  local last = at + 1
  while line:sub(last, last) ~= opening do
    task.need(last <= #line, "a quote is not closed")
    last = last + (opening == '"' and line:sub(last, last) == "\\" and 2 or 1)
  end
  local text = line:sub(at + 1, last - 1)
  return opening == '"' and text:gsub('\\([\\"$`])', "%1") or text, last + 1
end

--- Splits as a shell would, up to a `|`. One inside an option, as in `--format=%h|%s`, is only text.
---@param line string
---@return rouse.GitWord[], string before, string? after
function M.split(line)
  local words, at = {}, 1
  ---@type rouse.GitWord?
  local word
  while at <= #line do
    local char = line:sub(at, at)
    if char == "|" and not (word and word.text:find("^%-.*=")) then
      return words, vim.trim(line:sub(1, at - 1)), line:sub(at + 1)
    elseif char:find("%s") then
      word, at = nil, at + 1
    else
      if not word then
        word = { text = "", quoted = 0 }
        table.insert(words, word)
      end
      local part, after = quoted_part(line, at)
      word.text, at = word.text .. (part or char), part and after or at + 1
      word.quoted = part and #word.text or word.quoted
    end
  end
  return words, vim.trim(line), nil
end

--- Reads one name up to a `|`, as `:edit` does: spaces and quotes are part of it, and a backslash escapes.
---@param line string
---@return rouse.GitWord, string? after
function M.name(line)
  local word, at, after = { text = "", quoted = 0 }, line:find("%S") or #line + 1, nil
  while at <= #line and not after do
    local char = line:sub(at, at)
    if char == "\\" then
      word.text, word.quoted, at = word.text .. line:sub(at + 1, at + 1), #word.text + 1, at + 1
    elseif char == "|" then
      after = line:sub(at + 1)
    else
      word.text = word.text .. char
    end
    at = at + 1
  end
  word.text = word.text:sub(1, word.quoted) .. word.text:sub(word.quoted + 1):gsub("%s+$", "")
  return word, after
end

--- The place of the buffer that `%`, `#` or `#3` stands for.
---@param token string
---@return rouse.Place
function M.place_of(token)
  local buf = vim.fn.bufnr(tonumber(token:sub(2)) or token)
  task.need(buf > 0, "there is no buffer " .. token)
  return places.of(buf)
end

--- Expands `%`, `#` or `#3`, with modifiers such as `:h`, where that starts the word or follows a colon. Nothing else
--- may follow a bare one, so that `--format=%h` stays as it is. For a buffer that was opened through a link, it is the
--- link, and after a revision the file that has the text.
---@param word rouse.GitWord
---@return string? head What precedes the path, or nil if nothing is to be expanded.
---@return string path From the top of the worktree.
function M.expand(word)
  for at, token in word.text:gmatch("()([%%#]%d*)") do
    local head, rest, modifiers = word.text:sub(1, at - 1), word.text:sub(at + #token), ""
    while rest:find("^:[phtre]") do
      modifiers, rest = modifiers .. rest:sub(1, 2), rest:sub(3)
    end
    local is_file = not token:find("^%%%d") and (rest == "" or modifiers ~= "")
    if is_file and at > word.quoted and (head == "" or vim.endswith(head, ":")) then
      local place = M.place_of(token)
      local path = head == "" and places.inner_link(place)
        or task.need(place.path, token .. " needs a file in its buffer")
      path = vim.startswith(modifiers, ":p") and places.file({ dir = place.dir, path = path }) or path
      return head, vim.fn.fnamemodify(path, modifiers) .. rest
    end
  end
  return nil, word.text
end

--- Git's arguments. A file that `%` or `#` stands for is never taken for an option or a pattern.
---@param words rouse.GitWord[]
---@param command? string The default is the first word.
---@return string[]
function M.for_git(words, command)
  local is_globbing = vim.list_contains(GLOBBING, command or words[1] and words[1].text)
  return vim.tbl_map(function(word)
    local head, path = M.expand(word)
    if head == "" and is_globbing and path:find("[*?[\\]") then
      return ":(literal)" .. path
    end
    return (head == "" and path:find("^[-:]") and "./" or head or "") .. path
  end, words)
end

--- Escapes a word, so that `split` and `name` both give it back.
---@param text string
---@return string
function M.escape(text)
  return (text:gsub("[%s'\"\\|%%#]", "\\%0"))
end

return M
