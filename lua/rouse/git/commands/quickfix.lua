--- Fills the quickfix or a location list from git, without holding the editor.
local attention = require("rouse.ui.attention")
local notify = require("rouse.ui.notify")
local objects = require("rouse.git.objects")
local open = require("rouse.git.open")
local places = require("rouse.git.place")
local task = require("rouse.git.task")
local url = require("rouse.git.url")

local M = {}

--- Neovim looks through all buffers for each entry's name, so entries are added a few at a time.
local ENTRIES_AT_ONCE = 10

---@class rouse.Entry: rouse.Place
---@field text string
---@field column? integer
---@field label? string Shown instead of the name of a git buffer.

---@class rouse.ListOptions
---@field title string
---@field is_local? boolean The window's location list.
---@field opens? boolean Opens the list's window.
---@field event? string The pattern for `QuickFixCmdPost`.

---@param entry rouse.Entry
---@return vim.quickfix.entry
local function item(entry)
  local name = entry.revision and url.format(entry --[[@as rouse.Address]])
    or vim.fn.fnamemodify(places.file(entry), ":.")
  local module = entry.revision and (entry.label or places.name(entry):gsub("^(%x%x%x%x%x%x%x%x)%x+", "%1")) or nil
  return { filename = name, module = module, lnum = entry.line, col = entry.column, text = entry.text, valid = 1 }
end

--- Makes a new list of the entries that `find` awaits. Without a bang, it goes to the first if the user is still waiting.
---@param call rouse.GitCall
---@param options rouse.ListOptions
---@param find fun(): rouse.Entry[]
function M.fill(call, options, find)
  local win, is_awaited, prefix = vim.api.nvim_get_current_win(), attention.mark(), options.is_local and "l" or "c"
  local function set(action, what)
    return options.is_local and vim.fn.setloclist(win, {}, action, what) or vim.fn.setqflist({}, action, what)
  end
  task.spawn(function()
    local entries = find()
    local first = entries[1] and entries[1].revision and not call.bang and objects.read(entries[1])
    if not vim.api.nvim_win_is_valid(win) and options.is_local then
      return
    end
    local function items(from)
      return vim.tbl_map(item, vim.list_slice(entries, from, from + ENTRIES_AT_ONCE - 1))
    end
    set(" ", { title = options.title, items = items(1) })
    if not entries[1] then
      return notify.info(options.title .. ": nothing found")
    end
    local id = (options.is_local and vim.fn.getloclist(win, { id = 0 }) or vim.fn.getqflist({ id = 0 })).id
    local pace, was_awaited = task.pace(), is_awaited()
    if was_awaited and options.opens then
      vim.cmd({ cmd = prefix .. "open", mods = { split = not options.is_local and "botright" or nil } })
      vim.api.nvim_set_current_win(win)
      pace()
    end
    if was_awaited and is_awaited() and not call.bang then
      open.buffer(first and objects.buffer(first) or objects.file_buffer(entries[1]), "edit")
      vim.cmd({ cmd = prefix .. "first", mods = { silent = true } })
      is_awaited = attention.mark()
    end
    for from = ENTRIES_AT_ONCE + 1, #entries, ENTRIES_AT_ONCE do
      pace()
      set("a", { id = id, items = items(from) })
    end
    was_awaited = is_awaited()
    if options.event then
      vim.api.nvim_exec_autocmds("QuickFixCmdPost", { pattern = options.event, modeline = false })
    end
    call.proceed(was_awaited)
  end)
end

return M
