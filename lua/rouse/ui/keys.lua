--- Buffer-local keys, and the `g?` window that lists them.
local config = require("rouse.config")
local float = require("rouse.ui.float")
local format = require("rouse.ui.format")

local M = {}

---@class rouse.Binding
---@field keys string[]
---@field desc string
---@field run fun()
---@field modes? string[] Normal mode by default.

--- A binding for one of the actions that `vim.g.rouse.keys` can move.
---@param action string
---@param desc string
---@param run fun()
---@return rouse.Binding
function M.action(action, desc, run)
  return { keys = config.keys(action), desc = desc, run = run }
end

---@param key string
---@return boolean
local function is_chord(key)
  return key:find("^<[CMADScmads]%-") ~= nil
end

--- How to name an action's key in a hint: by a chord if it has one, since that works while typing too.
---@param action string
---@return string
function M.name(action)
  local keys = config.keys(action)
  return vim.iter(keys):find(is_chord) or keys[1] or "(no key)"
end

---@param bindings rouse.Binding[]
local function show_help(bindings)
  local lines, widest = {}, 0
  for _, binding in ipairs(bindings) do
    widest = math.max(widest, #table.concat(binding.keys, " "))
  end
  for _, binding in ipairs(bindings) do
    if #binding.keys > 0 then
      table.insert(lines, (" %s  %s "):format(format.pad(table.concat(binding.keys, " "), widest), binding.desc))
    end
  end
  float.show("Keys", lines)
end

--- Where text is typed, chords such as `<C-s>` work in Insert mode too.
---@param buf integer
---@param bindings rouse.Binding[]
function M.bind(buf, bindings)
  table.insert(
    bindings,
    M.action("help", "Show these keys", function()
      show_help(bindings)
    end)
  )
  for _, binding in ipairs(bindings) do
    for _, key in ipairs(binding.keys) do
      local modes = binding.modes or (vim.bo[buf].modifiable and is_chord(key) and { "n", "i" } or { "n" })
      vim.keymap.set(modes, key, binding.run, { buffer = buf, desc = binding.desc, nowait = true })
    end
  end
end

return M
