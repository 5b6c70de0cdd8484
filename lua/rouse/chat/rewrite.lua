--- `:AgentEdit`: a model rewrites some lines while the user goes on typing, and the user keeps or reverts the result.
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
require("rouse.ui.highlights")

local M = {}

local NAMESPACE = vim.api.nvim_create_namespace("rouse.rewrite")
--- The lines on each side that are sent along.
local SURROUNDING_LINES = 200

local diff = vim.text.diff or vim.diff ---@diagnostic disable-line: deprecated

---@class rouse.Rewrite
---@field buf integer
---@field anchor integer The extmark that follows the lines, and shows what is happening to them.
---@field old string[]
---@field new? string[] Set once the reply is in the buffer.
---@field marks integer[] The extmarks that show the difference.

--- For each buffer, the rewrites that wait for the model or for the user, oldest first.
---@type table<integer, { rewrites: rouse.Rewrite[], unbind: fun(), listener: integer }>
local open = {}

--- Marks the lines from a zero-based row. Lines that are added just above or below stay outside.
---@param rewrite rouse.Rewrite
---@param row integer
---@param lines string[]
---@param label string
local function anchor(rewrite, row, lines, label)
  rewrite.anchor = vim.api.nvim_buf_set_extmark(rewrite.buf, NAMESPACE, row, 0, {
    id = rewrite.anchor,
    end_row = row + #lines - 1,
    end_col = #lines[#lines],
    virt_text = { { " " .. label, "RouseBusy" } },
    hl_mode = "combine",
    -- A mark of no length would be invalidated by any edit that touches it.
    invalidate = #lines > 1 or lines[1] ~= "",
  })
end

--- The zero-based row at which the rewrite's lines now start, or nil if they have changed.
---@param rewrite rouse.Rewrite
---@return integer?
local function locate(rewrite)
  if not vim.api.nvim_buf_is_loaded(rewrite.buf) then
    return nil
  end
  local row, _, mark =
    unpack(vim.api.nvim_buf_get_extmark_by_id(rewrite.buf, NAMESPACE, rewrite.anchor, { details = true }))
  ---@cast mark table
  local lines = row and not mark.invalid and vim.api.nvim_buf_get_lines(rewrite.buf, row, mark.end_row + 1, false)
  return vim.deep_equal(lines, rewrite.new or rewrite.old) and row --[[@as integer]] or nil
end

---@param rewrite rouse.Rewrite
---@return boolean
local function is_open(rewrite)
  return open[rewrite.buf] ~= nil and vim.list_contains(open[rewrite.buf].rewrites, rewrite)
end

---@param rewrite rouse.Rewrite
local function close(rewrite)
  local state = open[rewrite.buf]
  for _, mark in ipairs({ rewrite.anchor, unpack(rewrite.marks) }) do
    pcall(vim.api.nvim_buf_del_extmark, rewrite.buf, NAMESPACE, mark)
  end
  state.rewrites = vim.tbl_filter(function(other)
    return other ~= rewrite
  end, state.rewrites)
  if #state.rewrites == 0 then
    open[rewrite.buf] = nil
    state.unbind()
    pcall(vim.api.nvim_del_autocmd, state.listener)
  end
end

--- Replaces only the lines that differ, as an undo step of its own. Returns the hunks, each as the zero-based start
--- and the length in `old`, and the same in `new`.
---@param buf integer
---@param row integer
---@param old string[]
---@param new string[]
---@return integer[][]
local function replace(buf, row, old, new)
  local function joined(lines)
    return #lines > 0 and table.concat(lines, "\n") .. "\n" or ""
  end
  local hunks = vim.tbl_map(function(hunk)
    -- An empty side of a hunk names the line before it.
    return { hunk[1] - math.min(hunk[2], 1), hunk[2], hunk[3] - math.min(hunk[4], 1), hunk[4] }
  end, diff(joined(old), joined(new), { result_type = "indices" }) --[[@as integer[][] ]])
  -- Setting 'undolevels' ends the undo step, even in Insert mode.
  vim.bo[buf].undolevels = vim.bo[buf].undolevels
  for index = #hunks, 1, -1 do
    local from, removed, to, added = unpack(hunks[index])
    vim.api.nvim_buf_set_lines(buf, row + from, row + from + removed, true, vim.list_slice(new, to + 1, to + added))
  end
  vim.bo[buf].undolevels = vim.bo[buf].undolevels
  return hunks
end

--- Highlights the added lines, and shows the removed ones as virtual lines.
---@param rewrite rouse.Rewrite
---@param row integer
---@param hunks integer[][]
local function show_difference(rewrite, row, hunks)
  local function mark(at, options)
    table.insert(rewrite.marks, vim.api.nvim_buf_set_extmark(rewrite.buf, NAMESPACE, at, 0, options))
  end
  for _, hunk in ipairs(hunks) do
    local from, removed, to, added = unpack(hunk)
    local gone = vim.tbl_map(function(line)
      return { { line, "DiffDelete" } }
    end, vim.list_slice(rewrite.old, from + 1, from + removed))
    mark(math.max(row + to - 1, 0), { virt_lines = gone, virt_lines_above = row + to == 0 })
    if added > 0 then
      mark(row + to, { end_row = row + to + added - 1, line_hl_group = "DiffAdd" })
    end
  end
end

---@param rewrite rouse.Rewrite
---@param reply string
local function land(rewrite, reply)
  local row, new = locate(rewrite), reply == "" and {} or vim.split(reply, "\n")
  -- The host takes the blank lines off both ends of a reply, so those of the old lines are put back.
  local leading, trailing = table.concat(rewrite.old, "\n"):match("^(\n*).*[^\n](\n*)$")
  new = leading and new[1] and vim.split(leading .. reply .. trailing, "\n") or new
  if not (row and vim.bo[rewrite.buf].modifiable) then
    close(rewrite)
    return notify.warn("the lines have changed meanwhile, so the edit was not made")
  elseif vim.deep_equal(new, rewrite.old) then
    close(rewrite)
    return notify.info("the model changed nothing")
  end
  local hunks = replace(rewrite.buf, row, rewrite.old, new)
  if #new == 0 then
    close(rewrite)
    return notify.info("the model deleted the lines; u brings them back")
  end
  rewrite.new = new
  anchor(rewrite, row, new, keys.hints({ "edit_keep", "keep" }, { "edit_revert", "revert" }))
  show_difference(rewrite, row, hunks)
end

--- The rewrite under the cursor, or else the newest.
---@param buf integer
---@return rouse.Rewrite
local function at_cursor(buf)
  local rewrites, cursor = open[buf].rewrites, vim.fn.line(".") - 1
  return vim.iter(rewrites):find(function(rewrite)
    local row = locate(rewrite)
    return row and row <= cursor and cursor < row + #(rewrite.new or rewrite.old)
  end) or rewrites[#rewrites]
end

--- Binds a buffer's keys, and watches for the user's own changes, which settle a rewrite that has landed.
---@param buf integer
local function attend(buf)
  local unbind = keys.bind_temporarily(buf, {
    keys.action("edit_keep", "Keep the model's edit", function()
      local rewrite = at_cursor(buf)
      if rewrite.new then
        close(rewrite)
      end
    end),
    keys.action("edit_revert", "Revert or cancel the model's edit", function()
      local rewrite = at_cursor(buf)
      local row = rewrite.new and locate(rewrite)
      close(rewrite)
      if row then
        replace(buf, row, assert(rewrite.new), rewrite.old)
      end
    end),
  })
  local listener = vim.api.nvim_create_autocmd({ "TextChanged", "TextChangedI", "BufUnload" }, {
    buffer = buf,
    callback = function(event)
      for _, rewrite in ipairs(open[buf] and open[buf].rewrites or {}) do
        if event.event == "BufUnload" or (rewrite.new and not locate(rewrite)) then
          close(rewrite)
        end
      end
    end,
  })
  open[buf] = { rewrites = {}, unbind = unbind, listener = listener }
end

--- Has lines of the current buffer rewritten.
---@param first integer
---@param last integer
---@param instruction string If it is empty, the user is asked for one.
---@param model? string The default is that of a new conversation.
function M.start(first, last, instruction, model)
  local buf = vim.api.nvim_get_current_buf()
  if not vim.bo[buf].modifiable then
    return notify.error("this buffer cannot be changed")
  end
  local function read(from, to)
    return vim.api.nvim_buf_get_lines(buf, math.max(from, 0), to, false)
  end
  local rewrite = { buf = buf, old = read(first - 1, last), marks = {} }
  local passage = {
    path = vim.api.nvim_buf_get_name(buf),
    before = table.concat(read(first - 1 - SURROUNDING_LINES, first - 1), "\n"),
    text = table.concat(rewrite.old, "\n"),
    after = table.concat(read(last, last + SURROUNDING_LINES), "\n"),
  }
  if not open[buf] then
    attend(buf)
  end
  table.insert(open[buf].rewrites, rewrite)
  anchor(rewrite, first - 1, rewrite.old, "● rewriting " .. format.count(#rewrite.old, "line"))

  ---@param text? string
  local function ask(text)
    if not is_open(rewrite) then
      return
    elseif not (text and text:find("%S")) then
      return close(rewrite)
    end
    local params = { origin = connection.origin(), model = model, instruction = text, passage = passage }
    connection.call("rewrite", params, function(reply, problem)
      if is_open(rewrite) and problem then
        close(rewrite)
        notify.error(problem)
      elseif is_open(rewrite) then
        land(rewrite, reply)
      end
    end)
  end
  if instruction ~= "" then
    ask(instruction)
  else
    vim.ui.input({ prompt = "Edit: " }, ask)
  end
end

return M
