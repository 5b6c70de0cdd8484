--- `vim.g.rouse`, checked and laid over the defaults.
local M = {}

---@class rouse.Options
---@field binary? string
---@field clock? 12|24
---@field width? number
---@field prompt_height? integer
---@field keys? table<string, string|string[]|false>

local defaults = {
  binary = "",
  clock = 12,
  width = 0.4,
  prompt_height = 5,
  keys = {
    send = { "<CR>", "<C-s>" },
    follow_up = "<M-CR>",
    stop = "<C-c>",
    allow = "gy",
    always = "ga",
    deny = "gn",
    panel = "<M-a>",
    open_path = "gf",
    toggle_fold = "<CR>",
    close = "gq",
    help = "g?",
  },
}

---@param value any
---@return boolean
local function is_keys(value)
  if type(value) == "table" then
    return vim.iter(value):all(function(key)
      return type(key) == "string" and key ~= ""
    end)
  end
  return value == false or (type(value) == "string" and value ~= "")
end

--- The options in force, and a sentence for each one that was ignored.
---@return { binary: string, clock: integer, width: number, prompt_height: integer, keys: table<string, string|string[]|false> }
---@return string[]
function M.get()
  local options, problems = vim.deepcopy(defaults), {}
  local given = vim.g.rouse or {}
  if type(given) ~= "table" then
    return options, { "vim.g.rouse must be a table" }
  end
  for name, value in pairs(given) do
    if defaults[name] == nil then
      table.insert(problems, ("vim.g.rouse.%s is not an option"):format(name))
    elseif type(value) ~= type(defaults[name]) then
      table.insert(problems, ("vim.g.rouse.%s must be a %s"):format(name, type(defaults[name])))
    elseif name ~= "keys" then
      options[name] = value
    end
  end
  for action, keys in pairs(type(given.keys) == "table" and given.keys or {}) do
    if defaults.keys[action] == nil then
      table.insert(problems, ("vim.g.rouse.keys.%s is not an action"):format(action))
    elseif not is_keys(keys) then
      table.insert(problems, ("vim.g.rouse.keys.%s must be a key, a list of keys or false"):format(action))
    else
      options.keys[action] = keys
    end
  end
  return options, problems
end

--- The keys bound to an action.
---@param action string
---@return string[]
function M.keys(action)
  local keys = M.get().keys[action]
  if type(keys) == "string" then
    return { keys }
  end
  return keys or {}
end

return M
