--- `:AgentModel`, and the setup that is offered when there is no model. Both run the `rouse` executable.
local format = require("rouse.ui.format")
local install = require("rouse.host.install")
local notify = require("rouse.ui.notify")
local split = require("rouse.ui.split")

local M = {}

local LEVELS = { "off", "minimal", "low", "medium", "high", "xhigh", "max" }

local KEYED_PROVIDERS = { "anthropic", "openai", "openrouter", "deepseek", "gemini" }
local SUGGESTED_LOCAL, SUGGESTED_SIZE = "unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M", "2.5 GB"

---@alias rouse.Offer { model: string, context?: integer, input?: number, output?: number }

---@type string[]?
local names

---@param arguments string[]
---@param stdin? string
---@param on_success fun(output: string)
local function rouse(arguments, stdin, on_success)
  install.ensure(function(path, problem)
    if not path then
      return notify.error(problem or "")
    end
    vim.system(
      { path, unpack(arguments) },
      { stdin = stdin },
      vim.schedule_wrap(function(result)
        if result.code == 0 then
          on_success(result.stdout)
        else
          notify.error((vim.trim(result.stderr):gsub("^rouse: ", "")))
        end
      end)
    )
  end)
end

---@param arguments string[]
---@param callback fun(offers: rouse.Offer[])
local function list(arguments, callback)
  rouse({ "models", "--json", unpack(arguments) }, nil, function(output)
    local offers = vim.json.decode(output, { luanil = { object = true } })
    names = vim.tbl_map(function(offer)
      return offer.model
    end, offers)
    callback(offers)
  end)
end

--- The names from the last listing of models. The first call starts a listing, and returns no names.
---@return string[]
local function known_names()
  if not names and install.ready() then
    names = {}
    list({}, function() end)
  end
  return names or {}
end

---@param lead string
---@param line string
---@return string[]
function M.complete(lead, line)
  return vim.tbl_filter(function(word)
    return word:find(lead, 1, true) ~= nil
  end, line:find("Model%s+%S+%s") and LEVELS or known_names())
end

---@generic T
---@param prompt string
---@param items T[]
---@param label? fun(item: T): string
---@param on_pick fun(item: T)
local function pick(prompt, items, label, on_pick)
  vim.ui.select(items, { prompt = prompt, format_item = label, kind = "rouse.model" }, function(item)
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

--- Runs the sign-in in a terminal, where the user can copy the address and paste the redirect.
---@param on_ready fun()
local function sign_in(on_ready)
  local buf = vim.api.nvim_create_buf(true, false)
  split.open(buf, { side = "below", enter = true })
  vim.fn.jobstart({ install.find(), "login", "chatgpt" }, {
    term = true,
    on_exit = function(_, code)
      if code == 0 then
        pcall(vim.api.nvim_buf_delete, buf, { force = true })
        on_ready()
      end
    end,
  })
  vim.cmd.startinsert()
end

---@param on_ready fun()
local function enter_key(on_ready)
  pick("Provider", KEYED_PROVIDERS, nil, function(provider)
    local typed, key = pcall(vim.fn.inputsecret, ("API key for %s: "):format(provider))
    if typed and key ~= "" then
      rouse({ "login", provider }, key, on_ready)
    end
  end)
end

---@param on_ready fun()
local function use_server(on_ready)
  ask("Its address: ", "http://localhost:11434/v1", function(url)
    list({ "--server", url }, function(offers)
      local served = vim.tbl_filter(function(offer)
        return vim.startswith(offer.model, "server/")
      end, offers)
      pick("Model", served, describe, function(offer)
        rouse({ "models", offer.model }, nil, on_ready)
      end)
    end)
  end)
end

---@param on_ready fun()
local function run_locally(on_ready)
  ask(
    ("GGUF file or Hugging Face repository (this one downloads %s): "):format(SUGGESTED_SIZE),
    SUGGESTED_LOCAL,
    function(source)
      rouse({ "models", "local/" .. source }, nil, on_ready)
    end
  )
end

--- Offers the ways to set up a model, and calls back once a model is saved.
---@param on_ready fun()
function M.offer(on_ready)
  local ways = {
    { "Sign in with ChatGPT", sign_in },
    { "Enter an API key", enter_key },
    { "Use a local server", use_server },
    { "Run a local model", run_locally },
  }
  pick("rouse needs a model", ways, function(way)
    return way[1]
  end, function(way)
    way[2](on_ready)
  end)
end

--- `:AgentModel [model [level]]`.
---@param arguments { fargs: string[] }
---@param on_chosen fun(model: string, level?: string)
function M.command(arguments, on_chosen)
  ---@param model string
  ---@param level? string
  local function use(model, level)
    rouse({ "models", model, level and "--thinking=" .. level }, nil, function()
      on_chosen(model, level)
      notify.info("model: " .. model)
    end)
  end
  if arguments.fargs[1] then
    return use(arguments.fargs[1], arguments.fargs[2])
  end
  local function again()
    M.command(arguments, on_chosen)
  end
  list({}, function(offers)
    if #offers == 0 then
      return M.offer(again)
    end
    local another = { model = "Set up another provider…" }
    pick("Model", vim.list_extend(offers, { another }), describe, function(offer)
      if offer == another then
        return M.offer(again)
      end
      vim.ui.select(LEVELS, { prompt = "Thinking level" }, function(level)
        use(offer.model, level)
      end)
    end)
  end)
end

return M
