--- `:AgentUsage`: a window with each plan's usage, and tokens and cost by agent, project and day.
local connection = require("rouse.host.connection")
local float = require("rouse.ui.float")
local format = require("rouse.ui.format")
local highlight = require("rouse.transcript.highlight")
local lines = require("rouse.transcript.lines")
local store = require("rouse.host.store")
local usage = require("rouse.work.usage")

local M = {}

local BAR_WIDTH = 20
local LABEL_WIDTH = 48

---@alias rouse.DayTotal { day: string, project: string, usage: rouse.Usage }

---@param usages rouse.Usage[]
---@param label string
---@return rouse.Line
local function figures(usages, label)
  local tokens, prompt, cached, cost = 0, 0, 0, 0
  for _, used in ipairs(usages) do
    tokens, prompt = tokens + format.total_tokens(used), prompt + used.input + used.cache_read + used.cache_write
    cached, cost = cached + used.cache_read, cost + used.cost
  end
  local start = ("%6s  %4.0f%%  %7s  "):format(
    format.tokens(tokens),
    100 * cached / math.max(prompt, 1),
    format.cost(cost)
  )
  return lines.of({ start .. format.fit(label, LABEL_WIDTH) })
end

---@return rouse.Line[]
local function by_agent()
  local all, agents = {}, store.list(function(row)
    return row.usage ~= nil
  end)
  for _, parent in ipairs(agents) do
    if not store.rows[parent.owner] then
      table.insert(all, figures({ parent.usage }, ("%s: %s"):format(parent.name, parent.title)))
      for _, row in ipairs(agents) do
        all[#all + 1] = row.owner == parent.id and figures({ row.usage }, ("  %s: %s"):format(row.name, row.title))
          or nil
      end
    end
  end
  return all
end

--- Each day's sum, above its projects.
---@param totals rouse.DayTotal[] Newest day first.
---@return rouse.Line[]
local function by_day(totals)
  local all, usages, heading = {}, {}, 0
  for index, total in ipairs(totals) do
    if total.day ~= (totals[index - 1] or {}).day then
      usages, heading = {}, #all + 1
    end
    table.insert(usages, total.usage)
    all[heading] = figures(usages, total.day)
    table.insert(all, figures({ total.usage }, "  " .. vim.fn.fnamemodify(total.project, ":~")))
  end
  return all
end

---@param codex_problem? string
---@param totals rouse.DayTotal[]
---@return rouse.Line[]
local function report(codex_problem, totals)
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
  vim.list_extend(all, by_agent())
  vim.list_extend(all, { line(), line({ "Tokens  Cache     Cost  Day and project", "RouseStrong" }) })
  return vim.list_extend(all, by_day(totals))
end

function M.show()
  connection.request("usage", {}, function(answer)
    connection.request("totals", {}, function(totals)
      local rendered = report(answer.codex_problem, totals)
      local buf = float.show(
        "Usage",
        vim.tbl_map(function(line)
          return line.text
        end, rendered)
      )
      highlight.attach({ buf = buf, lines = rendered })
    end)
  end)
end

return M
