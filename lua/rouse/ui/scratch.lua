--- Buffers for text from agents and git. Such text is untrusted, so the buffers have no file and obey no modeline.
local format = require("rouse.ui.format")

local M = {}

---@param name? string The buffer's number is added to make the name unique.
---@return integer
function M.create(name)
  local buf = vim.api.nvim_create_buf(false, true)
  vim.b[buf].rouse = true
  vim.bo[buf].modeline = false
  vim.bo[buf].modifiable = false
  vim.bo[buf].undolevels = -1
  if name then
    vim.api.nvim_buf_set_name(buf, ("rouse://%d/%s"):format(buf, format.printable(name)))
  end
  return buf
end

--- Calls `load` to fill the buffer again after `:edit`, which empties a buffer that has no file to read.
---@param buf integer
---@param load fun()
function M.on_edit(buf, load)
  vim.api.nvim_create_autocmd("BufReadCmd", {
    buffer = buf,
    -- The result of `load` is dropped, because a true result would delete the autocommand.
    callback = function()
      load()
    end,
  })
end

--- Restores the buffer's lines after `:edit`.
---@param buf integer
function M.survive_edit(buf)
  local lines, modified = {}, false
  vim.api.nvim_create_autocmd("BufUnload", {
    buffer = buf,
    callback = function()
      lines, modified = vim.api.nvim_buf_get_lines(buf, 0, -1, false), vim.bo[buf].modified
    end,
  })
  M.on_edit(buf, function()
    local options = vim.bo[buf]
    local modifiable = options.modifiable
    M.set_lines(buf, 0, -1, lines)
    -- Setting the filetype brings the highlighting back.
    options.modifiable, options.modified, options.filetype = modifiable, modified, options.filetype
  end)
end

--- Like `nvim_buf_set_lines`, for a buffer that the user cannot edit.
---@param buf integer
---@param first integer
---@param last integer
---@param lines string[]
function M.set_lines(buf, first, last, lines)
  vim.bo[buf].modifiable = true
  vim.api.nvim_buf_set_lines(buf, first, last, false, lines)
  vim.bo[buf].modifiable = false
end

--- Hides line numbers and other decorations, and sets `options`. The values last while the window shows its current
--- buffer.
---@param win integer
---@param options table<string, any>
function M.set_window_options(win, options)
  local plain = {
    number = false,
    relativenumber = false,
    signcolumn = "no",
    foldcolumn = "0",
    list = false,
    spell = false,
    colorcolumn = "",
    statuscolumn = "",
  }
  for name, value in pairs(vim.tbl_extend("force", plain, options)) do
    vim.wo[win][0][name] = value
  end
end

return M
