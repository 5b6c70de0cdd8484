--- Renders each kind of item in a conversation.
local commands = require("rouse.transcript.commands")
local delegation = require("rouse.transcript.delegation")
local diff = require("rouse.transcript.diff")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local lines = require("rouse.transcript.lines")
local markdown = require("rouse.transcript.markdown")

local M = {}

local OPEN_DIFF_LINES = 30
local OPEN_SHARED_LINES = 30
local TIMELINE_RESULT_LINES = 10
--- A result of one line and at most this many bytes, such as the user's answer, needs no fold.
local LONGEST_SHOWN_RESULT = 200

---@class rouse.Block
---@field item rouse.Item
---@field children? rouse.WorkItem[] The children that a tool call started.
---@field live? boolean Whether the block is still streaming.
---@field stream? rouse.Markdown
---@field gap? boolean Whether a blank line comes first.
---@field is_reviewable? boolean Whether the block ends the last turn, which is the one that a review shows.
---@field range? rouse.LineRange Absent until the block is in the document.

---@class rouse.Style
---@field timeline boolean Results are cut short instead of folded, and thinking is left out.
---@field width integer
---@field tails table<string, string[]> The last lines of running jobs.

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
  local rest = style.timeline and { more }
    or lines.folded(more, function()
      return vim.list_slice(body, shown + 1)
    end)
  return vim.list_extend(vim.list_slice(body, 1, shown), rest)
end

---@param heading rouse.Line
---@param body fun(): rouse.Line[]
---@param style rouse.Style
---@return rouse.Line[]
local function collapsed(heading, body, style)
  if style.timeline then
    return vim.list_extend({ heading }, abridged(body(), TIMELINE_RESULT_LINES, style))
  end
  return lines.folded(heading, body)
end

---@param heading rouse.Line
---@param output string
---@param style rouse.Style
---@return rouse.Line[]
local function with_output(heading, output, style)
  if not output:find("%S") then
    return { heading }
  end
  return collapsed(heading, function()
    return lines.quoted(lines.split(output))
  end, style)
end

---@type table<string, fun(block: rouse.Block, style: rouse.Style): rouse.Line[]>
local renderers = {}

function renderers.message(block)
  local rendered = lines.hanging("❯ ", block.item.text, "RouseUser")
  for _, label in ipairs(block.item.attachments) do
    table.insert(rendered, lines.of({ "  + " .. label, "RouseDim" }))
  end
  if rendered[1] then
    rendered[1].starts_message = true
  end
  return rendered
end

function renderers.text(block, style)
  return markdown.lines(block.item.text, style.width)
end

function renderers.thinking(block, style)
  if block.live then
    local latest = block.item.text:sub(-400):match("([^\n]*%S)%s*$") or ""
    latest = vim.fn.strcharpart(format.printable(latest), vim.fn.strchars(format.printable(latest)) - style.width + 14)
    return { lines.of({ format.fit("▸ Thinking… " .. latest, style.width - 1), "RouseDim" }) }
  end
  local text = block.item.text --[[@as string]]
  return lines.folded(
    lines.of({ "▸ Thinking · " .. format.count(lines.count(text), "line"), "RouseDim" }),
    function()
      return lines.quoted(lines.split(text), "RouseDim")
    end
  )
end

---@param call rouse.CallItem
---@param state string
---@param ... rouse.Chunk
---@return rouse.Line
local function call_heading(call, state, ...)
  local glyph, group = format.glyph(state)
  return lines.of({ glyph .. " ", group }, { call.name, "RouseTool" }, { " " .. call.title }, ...)
end

---@param call rouse.CallItem
---@param state string
---@param style rouse.Style
---@return rouse.Line[]
local function call_with_diff(call, state, style)
  local changes, added, removed = diff.lines(call.result.diffs)
  local heading = call_heading(
    call,
    state,
    { (" +%d"):format(added), "RouseAdded" },
    { (" -%d"):format(removed), "RouseRemoved" }
  )
  local first_change = vim.iter(changes):find(function(line)
    return line.shade ~= nil
  end)
  heading.place = first_change and first_change.place
  local shown = style.timeline and TIMELINE_RESULT_LINES or OPEN_DIFF_LINES
  return vim.list_extend({ heading }, abridged(changes, shown, style))
end

function renderers.tool_call(block, style)
  if block.children then
    return delegation.render(block, style)
  end
  local call = block.item --[[@as rouse.CallItem]]
  local result, running = call.result, commands.running(call)
  if running then
    local clock = " · " .. commands.clock(running) .. (result and " in the background" or "")
    local heading = call_heading(call, result and "waiting" or "working", { clock, "RouseDim" })
    return vim.list_extend({ heading }, commands.tail(running, style))
  elseif not result then
    return { call_heading(call, "working") }
  end
  local state = result.is_error and "failed" or "done"
  if #result.diffs > 0 then
    return call_with_diff(call, state, style)
  end
  -- A job that was run again comes last.
  local job, started = result.details[#result.details], call.work[#call.work]
  local summary, output = nil, result.text
  if job and job.kind ~= "agent" and job.seconds then
    summary, output = commands.ending(job), (started or #result.details == 1) and commands.output(job) or output
  elseif started then
    local outcome = started.ending and started.ending.outcome
    state = outcome and (outcome.succeeded and "done" or "failed") or "waiting"
    summary = (outcome and format.duration(outcome.seconds) .. " " or "") .. "in the background"
    -- The output comes with the notice of the work's end.
    output = ""
  elseif result.summary and not result.is_error then
    summary = result.summary
  elseif call.kind == "other" and #output <= LONGEST_SHOWN_RESULT and lines.count(output) == 1 then
    return { call_heading(call, state, { " · " .. vim.trim(output), result.is_error and "RouseError" or "RouseDim" }) }
  else
    summary = result.is_error and output:match("[^\r\n]+") or format.count(lines.count(output), "line")
  end
  local outcome = { " · " .. summary, result.is_error and "RouseError" or "RouseDim" }
  local heading = call_heading(call, state, outcome)
  heading.outcome = outcome
  return with_output(heading, output, style)
end

function renderers.notice(block, style)
  local details = block.item.details
  if details and details.kind == "agent" then
    local heading = lines.of({ ("◆ %s: %s"):format(details.name, details.state), "RouseNotice" })
    return delegation.has_answer(details)
        and collapsed(heading, function()
          return delegation.answer(details, style)
        end, style)
      or { heading }
  end
  local first, rest = block.item.text:match("^%s*([^\r\n]*)(.*)")
  local output = details and details.kind == "job" and commands.output(details) or rest
  return with_output(lines.of({ "◆ " .. first, "RouseNotice" }), output, style)
end

--- The user's own `!command`.
function renderers.work(block, style)
  local item = block.item --[[@as rouse.WorkItem]]
  local outcome, details = item.ending and item.ending.outcome, item.ending and item.ending.details
  local glyph, group = format.glyph(outcome and (outcome.succeeded and "done" or "failed") or "working")
  local running = commands.running(item)
  local clock = { running and " · " .. commands.clock(running) or "", "RouseDim" }
  local rendered = { lines.of({ glyph .. " ", group }, { "!" .. item.work.title, "RouseUser" }, clock) }
  rendered[1].starts_message = true
  if running then
    return vim.list_extend(rendered, commands.tail(running, style))
  elseif details and (details.error or details.truncated) then
    table.insert(rendered, lines.of({ "  " .. (details.error or ("All of it is in " .. details.log)), "RouseDim" }))
  end
  local output = lines.quoted(lines.split(details and details.output or ""))
  return vim.list_extend(rendered, abridged(output, OPEN_SHARED_LINES, style))
end

function renderers.tally(block)
  local tally = block.item --[[@as rouse.TallyItem]]
  local totals = ("%s · %s"):format(format.duration(tally.seconds), format.cost(tally.cost))
  if tally.files == 0 then
    return { lines.of({ "── " .. totals, "RouseDim" }) }
  end
  local hint = block.is_reviewable and keys.hints({ "review", "reviews" }) or ""
  return {
    lines.of(
      { "── " .. format.count(tally.files, "file"), "RouseDim" },
      { tally.lines and (" +%d"):format(tally.lines.added) or "", "RouseAdded" },
      { tally.lines and (" -%d"):format(tally.lines.removed) or "", "RouseRemoved" },
      { " · " .. totals .. (hint ~= "" and " · " .. hint or ""), "RouseDim" }
    ),
  }
end

function renderers.note(block)
  return lines.hanging("· ", block.item.text, "RouseDim")
end

function renderers.warning(block)
  return lines.hanging("! ", block.item.text, "RouseQuestion")
end

function renderers.summary(block, style)
  local heading = lines.of({ "◆ Compacted into this summary", "RouseNotice" })
  return with_output(heading, block.item.text, style)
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

--- The running jobs whose last lines the block shows.
---@param block rouse.Block
---@return rouse.Row[]
function M.jobs(block)
  return block.children and delegation.jobs(block) or { commands.running(block.item) }
end

--- Whether the block shows work that has not ended, and so changes with the rows and the time.
---@param block rouse.Block
---@return boolean
function M.has_open_work(block)
  local item = block.item --[[@as rouse.CallItem|rouse.WorkItem]]
  for _, started in ipairs(item.type == "tool_call" and item.work or { item.type == "work" and item or nil }) do
    if not started.ending then
      return true
    end
  end
  return false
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
