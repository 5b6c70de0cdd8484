--- Buffer-local keys, and the `g?` window that lists them. Views bind actions, and `rouse.config` says which keys
--- each action has.
local config = require("rouse.config")
local float = require("rouse.ui.float")
local format = require("rouse.ui.format")

local M = {}

local MOST_LISTED = 8

---@class rouse.Binding
---@field keys string[]
---@field desc string
---@field run fun(index: integer) Receives the position in `keys` of the key that was pressed.
---@field modes? string[] The default is Normal mode.

--- A binding for an action in `vim.g.rouse.keys`.
---@param action string
---@param desc string
---@param run fun(index: integer)
---@param modes? string[]
---@return rouse.Binding
function M.action(action, desc, run, modes)
  return { keys = config.keys(action), desc = desc, run = run, modes = modes }
end

---@param key string
---@return boolean
local function is_chord(key)
  return key:find("^<[CMADScmads]%-") ~= nil
end

--- The key to name in a hint for an action. A chord is preferred, because chords also work while typing a message.
---@param action string
---@return string
function M.name(action)
  local keys = config.keys(action)
  return vim.iter(keys):find(is_chord) or keys[1] or "(no key)"
end

--- Like `M.name`, for a hint that is redrawn when the mode changes. A chord is preferred only in Insert mode.
---@param action string
---@return string
function M.name_in_mode(action)
  return not vim.startswith(vim.fn.mode(), "i") and config.keys(action)[1] or M.name(action)
end

--- A line such as `dp keep · g? keys`. Actions whose keys are turned off are left out.
---@param ... [string, string] An action and its label.
---@return string
function M.hints(...)
  local hints = {}
  for _, hint in ipairs({ ... }) do
    if #config.keys(hint[1]) > 0 then
      table.insert(hints, M.name(hint[1]) .. " " .. hint[2])
    end
  end
  return table.concat(hints, " · ")
end

---@param keys string[]
---@return string
local function list_keys(keys)
  local listed = #keys > MOST_LISTED and ("%s … %s"):format(keys[1], keys[#keys]) or table.concat(keys, " ")
  return (listed:gsub("<lt>", "<"))
end

--- Lists bindings in a popup.
---@param bindings rouse.Binding[]
---@param prefix? string Lists only those whose first key begins with this.
function M.show(bindings, prefix)
  local lines, widest = {}, 0
  for _, binding in ipairs(bindings) do
    widest = math.max(widest, vim.api.nvim_strwidth(list_keys(binding.keys)))
  end
  for _, binding in ipairs(bindings) do
    if #binding.keys > 0 and vim.startswith(binding.keys[1], prefix or "") then
      table.insert(lines, (" %s  %s "):format(format.pad(list_keys(binding.keys), widest), binding.desc))
    end
  end
  float.show("Keys", lines)
end

---@param bindings rouse.Binding[]
---@return rouse.Binding[]
local function with_help(bindings)
  local all = vim.list_slice(bindings)
  table.insert(
    all,
    M.action("help", "Show these keys", function()
      M.show(all)
    end)
  )
  return all
end

--- Maps the bindings in a buffer, along with the key that lists them.
---@param buf integer
---@param bindings rouse.Binding[]
---@param options? { insert_chords: boolean } With `insert_chords`, keys such as `<C-s>` work in Insert mode too.
function M.bind(buf, bindings, options)
  for _, binding in ipairs(with_help(bindings)) do
    for index, key in ipairs(binding.keys) do
      local modes = binding.modes or (options and options.insert_chords and is_chord(key) and { "n", "i" } or { "n" })
      vim.keymap.set(modes, key, function()
        binding.run(index)
      end, { buffer = buf, desc = binding.desc, nowait = true })
    end
  end
end

--- For each of the user's buffers that has keys of rouse's: its own mappings, and the sets of bindings over them.
---@type table<integer, { own: table[], sets: table<rouse.Binding[], true> }>
local borrowed = {}

--- Maps Normal mode bindings in one of the user's own buffers. Several sets may come and go in any order, as when lines
--- are rewritten during a review.
---@param buf integer
---@param bindings rouse.Binding[]
---@return fun() unbind Removes the keys, and restores the buffer's mappings that the keys replaced.
function M.bind_temporarily(buf, bindings)
  local state = borrowed[buf] or { own = vim.api.nvim_buf_get_keymap(buf, "n"), sets = {} }
  borrowed[buf], state.sets[bindings] = state, true
  M.bind(buf, bindings)
  return function()
    state.sets[bindings] = nil
    borrowed[buf] = next(state.sets) and state or nil
    if not vim.api.nvim_buf_is_valid(buf) then
      return
    end
    for _, binding in ipairs(with_help(bindings)) do
      for _, key in ipairs(binding.keys) do
        pcall(vim.keymap.del, "n", key, { buffer = buf })
      end
    end
    vim.api.nvim_buf_call(buf, function()
      for _, mapping in ipairs(state.own) do
        vim.fn.mapset(mapping)
      end
    end)
    for remaining in pairs(state.sets) do
      M.bind(buf, remaining)
    end
  end
end

return M
