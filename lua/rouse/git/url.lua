--- The names of git's buffers. A name says all that is needed to load its buffer, so sessions, the jump list and the
--- quickfix list need nothing else.
---
---     rouse-git:///top//status               rouse-git:///top//HASH        a commit or a tag
---     rouse-git:///top//log?ARG&ARG          rouse-git:///top//HASH/path   a blob or a tree
---     rouse-git:///top//blame/HASH/path      rouse-git:///top//0/path      a stage of the index
---     rouse-git:///top//output/ID/title
local M = {}

local SCHEME = "rouse-git://"
--- Stands where a revision would, for the file in the worktree.
local WORKTREE = "worktree"

---@class rouse.Address: rouse.Place
---@field view? "status"|"log"|"blame"|"output" Absent for an object.
---@field words? string[] Git's arguments, for a log or a blame.
---@field id? string Tells outputs apart.
---@field title? string

---@param byte string
---@return string
local function encode(byte)
  return ("%%%02X"):format(byte:byte())
end

--- Encodes the separators, and whatever a session file or a file pattern would give a meaning to.
---@param text string
---@return string
local function escape(text)
  text = text:gsub("[%c%%?&#|*$`\\{}[%]]", encode)
  local is_utf8 = not text:find("[\128-\255]") or vim.iconv(text, "utf-8", "utf-8") == text
  return is_utf8 and text or (text:gsub("[\128-\255]", encode))
end

---@param address rouse.Address
---@return string
function M.format(address)
  local parts = { address.view }
  if address.view == "output" then
    vim.list_extend(parts, { address.id, address.title })
  elseif address.view == "blame" or not address.view then
    vim.list_extend(parts, { (address.revision or WORKTREE):match("^:?(.*)"), address.path })
  end
  local query = address.words and address.words[1] and "?" .. table.concat(vim.tbl_map(escape, address.words), "&")
  return SCHEME .. escape(address.dir) .. "//" .. escape(table.concat(parts, "/")) .. (query or "")
end

---@param name string
---@return rouse.Address?
function M.parse(name)
  local dir, body, query = name:match("^" .. vim.pesc(SCHEME) .. "(/.-)//([^?]+)%??(.*)$")
  if not dir then
    return nil
  end
  body = vim.uri_decode(body)
  local address = { dir = vim.uri_decode(dir), words = {} }
  for word in vim.gsplit(query, "&", { trimempty = true }) do
    table.insert(address.words, vim.uri_decode(word))
  end
  local first, rest = body:match("^([^/]*)/?(.*)$")
  if first == "status" or first == "log" then
    address.view = first
  elseif first == "output" then
    address.view, address.id, address.title = first, rest:match("^([^/]*)/?(.*)$")
  else
    address.view = first == "blame" and first or nil
    body = address.view and rest or body
    local revision = body:match("^[^/]*")
    address.revision = revision ~= WORKTREE and revision:gsub("^%d$", ":%0") or nil
    address.path = body:match("/(.*)")
  end
  return address
end

return M
