--- Text that was typed for git and did not reach it. Each text waits in a file until its buffer is next opened.
local draft = require("rouse.chat.draft")
local notify = require("rouse.ui.notify")

local M = {}

local SCISSORS = "------------------------ >8 ------------------------"

local has_reminded = false

--- Where edits to the index's version of a file are kept. The file's own path is repeated below the directory, so that
--- the user can tell what the edits are for.
---@param file string An absolute path.
---@return string
function M.for_index(file)
  return vim.fs.joinpath(draft.root(), "index") .. vim.fn.resolve(file)
end

--- Where a message or todo is kept. The name depends on the text that git has proposed in `file`, so that a text is
--- never offered for another commit or rebase.
---@param file string
---@param comment string What git's comments begin with.
---@return string
function M.for_answer(file, comment)
  local proposed = { file }
  for _, line in ipairs(vim.fn.readfile(file)) do
    if line:find(SCISSORS, 1, true) then
      break
    elseif line ~= "" and not vim.startswith(line, comment) then
      table.insert(proposed, line)
    end
  end
  return vim.fs.joinpath(draft.root(), "answers", vim.fn.sha256(table.concat(proposed, "\n")))
end

---@param path string
---@param text string
---@return boolean
function M.keep(path, text)
  return draft.write(path, "wb", text)
end

M.take = draft.take_file

--- Keeps a buffer's unsaved text if Neovim loses its terminal, because git's buffers have no swap file.
---@param buf integer
---@param path string
---@param read fun(buf: integer): string
function M.keep_on_hangup(buf, path, read)
  -- The text is copied as it changes, because a hangup empties the buffer before any autocommand runs.
  ---@type string|false
  local text = false
  local function copy()
    text = vim.bo[buf].modified and read(buf)
  end
  copy()
  local group = vim.api.nvim_create_augroup("rouse.git.unsaved." .. buf, {})
  local changes = { "TextChanged", "TextChangedI", "TextChangedP", "BufModifiedSet", "BufWritePost" }
  vim.api.nvim_create_autocmd(changes, { group = group, buffer = buf, callback = copy })
  -- Any orderly way out unloads the buffer, and Neovim has then made sure that the user wants the text dropped.
  vim.api.nvim_create_autocmd("BufUnload", {
    group = group,
    buffer = buf,
    callback = function()
      text = false
    end,
  })
  vim.api.nvim_create_autocmd("BufWipeout", {
    group = group,
    buffer = buf,
    callback = function()
      vim.api.nvim_del_augroup_by_id(group)
    end,
  })
  vim.api.nvim_create_autocmd("VimLeavePre", {
    group = group,
    callback = function()
      if text then
        M.keep(path, text)
      end
    end,
  })
end

--- Hides a modified buffer that loses its last window to anything but `:quit!`. With 'bufhidden' at "wipe" or
--- "delete", `:hide` would drop the text without a word.
---@param buf integer
function M.keep_when_hidden(buf)
  local is_quitting, bufhidden = false, vim.bo[buf].bufhidden
  local group = vim.api.nvim_create_augroup("rouse.git.hidden." .. buf, {})
  local function on(event, callback)
    vim.api.nvim_create_autocmd(event, { group = group, buffer = buf, callback = callback })
  end
  on("QuitPre", function()
    is_quitting = true
    -- Neovim may yet refuse to quit.
    vim.schedule(function()
      is_quitting = false
    end)
  end)
  on("WinClosed", function()
    local is_kept = not is_quitting and vim.bo[buf].modified and #vim.fn.win_findbuf(buf) == 1
    is_quitting = false
    if not is_kept then
      return
    end
    vim.bo[buf].bufhidden = "hide"
    vim.schedule(function()
      if vim.api.nvim_buf_is_loaded(buf) and #vim.fn.win_findbuf(buf) == 0 then
        notify.warn(("git does not have this text yet; :sbuffer %d shows it again"):format(buf))
      end
    end)
  end)
  -- Neovim has read the option by now. It must be as it was for `:bdelete!`, which closes the windows first.
  on("BufWinLeave", function()
    vim.bo[buf].bufhidden = bufhidden
  end)
end

--- Names the files whose edits an earlier Neovim could not stage. Only the first call does anything.
function M.remind()
  if has_reminded then
    return
  end
  has_reminded = true
  local root = vim.fs.joinpath(draft.root(), "index")
  for name, kind in vim.fs.dir(root, { depth = math.huge }) do
    if kind == "file" then
      local file = vim.fn.fnamemodify("/" .. name, ":~:.")
      notify.warn(("edits were not staged; :AgentGit diffsplit has them in %s"):format(file))
    end
  end
end

return M
