--- How much of a plan is used: as a statusline segment, and as `:AgentUsage`.
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local store = require("rouse.host.store")

local M = {}

local HIGH, CRITICAL = 75, 90
local STALE_SECONDS = 30 * 60
local BAR = 20

--- By source. `stale` also says that they are old, or that a window has reset since.
---@return rouse.Limits[]
function M.limits()
  connection.connect_soon()
  local all, now = {}, os.time()
  for _, limits in vim.spairs(store.limits) do
    local has_reset = vim.iter(limits.windows):any(function(window)
      return window.resets_at ~= nil and window.resets_at < now
    end)
    local stale = limits.stale or has_reset or now - limits.read_at > STALE_SECONDS
    all[#all + 1] = #limits.windows > 0 and vim.tbl_extend("force", limits, { stale = stale }) or nil
  end
  return all
end

---@param window rouse.Window
---@return string?
local function group_of(window)
  return window.used_percent >= CRITICAL and "RouseUsageCritical"
    or window.used_percent >= HIGH and "RouseUsageHigh"
    or nil
end

--- Escaped for a statusline, or nothing if there are no figures.
---@param form "full"|"short"
---@return string?
function M.segment(form)
  local sources = {}
  for _, limits in ipairs(M.limits()) do
    local words = { form == "full" and format.bar(limits.source .. " used") or nil }
    for index, window in ipairs(limits.windows) do
      table.insert(words, format.bar(("%s:%.0f%%"):format(window.label, window.used_percent), group_of(window)))
      if form == "full" and window.resets_at and (index == 1 or group_of(window)) then
        table.insert(words, ("(resets %s)"):format(format.clock(window.resets_at)))
      end
    end
    words[#words + 1] = limits.stale and format.bar("stale", "RouseDim") or nil
    -- A provider's limits per minute mean nothing once that minute is over.
    if limits.source == "Codex" or not limits.stale then
      table.insert(sources, table.concat(words, " "))
    end
  end
  return #sources > 0 and table.concat(sources, " · ") or nil
end

---@param codex_problem? string
---@return rouse.Line[]
local function report(codex_problem)
  local line, all = require("rouse.transcript.lines").of, {}
  for _, limits in ipairs(M.limits()) do
    local plan = limits.plan and (" (%s)"):format(limits.plan) or ""
    table.insert(all, line({ limits.source .. plan, "RouseStrong" }, { limits.stale and " stale" or "", "RouseDim" }))
    for _, window in ipairs(limits.windows) do
      local filled = math.floor(math.max(math.min(window.used_percent, 100), 0) / 100 * BAR + 0.5)
      local resets = window.resets_at and "  resets " .. format.clock(window.resets_at) or ""
      table.insert(
        all,
        line(
          { ("  %-4s "):format(window.label) },
          { ("█"):rep(filled), group_of(window) or "RouseOk" },
          { ("░"):rep(BAR - filled), "RouseDim" },
          { (" %3.0f%%%s"):format(window.used_percent, resets) }
        )
      )
    end
  end
  all[#all + 1] = codex_problem and line({ "No figures from Codex: " .. codex_problem, "RouseDim" })
  vim.list_extend(all, { line(), line({ "Tokens  Cache     Cost  Agent", "RouseStrong" }) })
  for _, row in ipairs(store.list()) do
    local usage = row.usage
    if usage then
      local prompt = math.max(usage.input + usage.cache_read + usage.cache_write, 1)
      local figures = ("%6s  %4.0f%%  %7s  "):format(
        format.tokens(format.total_tokens(usage)),
        100 * usage.cache_read / prompt,
        format.cost(usage.cost)
      )
      table.insert(
        all,
        line({ figures .. format.fit(("%s%s: %s"):format(row.owner and "  " or "", row.name, row.title), 44) })
      )
    end
  end
  return all
end

--- `:AgentUsage`.
function M.show()
  connection.request("usage", {}, function(answer)
    local lines = report(answer.codex_problem)
    local buf = require("rouse.ui.float").show(
      "Usage",
      vim.tbl_map(function(line)
        return line.text
      end, lines)
    )
    require("rouse.transcript.highlight").attach({ buf = buf, lines = lines })
  end)
end

return M
