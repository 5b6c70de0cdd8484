--- The checklist that an agent keeps with its `todo` tool.
local format = require("rouse.ui.format")
local lines = require("rouse.transcript.lines")

local M = {}

local MOST_LINES = 8
local STYLES = { done = { "✓ ", "RouseDim" }, active = { "▶ ", "RouseBusy" }, pending = { "○ " } }

--- The position of the first item that is not done. With none, the checklist is no longer shown.
---@param row rouse.Row
---@return integer?
local function first_open(row)
  for index, item in ipairs(row.todo or {}) do
    if item.status ~= "done" then
      return index
    end
  end
end

--- Text such as `todo 2/5`, which needs no escaping.
---@param row rouse.Row
---@return string?
function M.progress(row)
  if not first_open(row) then
    return nil
  end
  local done = vim.tbl_filter(function(item)
    return item.status == "done"
  end, row.todo)
  return ("todo %d/%d"):format(#done, #row.todo)
end

--- The progress and the active item.
---@param row rouse.Row
---@return string?
function M.summary(row)
  local active = vim.iter(row.todo or {}):find(function(item)
    return item.status == "active"
  end)
  return active and ("%s %s"):format(M.progress(row), active.text) or M.progress(row)
end

--- A long checklist is shown from just before its first open item.
---@param row rouse.Row
---@param width integer
---@return rouse.Line[]
function M.lines(row, width)
  local open, items = first_open(row), row.todo or {}
  if not open then
    return {}
  end
  local first = math.max(math.min(open - 1, #items - MOST_LINES + 1), 1)
  local shown = vim.tbl_map(function(item)
    local style = STYLES[item.status]
    return lines.of({ format.fit("  " .. style[1] .. item.text, width - 1), style[2] })
  end, vim.list_slice(items, first, first + MOST_LINES - 1))
  local later = #items - (first + #shown - 1)
  shown[#shown + 1] = later > 0 and lines.of({ ("  … %d more"):format(later), "RouseDim" }) or nil
  return vim.list_extend({ lines.of({ assert(M.progress(row)), "RouseTool" }) }, shown)
end

return M
