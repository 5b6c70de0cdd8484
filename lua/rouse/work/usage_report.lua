--- `:AgentUsage`: a window with each plan's usage, and each agent's tokens and cost.
local connection = require("rouse.host.connection")
local float = require("rouse.ui.float")
local format = require("rouse.ui.format")
local highlight = require("rouse.transcript.highlight")
local lines = require("rouse.transcript.lines")
local store = require("rouse.host.store")
local usage = require("rouse.work.usage")

local M = {}

local BAR_WIDTH = 20

---@param codex_problem? string
---@return rouse.Line[]
local function report(codex_problem)
  local line, all = lines.of, {}
  for _, limits in ipairs(usage.limits()) do
    local plan = limits.plan and (" (%s)"):format(limits.plan) or ""
    table.insert(all, line({ limits.source .. plan, "RouseStrong" }, { limits.stale and " stale" or "", "RouseDim" }))
    for _, window in ipairs(limits.windows) do
      local filled = math.floor(math.max(math.min(window.used_percent, 100), 0) / 100 * BAR_WIDTH + 0.5)
      local resets = window.resets_at and "  resets " .. format.clock(window.resets_at) or ""
      table.insert(
        all,
        line(
          { ("  %-4s "):format(window.label) },
          { ("█"):rep(filled), usage.highlight(window) or "RouseOk" },
          { ("░"):rep(BAR_WIDTH - filled), "RouseDim" },
          { (" %3.0f%%%s"):format(window.used_percent, resets) }
        )
      )
    end
  end
  all[#all + 1] = codex_problem and line({ "No figures from Codex: " .. codex_problem, "RouseDim" })
  vim.list_extend(all, { line(), line({ "Tokens  Cache     Cost  Agent", "RouseStrong" }) })
  for _, row in ipairs(store.list()) do
    local used = row.usage
    if used then
      local prompt = math.max(used.input + used.cache_read + used.cache_write, 1)
      local figures = ("%6s  %4.0f%%  %7s  "):format(
        format.tokens(format.total_tokens(used)),
        100 * used.cache_read / prompt,
        format.cost(used.cost)
      )
      table.insert(
        all,
        line({ figures .. format.fit(("%s%s: %s"):format(row.owner and "  " or "", row.name, row.title), 44) })
      )
    end
  end
  return all
end

function M.show()
  connection.request("usage", {}, function(answer)
    local rendered = report(answer.codex_problem)
    local buf = float.show(
      "Usage",
      vim.tbl_map(function(line)
        return line.text
      end, rendered)
    )
    highlight.attach({ buf = buf, lines = rendered })
  end)
end

return M
