--- How much of a plan is used, as figures and as a statusline segment.
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local store = require("rouse.host.store")

local M = {}

local HIGH, CRITICAL = 75, 90
local STALE_SECONDS = 30 * 60

--- The usage limits, sorted by source. `stale` is also set if the figures are old, or if a window has since reset.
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
function M.highlight(window)
  return window.used_percent >= CRITICAL and "RouseUsageCritical"
    or window.used_percent >= HIGH and "RouseUsageHigh"
    or nil
end

--- The usage as escaped statusline text, or nil if there are no figures.
---@param form "full"|"short"
---@return string?
function M.segment(form)
  local sources = {}
  for _, limits in ipairs(M.limits()) do
    local words = { form == "full" and format.bar(limits.source .. " used") or nil }
    for index, window in ipairs(limits.windows) do
      table.insert(words, format.bar(("%s:%.0f%%"):format(window.label, window.used_percent), M.highlight(window)))
      if form == "full" and window.resets_at and (index == 1 or M.highlight(window)) then
        table.insert(words, ("(resets %s)"):format(format.clock(window.resets_at)))
      end
    end
    words[#words + 1] = limits.stale and format.bar("stale", "RouseDim") or nil
    -- Hide a provider's stale figures, because its limits are per minute. Codex's limits span hours or days.
    if limits.source == "Codex" or not limits.stale then
      table.insert(sources, table.concat(words, " "))
    end
  end
  return #sources > 0 and table.concat(sources, " · ") or nil
end

return M
