--- `:AgentBoard`: one live buffer of all agents.
local announce = require("rouse.work.announce")
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local highlight = require("rouse.transcript.highlight")
local keys = require("rouse.ui.keys")
local lines = require("rouse.transcript.lines")
local mappings = require("rouse.work.board.mappings")
local order = require("rouse.work.order")
local render = require("rouse.work.board.render")
local scratch = require("rouse.ui.scratch")
local split = require("rouse.ui.split")
local store = require("rouse.host.store")
local ticker = require("rouse.host.ticker")

local M = {}

--- However many agents change, the board is drawn no more often than this.
local FRAME_MS = 250
local BRANCHES_MS = 3000
local LOWEST = 10
local HINTS = {
  { "board_open", "open" },
  { "board_attach", "attach" },
  { "board_answer", "answer" },
  { "board_message", "message" },
  { "board_review", "review" },
  { "board_new", "new" },
  { "help", "keys" },
}

---@class rouse.Board: rouse.Highlighted
---@field lines rouse.BoardLine[]
---@field branches table<string, string> What each project has checked out.
---@field branches_at number
---@field width? integer
---@field height? integer The height that the board gave its window. Any other is the user's choice.
---@field drawn_at number
---@field attended table<string, rouse.Host> For each agent, the host that knows that the board shows it.

---@type rouse.Board?
local board
local frame_timer = assert(vim.uv.new_timer())

--- Commands come and go too fast to be rows. A service, such as a dev server, stays.
---@param row rouse.Row
---@return boolean?
local function is_shown(row)
  if row.kind == "agent" then
    return row.title ~= "" or not row.ended
  end
  return row.service and row.owner and not row.ended
end

--- Rewrites the lines that differ. Each cursor stays with its agent, so that a key never acts on a row that has just
--- taken the agent's place.
---@param shown rouse.Board
---@param new rouse.BoardLine[]
local function replace_lines(shown, new)
  local old, first, kept = shown.lines, 1, 0
  while old[first] and new[first] and old[first].text == new[first].text and old[first].id == new[first].id do
    first = first + 1
  end
  while kept <= math.min(#old, #new) - first and old[#old - kept] == new[#new - kept] do
    kept = kept + 1
  end
  shown.lines = new
  if first > #old and first > #new then
    return
  end
  local views, texts, places = {}, {}, {}
  for _, win in ipairs(vim.fn.win_findbuf(shown.buf)) do
    views[win] = vim.api.nvim_win_call(win, vim.fn.winsaveview)
  end
  for number = first, #new - kept do
    texts[#texts + 1], places[new[number].id or ""] = new[number].text, number
  end
  scratch.set_lines(shown.buf, first - 1, -1 - kept, texts)
  for win, view in pairs(views) do
    local id = (old[view.lnum] or {}).id
    view.lnum = view.lnum > #old - kept and kept > 0 and view.lnum + #new - #old or id and places[id] or view.lnum
    vim.api.nvim_win_call(win, function()
      vim.fn.winrestview(view)
    end)
  end
end

---@type fun()
local redraw

--- Nothing announces a checkout or a merge, so the host is asked to look now and then, and when a project is new.
---@param shown rouse.Board
---@param groups rouse.Group[]
local function follow_git(shown, groups)
  local dirs, is_due = {}, vim.uv.now() - shown.branches_at > BRANCHES_MS
  for index, group in ipairs(groups) do
    dirs[index], is_due = group.project, is_due or not shown.branches[group.project]
    shown.branches[group.project] = shown.branches[group.project] or ""
  end
  if is_due and dirs[1] then
    shown.branches_at = vim.uv.now()
    connection.tell("recheck_worktrees", {})
    connection.call("branches", { dirs = dirs }, function(branches)
      for index, branch in ipairs(branches or {}) do
        shown.branches[dirs[index]] = branch
      end
      redraw()
    end)
  end
end

--- An agent asks its own questions only if somebody is there to answer, and a row on the board counts for that.
---@param shown rouse.Board
local function attend(shown)
  for id, row in pairs(store.rows) do
    if row.kind == "agent" and not row.owner and not row.ended and shown.attended[id] ~= connection.host then
      shown.attended[id], announce.opened_here[id] = connection.host, true
      connection.tell("attend", { agent = id })
    end
  end
end

--- As many hints as fit, ending with the key that lists them all.
---@param win integer
local function draw_hints(win)
  local texts = vim.split(keys.hints(unpack(HINTS)), " · ")
  while #texts > 1 and vim.api.nvim_strwidth(table.concat(texts, " · ")) >= vim.api.nvim_win_get_width(win) do
    table.remove(texts, #texts - 1)
  end
  vim.wo[win][0].winbar = format.bar(" " .. table.concat(texts, " · "), "RouseDim")
end

---@param line_count integer
---@return integer
local function height_for(line_count)
  -- The hints take a line.
  return math.min(math.max(line_count + 1, LOWEST), math.floor(vim.o.lines / 2))
end

--- Makes room for more rows. The window never shrinks, so that the text below it does not jump as agents go.
---@param shown rouse.Board
---@param win integer
local function grow(shown, win)
  local height = height_for(#shown.lines)
  if vim.api.nvim_win_get_height(win) == shown.height and height > shown.height then
    vim.api.nvim_win_set_height(win, height)
    shown.height = vim.api.nvim_win_get_height(win)
  end
end

---@param shown rouse.Board
---@param win integer
local function draw(shown, win)
  if shown.width ~= vim.api.nvim_win_get_width(win) then
    shown.width = vim.api.nvim_win_get_width(win)
    draw_hints(win)
  end
  local groups = order.groups(vim.tbl_filter(is_shown, store.rows))
  local rendered = render.lines(groups, shown.branches, shown.width)
  local nothing = connection.host and ("No agents. %s starts one."):format(keys.name("board_new")) or "Not connected."
  local was_empty = #shown.lines <= 1
  replace_lines(shown, rendered[1] and rendered or { lines.of({ nothing, "RouseDim" }) })
  grow(shown, win)
  if was_empty and rendered[1] and vim.api.nvim_win_get_cursor(win)[1] == 1 then
    vim.api.nvim_win_set_cursor(win, { 2, 0 })
  end
  shown.drawn_at = vim.uv.now()
  follow_git(shown, groups)
  attend(shown)
end

redraw = ticker.register(function()
  local win = board and vim.fn.bufwinid(board.buf) or -1
  if not board or win == -1 then
    return false
  end
  local wait = board.drawn_at + FRAME_MS - vim.uv.now()
  if wait <= 0 then
    draw(board, win)
  elseif not frame_timer:is_active() then
    frame_timer:start(wait, 0, vim.schedule_wrap(redraw))
  end
  for _, line in ipairs(board.lines) do
    local row = store.rows[line.id]
    if row and (not row.ended or row.branch) then
      return true
    end
  end
  return false
end)

---@param views rouse.Views
---@return rouse.Board
local function create(views)
  local created =
    { buf = scratch.create("board"), lines = {}, attended = {}, branches = {}, branches_at = 0, drawn_at = 0 }
  vim.bo[created.buf].bufhidden = "wipe"
  highlight.attach(created)
  scratch.on_edit(created.buf, function()
    created.lines, created.drawn_at = {}, 0
    highlight.attach(created)
    redraw()
  end)
  vim.api.nvim_create_autocmd("BufWipeout", {
    buffer = created.buf,
    callback = function()
      board = nil
    end,
  })
  mappings.bind(created.buf, views, function()
    return created.lines[vim.fn.line(".")] or { text = "" }
  end)
  return created
end

---@param views rouse.Views
---@param modifiers? rouse.Modifiers
local function show(views, modifiers)
  board = board or create(views)
  local win = split.wants_tab(modifiers) and -1 or vim.fn.bufwinid(board.buf)
  if win ~= -1 then
    return vim.api.nvim_set_current_win(win)
  end
  board.height = height_for(0)
  win = split.open(board.buf, { side = "above", height = board.height, enter = true }, modifiers)
  scratch.set_window_options(win, { wrap = false, cursorline = true, fillchars = "eob: " })
  draw_hints(win)
  vim.cmd.stopinsert()
  draw(board, win)
  vim.bo[board.buf].filetype = "rouse-board"
  redraw()
end

---@param views rouse.Views
---@param modifiers? rouse.Modifiers
function M.open(views, modifiers)
  if connection.host then
    return show(views, modifiers)
  end
  -- The store is filled by the time of the first reply, and the window's height depends on it.
  connection.request("status", {}, function()
    show(views, modifiers)
  end)
end

return M
