--- `:AgentPanel`: a floating window with one tab for the timeline of each child.
local Transcript = require("rouse.transcript")
local actions = require("rouse.transcript.actions")
local attach = require("rouse.work.attach")
local float = require("rouse.ui.float")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local lines = require("rouse.transcript.lines")
local notify = require("rouse.ui.notify")
local questions = require("rouse.work.questions")
local store = require("rouse.host.store")
local ticker = require("rouse.host.ticker")

local M = {}

local MAX_WIDTH = 140
local MAX_TAB_NAME_WIDTH = 20

---@class rouse.Panel
---@field win integer
---@field transcript rouse.Transcript
---@field source rouse.Transcript The parent's transcript.
---@field tab integer

---@type rouse.Panel?
local panel

--- The children of every call, and the tab at which each call's begin.
---@param open rouse.Panel
---@return rouse.WorkItem[], integer[]
local function children(open)
  local all, starts = {}, {}
  for call, block in ipairs(open.source.delegations) do
    starts[call] = #all + 1
    vim.list_extend(all, block.children)
  end
  return all, starts
end

--- The row of tabs. If the names do not all fit, only the selected tab shows its name, and if the tabs still do not,
--- the first ones go.
---@param open rouse.Panel
---@param width integer
---@return string
local function tab_bar(open, width)
  ---@param room_for_others integer
  ---@return string[]
  local function labels(room_for_others)
    local all = {}
    for index, child in ipairs((children(open))) do
      local row = store.rows[child.work.id]
      local room = index == open.tab and MAX_TAB_NAME_WIDTH or room_for_others
      local state = row and row.state or child.ending and child.ending.outcome.state or "queued"
      local name = room > 0 and " " .. format.fit(child.work.name, room) or ""
      all[index] = (" %d %s%s "):format(index, format.glyph(state), name)
    end
    return all
  end
  local shown, first, bar = labels(MAX_TAB_NAME_WIDTH), 1, ""
  shown = vim.api.nvim_strwidth(table.concat(shown)) > width and labels(0) or shown
  while
    first < open.tab and vim.api.nvim_strwidth(table.concat(shown, "", first, math.min(open.tab, #shown))) >= width
  do
    first = first + 1
  end
  for index = first, #shown do
    bar = bar .. format.bar(shown[index], index == open.tab and "RouseTabSelected" or "RouseTab")
  end
  return bar .. "%<"
end

---@return rouse.Line[]
local function footer()
  local row = panel and store.rows[panel.transcript.agent]
  if not row then
    return {}
  end
  local glyph, group = format.glyph(row.state)
  local totals = format.totals(format.elapsed(row.started, row.ended), row.tools, { row.usage })
  local state = { { text = "" }, lines.of({ glyph .. " " .. row.state, group }, { " · " .. totals, "RouseDim" }) }
  local waiting = questions.waiting(row.id)
  return vim.list_extend(state, #waiting > 0 and questions.lines(waiting) or {})
end

local redraw = ticker.register(function()
  if not panel then
    return false
  end
  vim.wo[panel.win][0].winbar = tab_bar(panel, vim.api.nvim_win_get_width(panel.win))
  panel.transcript:refresh()
  local row = store.rows[panel.transcript.agent]
  return row and not row.ended
end)

---@param open rouse.Panel
---@param tab? integer
local function choose(open, tab)
  local child = children(open)[tab]
  if tab and child then
    open.tab = tab
    open.transcript:follow(child.work.id)
    redraw()
  end
end

local function close()
  if panel then
    pcall(vim.api.nvim_win_close, panel.win, true)
  end
end

---@param open rouse.Panel
---@param show_chat rouse.ShowChat
local function bind(open, show_chat)
  ---@param by integer
  local function step(by)
    return function()
      choose(open, (open.tab + by - 1) % math.max(#children(open), 1) + 1)
    end
  end
  ---@param by integer
  local function step_by_call(by)
    return function()
      local _, starts = children(open)
      local call = #vim.tbl_filter(function(start)
        return start <= open.tab
      end, starts)
      choose(open, starts[call + by])
    end
  end
  local function attach_to_child()
    local row = store.rows[open.transcript.agent]
    close()
    if row then
      attach.open(row, show_chat)
    end
  end
  keys.bind(open.transcript.document.buf, {
    keys.action("panel_next", "Next child", step(1)),
    keys.action("panel_prev", "Previous child", step(-1)),
    keys.action("panel_child", "Show that child", function(tab)
      choose(open, tab)
    end),
    keys.action("panel_prev_call", "First child of the call before", step_by_call(-1)),
    keys.action("panel_next_call", "First child of the next call", step_by_call(1)),
    keys.action("panel_attach", "Attach to this child", attach_to_child),
    keys.action("panel_chat", "Open this child as a chat", function()
      close()
      show_chat(open.transcript.agent)
    end),
    keys.action("open_path", "Open this line of a diff", function()
      local place = actions.place_at_cursor(open.transcript)
      if not place then
        return notify.info("the cursor is not on a diff")
      end
      close()
      actions.open(place)
    end),
    actions.yank(function()
      return open.transcript
    end),
    keys.action("panel_close", "Close", close),
    keys.action("panel", "Toggle the panel", close),
    unpack(questions.bindings(open.transcript)),
  })
end

---@param source? rouse.Transcript The transcript of the agent whose children are shown.
---@param show_chat rouse.ShowChat
function M.toggle(source, show_chat)
  local is_here = panel and vim.api.nvim_win_get_tabpage(panel.win) == vim.api.nvim_get_current_tabpage()
  close()
  if is_here then
    return
  end
  if not source or #source.delegations == 0 then
    return notify.info("this conversation has no child agents")
  end

  local transcript = Transcript.new({ name = "panel", timeline = true, footer = footer })
  local buf = transcript.document.buf
  vim.bo[buf].bufhidden = "wipe"
  vim.cmd.stopinsert()
  local win = vim.api.nvim_open_win(buf, true, float.centred(MAX_WIDTH, vim.o.lines))
  transcript.document:setup_window(win)
  vim.wo[win].winfixbuf = true
  local open = { win = win, transcript = transcript, source = source, tab = 0 }
  panel = open
  vim.api.nvim_create_autocmd("WinClosed", {
    pattern = tostring(win),
    once = true,
    callback = function()
      panel = nil
      -- Delete the buffer even if another window shows it, because the buffer is no longer updated.
      vim.schedule(function()
        pcall(vim.api.nvim_buf_delete, buf, { force = true })
      end)
    end,
  })
  vim.api.nvim_create_autocmd("VimResized", {
    buffer = buf,
    callback = function()
      local place = float.centred(MAX_WIDTH, vim.o.lines)
      -- Passing `style` again would reset the window's options.
      place.style = nil
      vim.api.nvim_win_set_config(win, place)
    end,
  })
  bind(open, show_chat)
  choose(open, select(2, children(open))[#source.delegations])
  vim.bo[buf].filetype = "rouse"
end

return M
