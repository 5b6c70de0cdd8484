--- A review's tab page: the list of changed files, above a side-by-side diff of one file.
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local scratch = require("rouse.ui.scratch")
local split = require("rouse.ui.split")
local text = require("rouse.editor.buffers.text")

local MAX_LIST_HEIGHT = 8
local NAMESPACE = vim.api.nvim_create_namespace("rouse.review.list")

---@class rouse.Reviewed
---@field path string
---@field status "A"|"M"|"D"
---@field added integer
---@field removed integer
---@field is_text boolean
---@field unknown boolean Whether the change may be somebody else's. Such files come last.

---@class rouse.Listing
---@field project string
---@field files rouse.Reviewed[]
---@field note? string A warning about the whole listing, such as that HEAD has moved.

---@class rouse.Review
---@field agent string
---@field whole boolean Whether the review covers the whole conversation, or only the last message.
---@field worktree? rouse.Worktree Set if the review shows the agent's worktree, and not the project.
---@field project string
---@field files rouse.Reviewed[]
---@field file? rouse.Reviewed The file in the diff.
---@field tab integer
---@field list integer The window with the list of files.
---@field left integer The window with the old text.
---@field right integer The window with the current text.
---@field on_show fun(review: rouse.Review) Called after a file is drawn, when the windows may have new buffers.
---@field private buf? integer The buffer of `file`. The user may have put another buffer in the window since.
---@field private last_request integer Counts requests for old text, so that only the latest reply is drawn.
local Review = {}
Review.__index = Review

---@param name string
---@param lines string[]
---@return integer
local function scratch_buffer(name, lines)
  local buf = scratch.create(name)
  scratch.set_lines(buf, 0, -1, lines)
  scratch.survive_edit(buf)
  vim.bo[buf].bufhidden = "wipe"
  return buf
end

---@param fields { agent: string, whole: boolean, worktree?: rouse.Worktree, on_show: fun(review: rouse.Review) }
---@return rouse.Review
function Review.new(fields)
  local self = setmetatable(vim.tbl_extend("error", fields, { files = {}, last_request = 0 }), Review)
  self.right = split.open(scratch_buffer("now", {}), { side = "tab", enter = true })
  self.tab = vim.api.nvim_get_current_tabpage()
  vim.cmd("setlocal winbar< winfixwidth< winfixheight< foldmethod< foldexpr<")
  self.left = split.open(scratch_buffer("before", {}), { side = "left", win = self.right })
  self.list = split.open(scratch_buffer("review", {}), { side = "above", height = 2 })
  scratch.set_window_options(self.list, { wrap = false, cursorline = true, winfixheight = true, foldenable = false })
  return self
end

---@return boolean
function Review:is_open()
  return vim.iter({ self.list, self.left, self.right }):all(vim.api.nvim_win_is_valid)
end

--- Adds a reviewed file to the buffer list if the user edited the file, so that unsaved changes are not hidden.
---@param buf? integer
local function list_if_modified(buf)
  if buf and vim.api.nvim_buf_is_loaded(buf) and vim.bo[buf].modified then
    vim.bo[buf].buflisted = true
  end
end

--- Closes the windows. The file's buffer stays loaded, with any unsaved changes.
function Review:close()
  list_if_modified(self.buf)
  for _, win in ipairs({ self.list, self.left, self.right }) do
    if vim.api.nvim_win_is_valid(win) then
      vim.api.nvim_win_call(win, vim.cmd.diffoff)
      pcall(vim.api.nvim_win_hide, win)
    end
  end
end

--- Makes a request about the project's files or the worktree's, whichever the review shows.
---@param method "review"|"review_base"|"keep"|"revert"|"reverted"
---@param params table The agent and the extent of the review are added.
---@param callback rouse.Callback
function Review:call(method, params, callback)
  params.agent, params.whole = self.agent, self.whole
  connection.call(self.worktree and "worktree_" .. method or method, params, callback)
end

--- Like `call`, but an error is shown to the user, and a result reaches only a review that is still open.
---@param method "keep"|"revert"|"reverted"
---@param params table
---@param on_result fun(result: any)
function Review:request(method, params, on_result)
  self:call(method, params, function(result, problem)
    if problem then
      notify.error(problem)
    elseif self:is_open() then
      on_result(result)
    end
  end)
end

---@param win integer
---@param buf integer
local function set_buffer(win, buf)
  if vim.api.nvim_win_get_buf(win) ~= buf then
    vim.api.nvim_win_call(win, function()
      vim.cmd.diffoff()
      -- Choosing Quit or Abort at the swap file prompt raises an error.
      pcall(vim.api.nvim_command, "hide buffer " .. buf)
    end)
  end
end

---@param file rouse.Reviewed
---@param base? string
---@private
function Review:draw(file, base)
  local is_same = self.file and self.file.path == file.path and self.file.status == file.status
  is_same = is_same and self.buf == vim.api.nvim_win_get_buf(self.right)
  self.file = file
  list_if_modified(self.buf)
  if not file.is_text then
    set_buffer(self.left, scratch_buffer("before/" .. file.path, { "(Not text. It is kept or reverted whole.)" }))
    set_buffer(self.right, scratch_buffer("now/" .. file.path, {}))
    return self:on_show()
  end
  if not is_same then
    local buf = file.status == "D" and scratch_buffer("deleted/" .. file.path, {})
      or vim.fn.bufadd((self.worktree and self.worktree.dir or self.project) .. "/" .. file.path)
    set_buffer(self.right, buf)
    self.buf = buf
    set_buffer(self.left, scratch_buffer("before/" .. file.path, {}))
  end
  local before, now = vim.api.nvim_win_get_buf(self.left), vim.api.nvim_win_get_buf(self.right)
  vim.bo[before].modifiable = true
  vim.bo[before].fileencoding = vim.bo[now].fileencoding
  vim.bo[before].modifiable = false
  text.fill(before, base or "")
  if not is_same then
    vim.bo[before].filetype = file.status == "D" and vim.filetype.match({ filename = file.path })
      or vim.bo[now].filetype
    vim.api.nvim_win_call(self.left, vim.cmd.diffthis)
    vim.api.nvim_win_call(self.right, function()
      vim.cmd("diffthis | silent! normal! gg]c[c")
    end)
  end
  self:on_show()
end

---@param file rouse.Reviewed
function Review:show(file)
  self.last_request = self.last_request + 1
  local request = self.last_request
  vim.api.nvim_win_set_cursor(self.list, { self:index(file.path) or 1, 0 })
  if not file.is_text then
    return self:draw(file)
  end
  self:call("review_base", { path = file.path }, function(base, problem)
    -- The request fails if the file has left the review meanwhile, as after an undo. The next listing shows that.
    if not problem and request == self.last_request and self:is_open() then
      self:draw(file, base)
    end
  end)
end

---@param path? string
---@return integer?
function Review:index(path)
  return (vim.iter(ipairs(self.files)):find(function(_, file)
    return file.path == path
  end))
end

---@param note? string
---@private
function Review:draw_list(note)
  local buf = vim.api.nvim_win_get_buf(self.list)
  local lines = vim.tbl_map(function(file)
    local counts = file.is_text and ("  +%d -%d"):format(file.added, file.removed) or ""
    local cause = file.unknown and "  (cause unknown)" or ""
    return ("%s %s%s%s"):format(file.status, format.printable(file.path), counts, cause)
  end, self.files)
  scratch.set_lines(buf, 0, -1, lines)
  vim.api.nvim_buf_clear_namespace(buf, NAMESPACE, 0, -1)
  local height = #lines
  local first_unknown = vim.iter(ipairs(self.files)):find(function(_, file)
    return file.unknown
  end)
  if first_unknown then
    local mark = { end_row = #lines, hl_group = "RouseQuestion" }
    -- Neovim does not show a virtual line above a buffer's first line.
    if first_unknown > 1 then
      mark.virt_lines = { { { "These may be yours, so undo leaves them:", "RouseDim" } } }
      mark.virt_lines_above, height = true, height + 1
    end
    vim.api.nvim_buf_set_extmark(buf, NAMESPACE, first_unknown - 1, 0, mark)
  end
  local title = self.whole and "Changed in this conversation" or "Changed since the last message"
  local hints = keys.hints(
    { "review_keep_hunk", self.worktree and "apply" or "keep" },
    { "review_revert_hunk", "revert" },
    { "review_comment", "comment" },
    { "help", "keys" }
  )
  if self.worktree then
    title = self.worktree.branch .. (self.worktree.is_working and " (at work)" or "")
    hints = keys.hints({ "review_bring_home", "bring home" }) .. " · " .. hints
  end
  vim.wo[self.list][0].winbar = format.bar(title, "RouseUser")
    .. (note and format.bar("  " .. note, "RouseQuestion") .. "%<" or "")
    .. format.bar("  " .. hints, "RouseDim")
  vim.api.nvim_win_set_height(self.list, math.min(height, MAX_LIST_HEIGHT) + 1)
end

--- Replaces the list of files, which must not be empty. The diff stays on the same file, or moves to the file that
--- took its position.
---@param listing rouse.Listing
function Review:set_listing(listing)
  local path = self.file and self.file.path
  local place, had_files = self:index(path) or 1, #self.files > 0
  self.project, self.files = listing.project, listing.files
  self.worktree = self.worktree and vim.tbl_extend("error", listing, { agent = self.agent })
  local cursor = vim.api.nvim_win_get_cursor(self.list)
  self:draw_list(listing.note)
  self:show(self.files[self:index(path) or math.min(place, #self.files)])
  if had_files and vim.api.nvim_get_current_win() == self.list then
    vim.api.nvim_win_set_cursor(self.list, { math.min(cursor[1], #self.files), 0 })
  end
end

return Review
