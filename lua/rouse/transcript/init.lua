--- An agent's conversation in a buffer, kept up to date from the host's events. Used by the chat and the panel.
local Document = require("rouse.transcript.document")
local Tails = require("rouse.transcript.tails")
local blocks = require("rouse.transcript.blocks")
local connection = require("rouse.host.connection")
local highlight = require("rouse.transcript.highlight")
local markdown = require("rouse.transcript.markdown")
local scratch = require("rouse.ui.scratch")

--- A conversation opens with this many of its last lines. The rest is built in slices, between which Neovim is free.
local FIRST_LINES = 300
local SLICE_NANOSECONDS = 5e6
--- More lines than this in one frame, of which there are 20 a second, scroll past too fast to be read.
local RUSH_LINES = 10

---@class rouse.Transcript
---@field document rouse.Document
---@field agent? string
---@field delegations rouse.Block[] The tool calls that started children, oldest first.
---@field answer string The last text that the model wrote.
---@field private timeline boolean
---@field private tails rouse.Tails
---@field private width integer The width for which tables were aligned.
---@field private tables rouse.Block[] The blocks that may hold a table.
---@field private at_work table<rouse.Block, true> The blocks that show work which has not ended.
---@field private tally? rouse.Block The line that ended the last turn.
---@field private unbuilt rouse.Block[] The earliest blocks, which are not in the document yet.
---@field private is_building? boolean
---@field private footer fun(width: integer): rouse.Line[]
---@field private footer_range rouse.LineRange
---@field private last? rouse.Block The last block that is not live.
---@field private live rouse.Block[] The reply in progress.
---@field private changing table<string|integer, rouse.Block> The blocks whose items the host may send again.
---@field private unwatch? fun()
local Transcript = {}
Transcript.__index = Transcript

---@param options { name: string, timeline?: boolean, footer: fun(width: integer): rouse.Line[] }
---@return rouse.Transcript
function Transcript.new(options)
  local self = setmetatable({
    document = Document.new(options.name),
    timeline = options.timeline or false,
    footer = options.footer,
  }, Transcript)
  self.tails = Tails.new(function()
    if #self.document:windows() > 0 then
      self:refresh()
    end
  end)
  self:load({})
  vim.api.nvim_create_autocmd("BufEnter", {
    buffer = self.document.buf,
    callback = function()
      self:build()
    end,
  })
  vim.api.nvim_create_autocmd("BufUnload", {
    buffer = self.document.buf,
    callback = function()
      self:stop_watching()
    end,
  })
  scratch.on_edit(self.document.buf, function()
    highlight.attach(self.document)
    self:follow(self.agent)
  end)
  return self
end

---@package
function Transcript:stop_watching()
  if self.unwatch then
    self.unwatch()
    self.unwatch = nil
  end
end

--- Switches to another agent's conversation, or to an empty transcript.
---@param agent? string
function Transcript:follow(agent)
  self:stop_watching()
  self.agent = agent
  self:load({})
  self.unwatch = agent and connection.watch(agent, function(events)
    self:apply(events)
  end)
  for _, win in ipairs(self.document:windows()) do
    self.document:to_end(win)
  end
end

---@private
---@return rouse.Style
function Transcript:style()
  local win = self.document:windows()[1]
  local width = win and vim.api.nvim_win_get_width(win) or self.width or 80
  return { timeline = self.timeline, width = width, tails = self.tails.by_job }
end

--- The id by which the host updates a tool call or a piece of work.
---@param item rouse.Item|rouse.CallItem|rouse.WorkItem
---@return string|integer|nil
local function id_of(item)
  return item.call or item.entry
end

--- Gives a block its item, and lists the block as a delegation once its call has started children.
---@private
---@param block rouse.Block
---@param item rouse.Item
function Transcript:set_item(block, item)
  block.item = item
  local work = item.type == "tool_call" and item --[[@as rouse.CallItem]].work or {}
  if work[1] and work[1].kind == "agent" then
    if not block.children then
      table.insert(self.delegations, block)
    end
    block.children = work
  end
  self.at_work[block] = blocks.has_open_work(block) or nil
end

---@private
---@param block rouse.Block
---@param style rouse.Style
function Transcript:redraw(block, style)
  if block.range then
    self.document:set(block.range, blocks.render(block, style))
  end
end

--- Makes the block for a new item, unless the item is not shown.
---@private
---@param item rouse.Item
---@param style rouse.Style
---@return rouse.Block?
function Transcript:add_item(item, style)
  if not blocks.is_shown(item, style) then
    return nil
  end
  local block, id = { item = item, gap = blocks.needs_gap(self.last, item) }, id_of(item)
  self:set_item(block, item)
  self.last = block
  if id then
    self.changing[id] = block
  end
  if item.type == "text" then
    self.answer, self.tables[#self.tables + 1] = item.text, markdown.may_have_table(item.text) and block or nil
  elseif item.type == "message" or item.type == "tally" then
    if self.tally then
      self.tally.is_reviewable = false
      self:redraw(self.tally, style)
    end
    block.is_reviewable = item.type == "tally"
    self.tally = block.is_reviewable and block or nil
  end
  return block
end

--- Takes in a call's result, or the start or end of some work. An item from another branch has no block here.
---@private
---@param event rouse.Event
---@return rouse.Block? changed
function Transcript:update_item(event)
  local work = event.work
  local block = self.changing[work and (work.work.call or work.entry) or id_of(event.item)]
  if not block then
    return nil
  end
  local item = event.item or block.item --[[@as rouse.CallItem]]
  if work and item.type == "tool_call" then
    local place = 1
    while item.work[place] and item.work[place].entry ~= work.entry do
      place = place + 1
    end
    item.work[place] = work
  elseif work then
    item = vim.tbl_extend("force", item, work)
  end
  self:set_item(block, item)
  return block
end

--- Takes blocks from the end of `unbuilt` until `is_enough`. Returns them in their order, and the lines of each.
---@private
---@param is_enough fun(lines: integer): boolean
---@return rouse.Block[], rouse.Line[][]
function Transcript:render_unbuilt(is_enough)
  local style, taken, rendered, count = self:style(), {}, {}, 0
  while #self.unbuilt > 0 and not is_enough(count) do
    local block = table.remove(self.unbuilt)
    local lines = blocks.render(block, style)
    taken[#taken + 1], rendered[#rendered + 1], count = block, lines, count + #lines
  end
  return vim.iter(taken):rev():totable(), vim.iter(rendered):rev():totable()
end

--- Builds one slice of what the document lacks, and schedules the next. Earlier blocks come first. The bodies of
--- closed folds are built only while the cursor is in the transcript, where a search or a yank needs them.
---@package
function Transcript:build()
  local document, deadline = self.document, vim.uv.hrtime() + SLICE_NANOSECONDS
  local function is_late()
    return vim.uv.hrtime() > deadline
  end
  local has_built = #self.unbuilt > 0
  if has_built then
    local taken, rendered = self:render_unbuilt(is_late)
    document:edit(function()
      for index, range in ipairs(document:insert_at_top(rendered)) do
        taken[index].range = range
      end
    end)
  elseif vim.api.nvim_get_current_buf() == document.buf then
    local is_first = true
    has_built = document:fill(function()
      local is_wanted = is_first or not is_late()
      is_first = false
      return is_wanted
    end)
  end
  if has_built then
    self:build_soon()
  end
end

---@private
function Transcript:build_soon()
  if self.is_building then
    return
  end
  self.is_building = true
  vim.defer_fn(function()
    self.is_building = false
    if vim.api.nvim_buf_is_loaded(self.document.buf) then
      self:build()
    end
  end, 1)
end

---@private
---@param entries rouse.Entry[]
function Transcript:load(entries)
  self.delegations, self.live, self.changing, self.at_work, self.tables, self.unbuilt = {}, {}, {}, {}, {}, {}
  local style = self:style()
  self.answer, self.width, self.last, self.tally = "", style.width, nil, nil
  for _, entry in ipairs(entries) do
    for _, item in ipairs(entry.items) do
      self.unbuilt[#self.unbuilt + 1] = self:add_item(item, style)
    end
  end
  -- A conversation that is loaded again, as after a new host has started, is built whole, so that the cursor stays put.
  local is_again = #self.document.lines > FIRST_LINES
  local taken, rendered = self:render_unbuilt(function(count)
    return count >= FIRST_LINES and not is_again
  end)
  -- The transcript starts with a blank line, because a buffer always has at least one line.
  table.insert(rendered, 1, { { text = "" } })
  table.insert(rendered, self.footer(style.width))
  local ranges = self.document:reset(rendered)
  for index, block in ipairs(taken) do
    block.range = ranges[index + 1]
  end
  self.footer_range = ranges[#ranges]
end

---@private
---@param channel "text"|"thinking"
---@param text string
---@param style rouse.Style
function Transcript:stream(channel, text, style)
  local block = self.live[#self.live]
  if not block or block.item.type ~= channel then
    local item = { type = channel, text = "" }
    if not blocks.is_shown(item, style) then
      return
    end
    local gap = blocks.needs_gap(block or self.last, item)
    local range = self.document:insert(self.footer_range)
    block = { item = item, live = true, gap = gap, range = range, stream = markdown.new(style.width) }
    self.document:set(block.range, gap and { { text = "" } } or {})
    table.insert(self.live, block)
  end
  if channel == "text" then
    local lines, complete = block.stream:feed(text)
    if #lines > RUSH_LINES then
      highlight.rush(self.document.buf)
    end
    self.document:set(block.range, lines, complete + (block.gap and 1 or 0))
  else
    block.item.text = block.item.text:sub(-400) .. text
    self.document:set(block.range, blocks.render(block, style))
  end
end

--- Adds a journal entry. `ended` holds the streamed blocks that the entry may replace; reusing their lines keeps the
--- cursor in place.
---@private
---@param entry rouse.Entry
---@param ended rouse.Block[]
---@param style rouse.Style
function Transcript:add_entry(entry, ended, style)
  for _, item in ipairs(entry.items) do
    local block = self:add_item(item, style)
    if block then
      local successor = ended[1] or self.live[1]
      if ended[1] and ended[1].item.type == item.type then
        block.range = table.remove(ended, 1).range
      else
        block.range = self.document:insert(successor and successor.range or self.footer_range)
      end
      self.document:set(block.range, blocks.render(block, style))
    end
  end
end

---@private
---@param events rouse.Event[]
function Transcript:apply(events)
  local style, ended, changed = self:style(), {}, {}
  local function discard_ended()
    while #ended > 0 do
      self.document:remove(table.remove(ended).range)
    end
  end
  self.document:edit(function()
    for _, event in ipairs(events) do
      if event.type == "entry" then
        self:add_entry(event.entry, ended, style)
      end
      discard_ended()
      if event.type == "item" or event.type == "work" then
        changed[#changed + 1] = self:update_item(event)
      elseif event.type == "delta" then
        self:stream(event.channel, event.text, style)
      elseif event.type == "live_ended" then
        ended, self.live = self.live, {}
        highlight.end_rush(self.document.buf)
      elseif event.type == "transcript" then
        changed = {}
        self:load(event.entries)
        for _, item in ipairs(event.live) do
          self:stream(item.type, item.text, style)
        end
      end
    end
    discard_ended()
    for index, block in ipairs(changed) do
      if block ~= changed[index + 1] then
        self:redraw(block, style)
      end
    end
  end)
  if events[#events].type ~= "delta" or #self.unbuilt > 0 then
    self:build_soon()
  end
end

--- Redraws the parts that depend on rows, the time or the width. Returns true while work is still running.
---@return boolean
function Transcript:refresh()
  local style, jobs, is_running = self:style(), {}, false
  self.document:edit(function()
    for block in pairs(self.at_work) do
      local own = blocks.jobs(block)
      for _, job in ipairs(own) do
        table.insert(jobs, job.id)
      end
      if block.children or #own > 0 then
        is_running = true
        self:redraw(block, style)
      end
    end
    for _, block in ipairs(style.width ~= self.width and self.tables or {}) do
      self:redraw(block, style)
    end
    self.document:set(self.footer_range, self.footer(style.width))
  end)
  self.width = style.width
  self.tails:update(jobs)
  return is_running
end

return Transcript
