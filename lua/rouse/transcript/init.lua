--- An agent's conversation in a buffer, kept up to date from the host's events. Used by the chat and the panel.
local Document = require("rouse.transcript.document")
local blocks = require("rouse.transcript.blocks")
local connection = require("rouse.host.connection")
local delegation = require("rouse.transcript.delegation")
local highlight = require("rouse.transcript.highlight")
local markdown = require("rouse.transcript.markdown")
local scratch = require("rouse.ui.scratch")

---@class rouse.Transcript
---@field document rouse.Document
---@field agent? string
---@field delegations rouse.Block[] The tool calls that started children, oldest first.
---@field private timeline boolean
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
  self:load({})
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
  return { timeline = self.timeline, width = win and vim.api.nvim_win_get_width(win) or 80 }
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
  return block
end

--- Redraws a call or a piece of work that has changed. An item from another branch has no block here.
---@private
---@param item rouse.Item
---@param style rouse.Style
function Transcript:update_item(item, style)
  local block = self.changing[id_of(item)]
  if block then
    self:set_item(block, item)
    self.document:set(block.range, blocks.render(block, style))
  end
end

---@private
---@param entries rouse.Entry[]
function Transcript:load(entries)
  self.delegations, self.live, self.changing, self.last = {}, {}, {}, nil
  local style, all = self:style(), {}
  for _, entry in ipairs(entries) do
    for _, item in ipairs(entry.items) do
      all[#all + 1] = self:add_item(item, style)
    end
  end
  -- The transcript starts with a blank line, because a buffer always has at least one line.
  local rendered = { { { text = "" } } }
  for index, block in ipairs(all) do
    rendered[index + 1] = blocks.render(block, style)
  end
  table.insert(rendered, self.footer(style.width))
  local ranges = self.document:reset(rendered)
  for index, block in ipairs(all) do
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
    block =
      { item = item, live = true, gap = gap, range = self.document:insert(self.footer_range), stream = markdown.new() }
    self.document:set(block.range, gap and { { text = "" } } or {})
    table.insert(self.live, block)
  end
  if channel == "text" then
    local lines, complete = block.stream:feed(text)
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
  local style, ended = self:style(), {}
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
      if event.type == "item" then
        self:update_item(event.item, style)
      elseif event.type == "delta" then
        self:stream(event.channel, event.text, style)
      elseif event.type == "live_ended" then
        ended, self.live = self.live, {}
      elseif event.type == "transcript" then
        self:load(event.entries)
        for _, item in ipairs(event.live) do
          self:stream(item.type, item.text, style)
        end
      end
    end
    discard_ended()
  end)
end

--- Redraws the parts that depend on rows or on the time. Returns true while a child is still running.
---@return boolean
function Transcript:refresh()
  local style, running = self:style(), vim.tbl_filter(delegation.is_running, self.delegations)
  self.document:edit(function()
    for _, block in ipairs(running) do
      self.document:set(block.range, blocks.render(block, style))
    end
    self.document:set(self.footer_range, self.footer(style.width))
  end)
  return #running > 0
end

return Transcript
