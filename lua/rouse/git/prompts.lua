--- Handlers for git's prompts: editing a commit message or rebase todo, and entering a password.
local attention = require("rouse.ui.attention")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local repo = require("rouse.git.repo")
local run = require("rouse.git.run")
local split = require("rouse.ui.split")
local task = require("rouse.git.task")
local unsaved = require("rouse.git.unsaved")

local M = {}

---@param key integer
---@return boolean
local function is_awaited(key)
  return run.running[key] ~= nil and run.running[key].is_awaited()
end

--- Counts the user as waiting for the command again, because typing an answer to git is not moving on to
--- other work.
---@param key integer
local function await_again(key)
  vim.schedule(function()
    if run.running[key] then
      run.running[key].is_awaited = attention.mark()
    end
  end)
end

---@param buf integer
local function draft(buf)
  notify.progress("drafting a message…")
  task.spawn(function()
    local message = repo.ask(vim.b[buf].rouse_git, { op = "draft" })
    if vim.api.nvim_buf_is_loaded(buf) then
      local is_blank = vim.api.nvim_buf_get_lines(buf, 0, 1, false)[1] == ""
      -- Insert the draft above any text that the user has written, so that no text is lost.
      vim.api.nvim_buf_set_lines(buf, 0, is_blank and 1 or 0, false, vim.split(message .. "\n", "\r?\n"))
      notify.progress("drafted")
    end
  end)
end

---@param buf integer
---@return string
local function text_of(buf)
  return table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, false), "\n")
end

--- Removes the buffer that an earlier command left for a file. If that buffer has unsaved text, the text is kept for
--- this command where it answers the same request, and otherwise stays in its buffer under another name.
---@param file string
---@param kept string Where text for this command is kept.
local function clear_away(file, kept)
  local buf = vim.fn.bufadd(file)
  local typed = vim.bo[buf].modified and text_of(buf)
  if typed and vim.b[buf].rouse_kept ~= kept then
    vim.api.nvim_buf_set_name(buf, ("%s.%d"):format(file, buf))
    -- Renaming leaves an empty buffer with the old name.
    buf, typed = vim.fn.bufadd(file), false
  end
  pcall(vim.api.nvim_buf_delete, buf, { force = true })
  if typed then
    unsaved.keep(kept, typed)
  end
end

--- Keeps what the user writes for the next command, if this command ends before the buffer is closed or the host dies.
--- Git would overwrite or delete the file, and a host that has died cannot keep the message.
---@param buf integer
---@param key integer
---@param kept string
local function keep_if_abandoned(buf, key, kept)
  ---@type string?
  local written
  local function keep()
    if written and unsaved.keep(kept, written) then
      written = nil
      notify.warn("git may not have had the text; the same command offers it again")
    end
  end
  vim.b[buf].rouse_kept = kept
  vim.api.nvim_create_autocmd("BufWritePost", {
    buffer = buf,
    callback = function()
      written = text_of(buf)
    end,
  })
  vim.api.nvim_create_autocmd({ "BufWipeout", "BufUnload" }, {
    buffer = buf,
    callback = function(event)
      if event.event == "BufUnload" and vim.v.exiting == vim.NIL then
        return
      elseif run.running[key] then
        run.running[key].on_lost = keep
      else
        keep()
      end
    end,
  })
  unsaved.keep_on_hangup(buf, kept, text_of)
  unsaved.keep_when_hidden(buf)
end

--- Opens a file for git. Git continues when the buffer is closed, and aborts after `:cquit`.
---@param request { key: integer, file: string, top: string, comment: string, offered?: string }
---@param done fun()
function M.edit(request, done)
  local command = run.running[request.key] or {}
  local is_todo = vim.endswith(request.file, "git-rebase-todo")
  if is_todo and command.accepts_todo then
    return done()
  end
  attention.when(function()
    return true
  end, function()
    local focus = is_awaited(request.key)
    local kept = unsaved.for_answer(request.file, request.comment)
    clear_away(request.file, kept)
    local buf = vim.fn.bufadd(request.file)
    vim.bo[buf].swapfile = false
    vim.bo[buf].modeline = false
    local win = split.open(buf, { side = "above", enter = focus }, command.modifiers)
    vim.bo[buf].bufhidden = "wipe"
    vim.b[buf].rouse_git = { dir = request.top }
    -- Put the message of the last failed commit in the buffer but not in the file, so that `:q!` discards the
    -- message.
    local offered = unsaved.take(kept) or request.offered
    if offered then
      vim.api.nvim_buf_set_lines(buf, 0, -1, false, vim.split(offered, "\n", { trimempty = true }))
    end
    if is_todo and command.edit_todo then
      command.edit_todo(buf)
    end
    vim.api.nvim_win_set_cursor(win, { 1, 0 })
    if vim.endswith(request.file, "COMMIT_EDITMSG") then
      keys.bind(buf, {
        keys.action("git_draft", "Have the agent draft the message", function()
          draft(buf)
        end),
      })
      local hints = keys.hints({ "git_draft", "drafts a message" })
      vim.wo[win][0].winbar = format.bar(" :wq commits" .. (hints ~= "" and " · " .. hints or ""), "RouseDim")
    end
    keep_if_abandoned(buf, request.key, kept)
    local is_done = false
    -- Normally `BufWipeout` marks the end, because `:edit` also fires `BufUnload`. When Neovim exits, only
    -- `BufUnload` fires.
    vim.api.nvim_create_autocmd({ "BufWipeout", "BufUnload" }, {
      buffer = buf,
      callback = function(event)
        if not is_done and (vim.v.exiting == 0 or (event.event == "BufWipeout" and vim.v.exiting == vim.NIL)) then
          is_done = true
          await_again(request.key)
          done()
        end
      end,
    })
    if not focus then
      notify.info(("git waits for %s, in a new window"):format(vim.fs.basename(request.file)))
    end
  end)
end

---@param request { key: integer, prompt: string }
---@param done fun(secret?: string)
function M.secret(request, done)
  attention.when(function()
    return is_awaited(request.key)
  end, function()
    local is_public = request.prompt:find("^Username") or request.prompt:find("yes/no")
    local ask = is_public and vim.fn.input or vim.fn.inputsecret
    vim.fn.inputsave()
    local typed, answer = pcall(ask, { prompt = request.prompt, cancelreturn = vim.NIL })
    vim.fn.inputrestore()
    vim.cmd.redraw()
    await_again(request.key)
    done(typed and type(answer) == "string" and answer or nil)
  end)
end

return M
