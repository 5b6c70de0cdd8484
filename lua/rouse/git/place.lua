--- Finds the repository, file and revision that a buffer shows.
local url = require("rouse.git.url")

local M = {}

--- A repository, or something in it. A path without a revision is in the worktree.
---@class rouse.Place
---@field dir string The top of the worktree, or any path if only git can tell where the top is.
---@field path? string From the top, or else absolute.
---@field revision? string `:0` to `:3` are the stages of the index.
---@field link? string The symbolic link through which a buffer has opened the file at `path`, named in the same way.
---@field line? integer
---@field may_be_revision? boolean The path is a bare word as typed, which is a file only if git has no such revision.

--- The top of the worktree that holds a path, found without running git.
---@param path string
---@return string?
function M.top(path)
  if vim.env.GIT_DIR or path == "" then
    return vim.env.GIT_WORK_TREE and vim.uv.fs_realpath(vim.env.GIT_WORK_TREE)
  end
  for dir in vim.fs.parents(path .. "/.git") do
    local marker = vim.uv.fs_stat(dir .. "/.git")
    if marker and (marker.type == "file" or vim.uv.fs_stat(dir .. "/.git/HEAD")) then
      return dir
    end
  end
end

--- The path from the top, if the file is below the top.
---@param dir string
---@param file string Absolute.
---@return string
function M.relative(dir, file)
  return (file == dir and M.top(dir) == dir and "") or (vim.startswith(file, dir .. "/") and file:sub(#dir + 2)) or file
end

--- A file's name as git sees it: links among its directories are followed, and the file itself may be one.
---@param file string Absolute.
---@return string
function M.in_real_directory(file)
  return vim.fs.joinpath(vim.fn.resolve(vim.fs.dirname(file)), vim.fs.basename(file))
end

--- A link belongs to the worktree that it is in. Outside any, as with dotfiles, it belongs to that of its target.
---@param name string Absolute.
---@return rouse.Place
local function of_file(name)
  name = name:gsub("(.)/$", "%1")
  local file, own = vim.fn.resolve(name), M.in_real_directory(name)
  local link = own ~= file and own or nil
  local dir = link and M.top(vim.fs.dirname(link)) or M.top(file) or file
  return { dir = dir, path = M.relative(dir, file), link = link and M.relative(dir, link) }
end

--- The link of a place, if that is in its worktree.
---@param place rouse.Place
---@return string?
function M.inner_link(place)
  return place.link and not vim.startswith(place.link, "/") and place.link or nil
end

--- The place of a buffer. A commit message has its repository in `b:rouse_git`.
---@param buf? integer
---@return rouse.Place
function M.of(buf)
  buf = buf or 0
  local name = vim.api.nvim_buf_get_name(buf)
  local address = url.parse(name)
  if address or vim.b[buf].rouse_git then
    return address and { dir = address.dir, revision = address.revision, path = address.path } or vim.b[buf].rouse_git
  elseif vim.startswith(name, "/") and vim.bo[buf].buftype == "" then
    return of_file(name)
  end
  local cwd = vim.fn.getcwd()
  return { dir = M.top(cwd) or cwd }
end

--- The absolute name of a place's file in the worktree.
---@param place rouse.Place
---@return string
function M.file(place)
  local path = place.path or ""
  return vim.startswith(path, "/") and path or path == "" and place.dir or place.dir .. "/" .. path
end

--- The loaded buffer of a place's file in the worktree.
---@param place rouse.Place
---@return integer?
function M.loaded(place)
  local file = M.file(place)
  for _, info in ipairs(vim.fn.getbufinfo({ bufloaded = 1 })) do
    if vim.startswith(info.name, "/") and (info.name == file or vim.fn.resolve(info.name) == file) then
      return info.bufnr
    end
  end
end

--- The commit that a place is in, unless it is in the worktree or the index.
---@param place rouse.Place
---@return string?
function M.commit(place)
  return place.revision and not vim.startswith(place.revision, ":") and place.revision or nil
end

--- A place as `:AgentGit :edit` takes it.
---@param place rouse.Place
---@return string
function M.name(place)
  if place.revision then
    return place.revision .. (place.path and ":" .. place.path or "")
  end
  return place.path or ":"
end

return M
