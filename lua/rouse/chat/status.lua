--- The chat's live status: the two winbars, and the footer below the transcript.
local checklist = require("rouse.work.checklist")
local collected = require("rouse.chat.collected")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local lines = require("rouse.transcript.lines")
local questions = require("rouse.work.questions")
local statusline = require("rouse.work.statusline")
local store = require("rouse.host.store")
local usage = require("rouse.work.usage")

local M = {}

local MOST_ATTACHMENTS_LISTED = 8

---@param chat rouse.Chat
---@return rouse.Row?
local function row_of(chat)
  return chat.agent and store.rows[chat.agent]
end

--- Shows the model, thinking level, context used and cost. A narrow window drops the provider's name first.
---@param row rouse.Row
---@param width integer
---@return string
local function model_bar(row, width)
  local context = format.tokens(row.context_tokens)
  if row.context_window then
    context = ("%d%% of %s"):format(100 * row.context_tokens / row.context_window, format.tokens(row.context_window))
  end
  local thinking = row.thinking and " · " .. row.thinking or ""
  local rest = ("%s · %s · %s"):format(thinking, context, format.cost(row.usage.cost))
  local room = width - vim.api.nvim_strwidth(rest) - 1
  local model = vim.api.nvim_strwidth(row.model) > room and row.model:match("[^/]*$") or row.model
  return format.bar(" " .. format.fit(model, math.max(room, 8))) .. format.bar(rest, "RouseDim")
end

---@param mode rouse.Mode|rouse.Row
---@return string
local function mode_bar(mode)
  if mode.lacks_sandbox then
    return format.bar((mode.approval == "plan" and "plan" or "edits") .. ", no sandbox", "RouseQuestion")
  end
  return format.bar(mode.approval or "", mode.approval == "auto" and "RouseQuestion" or "RouseDim")
end

---@param chat rouse.Chat
---@param width integer
---@return string
local function prompt_bar(chat, width)
  local row, parts = row_of(chat), { chat.default_mode and mode_bar(chat.default_mode) }
  if row then
    local glyph, group = format.glyph(row.state)
    local family = store.list(function(other)
      return other.id ~= row.id and (other.owner == row.id or store.root(other) == row.id)
    end)
    parts = { format.bar(glyph .. " " .. (row.owner and row.name .. " " or "") .. row.state, group) }
    parts[#parts + 1] = checklist.progress(row)
    vim.list_extend(parts, (statusline.counts(family)))
    parts[#parts + 1] = mode_bar(row)
    parts[#parts + 1] = row.branch and format.bar(format.fit(row.branch, 24), "RouseDim")
  end
  vim.list_extend(parts, statusline.is_used() and {} or statusline.segments({ row }))
  local first, second = chat.collected[1], chat.collected[2]
  if first then
    local attached = second and ("%d attached"):format(#chat.collected) or vim.fs.basename(collected.label(first))
    table.insert(parts, format.bar("+ " .. attached))
  end
  local hint = format.bar(("%s sends · %s for keys"):format(keys.name("send"), keys.name("help")), "RouseDim")
  local figures = usage.segment("full")
  ---@param last? string
  local function with(last)
    return " " .. table.concat(vim.list_extend(vim.list_slice(parts), { last }), " · ")
  end
  -- Use the longest form that fits. The shortest form shows the state as a glyph only.
  local bars = { with(figures or #parts < 3 and hint or nil), with(usage.segment("short")), with() }
  bars[4] = row and (" %s %s%%<"):format(format.bar(format.glyph(row.state)), table.concat(parts, " · ", 2))
  return vim.iter(bars):find(function(bar)
    return vim.api.nvim_eval_statusline(bar, { maxwidth = 1000 }).width <= width
  end) or bars[#bars]
end

---@param buf integer
---@param bar fun(width: integer): string
local function draw_bar(buf, bar)
  local win = vim.fn.bufwinid(buf)
  local text = win ~= -1 and bar(vim.api.nvim_win_get_width(win))
  if text and vim.wo[win].winbar ~= text then
    vim.wo[win][0].winbar = text
  end
end

---@param chat rouse.Chat
function M.draw_bars(chat)
  local row, place = row_of(chat), chat.checkout == "worktree" and ", in a worktree" or ""
  draw_bar(chat.transcript.document.buf, function(width)
    return row and model_bar(row, width)
      or format.bar(chat.agent and " Not connected" or " New conversation" .. place, "RouseDim")
  end)
  draw_bar(chat.prompt, function(width)
    return prompt_bar(chat, width)
  end)
end

---@param chat rouse.Chat
---@return boolean
function M.has_clock(chat)
  local row = row_of(chat)
  return row ~= nil and row.retry ~= nil and not row.retry.plan_limit
end

---@param items rouse.Collected[]
---@param width integer
---@return rouse.Line[]
local function attachment_lines(items, width)
  local labels = vim.tbl_map(collected.label, vim.list_slice(items, 1, MOST_ATTACHMENTS_LISTED))
  labels[#labels + 1] = #items > #labels and ("%d more"):format(#items - #labels) or nil
  local listed = {}
  for index, label in ipairs(labels) do
    local hint = index == #labels and "  " .. keys.hints({ "remove_attachment", "removes" }) or ""
    listed[index] = lines.of({ format.fit("+ " .. label, width - #hint - 1), "RouseNotice" }, { hint, "RouseDim" })
  end
  return listed
end

---@param chat rouse.Chat
---@param width integer
---@return rouse.Line[]
function M.footer(chat, width)
  local row, footer = row_of(chat), {}
  local waiting = chat.agent and questions.waiting(chat.agent) or {}
  vim.list_extend(footer, row and checklist.lines(row, width) or {})
  for _, text in ipairs(row and row.queued or {}) do
    table.insert(footer, lines.of({ format.fit("❯ (queued) " .. text, width - 1), "RouseDim" }))
  end
  if row and row.progress then
    table.insert(footer, lines.of({ format.fit("↻ " .. row.progress, width - 1), "RouseBusy" }))
  end
  if row and row.retry and row.retry.plan_limit then
    local asleep = "Asleep until %s: %s. %s stops, :AgentModel switches."
    asleep = asleep:format(format.clock(row.retry.at), row.retry.reason, keys.name("stop"))
    vim.list_extend(footer, lines.hanging("↻ ", asleep, "RouseQuestion"))
  elseif row and row.retry then
    local countdown = ("Retry %d in %s: "):format(row.retry.attempt, format.duration(row.retry.at - os.time()))
    vim.list_extend(footer, lines.hanging("↻ ", countdown .. row.retry.reason, "RouseQuestion"))
  end
  if row and row.after_plan and row.state == "done" and row.context_tokens > 0 then
    local offer = "%s carries the plan out, in %s mode. A message goes on planning."
    vim.list_extend(
      footer,
      lines.hanging("▶ ", offer:format(keys.name("carry_out"), row.after_plan), "RouseQuestion")
    )
  end
  if row and row.owner then
    local back = ("‹ %s goes back to %s"):format(
      keys.name("parent"),
      (store.rows[row.owner] or {}).name or "the parent"
    )
    table.insert(footer, lines.of({ format.fit(back, width - 1), "RouseDim" }))
  end
  vim.list_extend(footer, chat.footer_message or {})
  vim.list_extend(footer, attachment_lines(chat.collected, width))
  if #waiting > 0 then
    footer[#footer + 1] = footer[1] and { text = "" }
    vim.list_extend(footer, questions.lines(waiting))
  end
  return #footer > 0 and vim.list_extend({ { text = "" } }, footer) or footer
end

---@param problem string
---@return rouse.Line[]
function M.failure(problem)
  return lines.hanging("✗ ", problem, "RouseError")
end

---@param text string
---@return rouse.Line[]
function M.output(text)
  return lines.hanging("· ", text)
end

return M
