--- The buffer of a command's output.
local git_keys = require("rouse.git.keys")
local motions = require("rouse.git.keys.motions")
local output = require("rouse.git.output")
local patch = require("rouse.git.patch")
local places = require("rouse.git.place")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

--- Longer output is added over several turns of the main loop, so that the editor stays responsive.
local LINES_AT_ONCE = 5000

--- A part of a patch, or else a hash on the line, or else a file's name under the cursor.
---@param dir string
---@return rouse.Subject?
local function subject(dir)
  local in_patch = patch.subject(dir)
  local hash = vim.api.nvim_get_current_line():match("%f[%w]%x%x%x%x%x%x%x+%f[%W]")
  local file = { dir = dir, path = vim.fn.expand("<cfile>") }
  if in_patch and in_patch.path then
    return in_patch
  elseif hash then
    return not hash:find("^0+$") and { dir = dir, revision = hash, commit = hash } or nil
  end
  return in_patch or (file.path ~= "" and vim.uv.fs_stat(places.file(file)) and file or nil)
end

---@param view rouse.GitView
---@param address rouse.Address
---@return string filetype
function M.load(view, address)
  local shown = output.find(address.id) or { lines = { "This output is no longer kept." } }
  task.spawn(function()
    local pace = task.pace()
    for first = 1, #shown.lines, LINES_AT_ONCE do
      if views.is_open(view) then
        views.set_lines(view.buf, first - 1, vim.list_slice(shown.lines, first, first + LINES_AT_ONCE - 1))
        pace()
      end
    end
  end)
  function view.subject()
    return subject(address.dir)
  end
  function view.hand_over()
    return shown.hand_over and (shown.hand_over() or true)
  end
  views.set_list_options({ winbar = "" })
  git_keys.bind(view, git_keys.openers("git_open_commit"), { git_keys.CLOSE }, motions.ACTIONS, git_keys.SHARED)
  return shown.filetype or "rouse-output"
end

return M
