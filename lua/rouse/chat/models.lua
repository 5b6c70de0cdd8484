--- `:AgentModel`, and the setup that is offered when there is no model.
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local install = require("rouse.host.install")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")
local sign_in = require("rouse.chat.sign_in")

local M = {}

---@alias rouse.Offer { model: string, context?: integer, input?: number, output?: number, levels: string[] }
---@alias rouse.ModelList { offers: rouse.Offer[], problems: string[], thinking_levels: string[] }
---@alias rouse.Picked { model: string, thinking?: string, warning?: string }

---@class rouse.SetupChoices
---@field ways { way: "sign_in"|"sign_in_anew"|"key"|"server"|"local", label: string }[]
---@field key_providers string[]
---@field server string
---@field local_model string
---@field local_size string

--- The last list of models, for completion, which cannot wait for the host.
---@type rouse.ModelList?
local known

--- Makes a request in this Neovim's present environment, which may hold API keys.
---@param method string
---@param params table
---@param on_result fun(result: any)
local function request(method, params, on_result)
  params.origin = connection.origin()
  connection.request(method, params, on_result)
end

---@param callback fun(list: rouse.ModelList)
local function list_models(callback)
  request("models", {}, function(list)
    known = list
    callback(list)
  end)
end

--- The first call starts a listing of the models, and offers none.
---@param lead string
---@param line string
---@return string[]
function M.complete(lead, line)
  install.if_ready(function()
    if not known then
      known = { offers = {}, problems = {}, thinking_levels = {} }
      list_models(function() end)
    end
  end)
  local words = known and line:find("Model%s+%S+%s") and known.thinking_levels
    or vim.tbl_map(function(offer)
      return offer.model
    end, known and known.offers or {})
  return vim.tbl_filter(function(word)
    return word:find(lead, 1, true) ~= nil
  end, words)
end

---@generic T
---@param prompt string
---@param items T[]
---@param label? fun(item: T): string
---@param on_pick fun(item: T)
local function pick(prompt, items, label, on_pick)
  menu.select(items, { prompt = prompt, format_item = label, kind = "rouse.model" }, function(item)
    if item then
      on_pick(item)
    end
  end)
end

---@param prompt string
---@param default string
---@param on_input fun(text: string)
local function ask(prompt, default, on_input)
  vim.ui.input({ prompt = prompt, default = default }, function(text)
    if text and text ~= "" then
      on_input(vim.trim(text))
    end
  end)
end

---@param offer rouse.Offer
---@return string
local function describe(offer)
  local price = offer.input and ("$%.2f in, $%.2f out"):format(offer.input, offer.output or 0) or ""
  return vim.trim(
    ("%-40s %6s  %s"):format(format.printable(offer.model), offer.context and format.tokens(offer.context) or "", price)
  )
end

---@type table<string, fun(choices: rouse.SetupChoices, on_ready: fun())>
local ways = {}

function ways.sign_in(_, on_ready)
  sign_in.start(false, on_ready)
end

function ways.sign_in_anew(_, on_ready)
  sign_in.start(true, on_ready)
end

function ways.key(choices, on_ready)
  pick("Provider", choices.key_providers, nil, function(provider)
    local typed, key = pcall(vim.fn.inputsecret, ("API key for %s: "):format(provider))
    if typed and key ~= "" then
      request("save_key", { provider = provider, key = key }, on_ready)
    end
  end)
end

function ways.server(choices, on_ready)
  ask("Its address: ", choices.server, function(address)
    request("use_server", { address = address }, function(offers)
      pick("Model", offers, describe, function(offer)
        request("pick_model", { model = offer.model }, on_ready)
      end)
    end)
  end)
end

ways["local"] = function(choices, on_ready)
  local prompt = ("GGUF file or Hugging Face repository (this one downloads %s): "):format(choices.local_size)
  ask(prompt, choices.local_model, function(source)
    request("pick_local_model", { source = source }, on_ready)
  end)
end

--- Offers the ways to set up a model, and calls back once a model is saved.
---@param on_ready fun()
function M.offer(on_ready)
  request("model_setup", {}, function(choices)
    pick("rouse needs a model", choices.ways, function(way)
      return way.label
    end, function(way)
      ways[way.way](choices, on_ready)
    end)
  end)
end

--- `:AgentModel [model [level]]`.
---@param arguments { fargs: string[] }
---@param on_chosen fun(model: string, level?: string)
function M.command(arguments, on_chosen)
  ---@param model string
  ---@param level? string
  local function use(model, level)
    ---@param picked rouse.Picked
    request("pick_model", { model = model, thinking = level }, function(picked)
      on_chosen(picked.model, picked.thinking)
      notify.info("model: " .. picked.model)
    end)
  end
  if arguments.fargs[1] then
    return use(arguments.fargs[1], arguments.fargs[2])
  end
  local function again()
    M.command(arguments, on_chosen)
  end
  list_models(function(list)
    if #list.offers == 0 then
      return M.offer(again)
    end
    local another = { model = "Set up another provider…" }
    pick("Model", vim.list_extend(vim.list_slice(list.offers), { another }), describe, function(offer)
      if offer == another then
        return M.offer(again)
      end
      if #offer.levels == 0 then
        return use(offer.model)
      end
      menu.select(vim.list_extend({ "default" }, offer.levels), { prompt = "Thinking level" }, function(level)
        use(offer.model, level)
      end)
    end)
  end)
end

return M
