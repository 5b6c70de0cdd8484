--- Versions of a file side by side, in Vim's diff mode.
local keys = require("rouse.ui.keys")
local objects = require("rouse.git.objects")
local open = require("rouse.git.open")
local places = require("rouse.git.place")
local split = require("rouse.ui.split")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

--- A window narrower than this is split horizontally, unless 'diffopt' says otherwise.
local WIDE = 140

---@class rouse.Comparison
---@field vertical? boolean By default 'diffopt' and the window's width decide.
---@field modifiers? rouse.Modifiers
---@field keeps_focus? boolean

--- An object, or a file in the worktree.
---@alias rouse.Version rouse.Object|rouse.Place

---@param options rouse.Comparison
---@return boolean
local function is_vertical(options)
  local modifiers, diffopt = options.modifiers or {}, vim.o.diffopt
  if modifiers.vertical or modifiers.horizontal then
    return modifiers.vertical == true
  elseif options.vertical ~= nil then
    return options.vertical
  end
  return diffopt:find("vertical") ~= nil or (not diffopt:find("horizontal") and vim.fn.winwidth(0) >= WIDE)
end

---@param version rouse.Version
---@return integer
local function buffer_of(version)
  if not version.revision then
    return objects.file_buffer(version --[[@as rouse.Place]])
  end
  task.need(not version.kind or version.kind == "blob", ("a %s cannot be compared with a file"):format(version.kind))
  return objects.buffer(version --[[@as rouse.Object]])
end

--- The lines from marker to marker of the conflict that the cursor is in. With `linematch` in 'diffopt', as by default,
--- the hunk at the cursor is only a part of that.
---@return [integer, integer]?
local function conflict_at_cursor()
  local first = vim.fn.search("^<<<<<<<", "bcnW")
  local last = first > 0 and vim.fn.match(vim.fn.getline(first, "$"), "^>>>>>>>") + first
  return last and last >= vim.fn.line(".") and { first, last } or nil
end

--- Gives the file in the middle of a conflict the keys that take a hunk from either side, while the sides are open.
---@param file integer
---@param ours integer
---@param theirs integer
local function bind_sides(file, ours, theirs)
  local function taking(side)
    return function()
      task.try(function()
        vim.cmd.diffget({ tostring(side), range = conflict_at_cursor() })
        vim.cmd.diffupdate()
      end)
    end
  end
  local unbind = keys.bind_temporarily(file, {
    keys.action("git_take_ours", "Take this hunk from our side", taking(ours)),
    keys.action("git_take_theirs", "Take this hunk from their side", taking(theirs)),
    keys.action("git_diffoff", "End the comparison", M.close),
  })
  for _, side in ipairs({ ours, theirs }) do
    vim.api.nvim_create_autocmd("BufWinLeave", {
      group = views.group(side),
      buffer = side,
      callback = function()
        unbind()
        unbind = function() end
      end,
    })
  end
end

--- Opens versions around the current window. The first goes before it, unless that one is the newer of the two.
---@param versions rouse.Version[]
---@param options rouse.Comparison
function M.beside(versions, options)
  local buffers, place = vim.tbl_map(buffer_of, versions), places.of()
  if split.wants_tab(options.modifiers) then
    vim.cmd.split({ mods = { tab = options.modifiers.tab } })
  end
  local source, source_buf = vim.api.nvim_get_current_win(), vim.api.nvim_get_current_buf()
  local sides = is_vertical(options) and { "left", "right" } or { "above", "below" }
  local is_newer = not versions[1].revision or (versions[1].revision == ":0" and places.commit(place))
  local windows = {}
  for index, buf in ipairs(buffers) do
    task.need(buf ~= source_buf, "that is this very version")
    local placement = { side = sides[(index == 1 and not is_newer) and 1 or 2], win = source }
    windows[index] = vim.fn.bufwinid(buf)
    if windows[index] == -1 then
      windows[index] = split.open(buf, placement, { split = options.modifiers and options.modifiers.split })
      vim.w[windows[index]].rouse_git_left = nil
    end
  end
  for _, win in ipairs({ source, unpack(windows) }) do
    vim.api.nvim_win_call(win, vim.cmd.diffthis)
  end
  if versions[2] and versions[1].revision == ":2" then
    bind_sides(source_buf, buffers[1], buffers[2])
  elseif not options.keeps_focus then
    vim.api.nvim_set_current_win(windows[1])
  end
end

--- Awaits what a file in the worktree is compared with: the index's version, or both sides of its conflict.
---@param place rouse.Place
---@return rouse.Object[]
function M.staged_versions(place)
  local function stage(revision)
    return objects.read({ dir = place.dir, path = place.path, revision = revision })
  end
  local staged = stage(":0")
  return staged.is_conflicted and { stage(":2"), stage(":3") } or { staged }
end

--- Awaits two versions, and returns the function that opens `new` with `old` beside it. Without `old`, that is what the
--- index has.
---@param old? rouse.Place
---@param new rouse.Place
---@return fun(how: rouse.Opening, vertical?: boolean)
function M.pair(old, new)
  local versions = old and { objects.read(old) } or M.staged_versions(new)
  local version = new.revision and objects.read(new) or new
  return function(how, vertical)
    if how == "edit" then
      M.close()
    end
    open.go_to(open.buffer(buffer_of(version), how), new.line)
    M.beside(versions, { vertical = vertical, keeps_focus = true })
  end
end

--- Ends the comparison in this tab page. One of its windows stays, that of the worktree's file if there is one, and so
--- does any with unsaved edits.
function M.close()
  local function is_version(win)
    return places.of(vim.api.nvim_win_get_buf(win)).revision ~= nil
  end
  local windows = vim.tbl_filter(function(win)
    return vim.wo[win].diff
  end, vim.api.nvim_tabpage_list_wins(0))
  local versions = vim.tbl_filter(is_version, windows)
  if #versions == #windows then
    table.remove(versions)
  end
  vim.cmd.diffoff({ bang = true })
  for _, win in ipairs(versions) do
    if not vim.bo[vim.api.nvim_win_get_buf(win)].modified then
      vim.api.nvim_win_close(win, false)
    end
  end
end

return M
