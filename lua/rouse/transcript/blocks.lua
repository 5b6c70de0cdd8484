--- Renders each kind of item in a conversation.
local delegation = require("rouse.transcript.delegation")
local format = require("rouse.ui.format")
local lines = require("rouse.transcript.lines")
local markdown = require("rouse.transcript.markdown")

local M = {}

local OPEN_DIFF_LINES = 30
local OPEN_SHARED_LINES = 30
local TIMELINE_RESULT_LINES = 10

---@class rouse.Block
---@field item rouse.Item
---@field children? rouse.WorkItem[] The children that a tool call started.
---@field live? boolean Whether the block is still streaming.
---@field stream? rouse.Markdown
---@field gap? boolean Whether a blank line comes first.
---@field range? rouse.LineRange

---@class rouse.Style
---@field timeline boolean Results are cut short instead of folded, and thinking is left out.
---@field width integer

--- Shows the first `shown` lines. The rest are folded, or left out in a timeline.
---@param body rouse.Line[]
---@param shown integer
---@param style rouse.Style
---@return rouse.Line[]
local function abridged(body, shown, style)
  if #body <= shown then
    return body
  end
  local more = lines.of({ "  … " .. format.count(#body - shown, "more line"), "RouseDim" })
  local rest = style.timeline and { more } or lines.folded(more, vim.list_slice(body, shown + 1))
  return vim.list_extend(vim.list_slice(body, 1, shown), rest)
end

---@param heading rouse.Line
---@param body rouse.Line[]
---@param style rouse.Style
---@return rouse.Line[]
local function collapsed(heading, body, style)
  if style.timeline then
    return vim.list_extend({ heading }, abridged(body, TIMELINE_RESULT_LINES, style))
  end
  return lines.folded(heading, body)
end

---@type table<string, fun(block: rouse.Block, style: rouse.Style): rouse.Line[]>
local renderers = {}

function renderers.message(block)
  local rendered = lines.hanging("❯ ", block.item.text, "RouseUser")
  for _, label in ipairs(block.item.attachments) do
    table.insert(rendered, lines.of({ "  + " .. label, "RouseDim" }))
  end
  return rendered
end

function renderers.text(block)
  return markdown.lines(block.item.text)
end

function renderers.thinking(block, style)
  if block.live then
    local latest = block.item.text:sub(-400):match("([^\n]*%S)%s*$") or ""
    latest = vim.fn.strcharpart(format.printable(latest), vim.fn.strchars(format.printable(latest)) - style.width + 14)
    return { lines.of({ format.fit("▸ Thinking… " .. latest, style.width - 1), "RouseDim" }) }
  end
  local body = lines.quoted(lines.split(block.item.text), "RouseDim")
  return lines.folded(lines.of({ "▸ Thinking · " .. format.count(#body, "line"), "RouseDim" }), body)
end

--- How a job that a call waited for ended.
---@param job rouse.Details
---@return string
local function describe_ending(job)
  local time = job.seconds < 10 and ("%.1fs"):format(job.seconds) or format.duration(job.seconds)
  if job.state == "exited" and job.code == 0 then
    return time
  end
  return ("%s · %s"):format(job.error or job.state == "exited" and job.code and "exit " .. job.code or job.state, time)
end

function renderers.tool_call(block, style)
  if block.children then
    return delegation.render(block, style)
  end
  local call = block.item --[[@as rouse.CallItem]]
  local result = call.result
  local glyph, group = format.glyph(result and (result.is_error and "failed" or "done") or "working")
  ---@param ... rouse.Chunk
  local function heading(...)
    return lines.of({ glyph .. " ", group }, { call.name, "RouseTool" }, { " " .. call.title }, ...)
  end
  if not result then
    return { heading() }
  elseif #result.diffs > 0 then
    local diff, added, removed = lines.diff(result.diffs)
    local title = heading({ (" +%d"):format(added), "RouseAdded" }, { (" -%d"):format(removed), "RouseRemoved" })
    return vim.list_extend(
      { title },
      abridged(diff, style.timeline and TIMELINE_RESULT_LINES or OPEN_DIFF_LINES, style)
    )
  end
  local texts = lines.split(result.text)
  local summary = result.is_error and texts[1] or format.count(#texts, "line")
  -- A job that was run again comes last.
  local job, started = result.details[#result.details], call.work[#call.work]
  if job and job.kind == "job" and job.seconds then
    summary = describe_ending(job)
  elseif started then
    local outcome = started.ending and started.ending.outcome
    glyph, group = format.glyph(outcome and (outcome.succeeded and "done" or "failed") or "waiting")
    summary = (outcome and format.duration(outcome.seconds) .. " " or "") .. "in the background"
  end
  return collapsed(
    heading({ " · " .. summary, result.is_error and "RouseError" or "RouseDim" }),
    lines.quoted(texts),
    style
  )
end

function renderers.notice(block, style)
  local details = block.item.details
  if details and details.kind == "agent" then
    local heading = lines.of({ ("◆ %s: %s"):format(details.name, details.state), "RouseNotice" })
    return collapsed(heading, delegation.answer(details), style)
  end
  local texts = lines.split(block.item.text)
  local heading = lines.of({ "◆ " .. (table.remove(texts, 1) or ""), "RouseNotice" })
  return collapsed(heading, lines.quoted(texts), style)
end

--- The user's own `!command`.
function renderers.work(block, style)
  local item = block.item --[[@as rouse.WorkItem]]
  local outcome, details = item.ending and item.ending.outcome, item.ending and item.ending.details
  local glyph, group = format.glyph(outcome and (outcome.succeeded and "done" or "failed") or "working")
  local rendered = { lines.of({ glyph .. " ", group }, { "!" .. item.work.title, "RouseUser" }) }
  if details and (details.error or details.truncated) then
    table.insert(rendered, lines.of({ "  " .. (details.error or ("All of it is in " .. details.log)), "RouseDim" }))
  end
  local output = lines.quoted(lines.split(details and details.output or ""))
  return vim.list_extend(rendered, abridged(output, OPEN_SHARED_LINES, style))
end

function renderers.note(block)
  return lines.hanging("· ", block.item.text, "RouseDim")
end

function renderers.warning(block)
  return lines.hanging("! ", block.item.text, "RouseQuestion")
end

function renderers.summary(block, style)
  local heading = lines.of({ "◆ Compacted into this summary", "RouseNotice" })
  return collapsed(heading, lines.quoted(lines.split(block.item.text)), style)
end

function renderers.error(block)
  return lines.hanging("✗ ", block.item.text, "RouseError")
end

--- Whether an item gets a block of its own.
---@param item rouse.Item
---@param style rouse.Style
---@return boolean
function M.is_shown(item, style)
  if item.type == "work" then
    return item --[[@as rouse.WorkItem]].work.role == "shared"
  end
  return not (style.timeline and item.type == "thinking")
end

--- Whether a blank line separates the item from the previous block.
---@param before? rouse.Block
---@param item rouse.Item
---@return boolean
function M.needs_gap(before, item)
  local tight = { tool_call = 1, thinking = 1, notice = 2, note = 3 }
  return before ~= nil and (not tight[item.type] or tight[item.type] ~= tight[before.item.type])
end

---@param block rouse.Block
---@param style rouse.Style
---@return rouse.Line[]
function M.render(block, style)
  return vim.list_extend(block.gap and { { text = "" } } or {}, renderers[block.item.type](block, style))
end

return M
