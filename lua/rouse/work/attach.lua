--- `:AgentAttach`: runs `rouse attach` in a terminal buffer, by default in a new tab page.
local install = require("rouse.host.install")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local split = require("rouse.ui.split")
local store = require("rouse.host.store")

local M = {}

---@param row rouse.Row
---@param modifiers? rouse.Modifiers
function M.open(row, modifiers)
  if vim.fn.getcmdwintype() ~= "" then
    return notify.warn("close the command-line window first")
  end
  local origin = vim.api.nvim_get_current_win()
  local buf = vim.api.nvim_create_buf(true, false)
  split.open(buf, { side = "tab", enter = true }, modifiers)
  vim.bo[buf].bufhidden = "wipe"
  vim.bo[buf].modeline = false
  vim.b[buf].rouse_agent = row.id

  local function detach()
    if vim.api.nvim_buf_is_valid(buf) then
      vim.api.nvim_buf_delete(buf, { force = true })
    end
  end
  vim.api.nvim_create_autocmd("BufWipeout", {
    buffer = buf,
    callback = function()
      local was_here = vim.api.nvim_get_current_buf() == buf or vim.fn.bufwinid(buf) == -1
      vim.schedule(function()
        if was_here and vim.api.nvim_win_is_valid(origin) then
          vim.api.nvim_set_current_win(origin)
        end
      end)
    end,
  })
  vim.fn.jobstart({ install.find(), "attach", row.id }, {
    term = true,
    on_exit = function(_, code)
      -- Keep the buffer after an error or the end of the job, so that the user can read the last output.
      local job_ended = row.kind == "job" and (store.rows[row.id] or row).ended
      if code == 0 and not job_ended then
        detach()
      end
    end,
  })
  vim.api.nvim_buf_set_name(buf, ("rouse://%d/attach %s"):format(buf, row.name))
  -- `rouse attach` has its own detach key, but Neovim intercepts CTRL-\ in a terminal, so detaching needs a mapping.
  keys.bind(buf, { keys.action("attach_detach", "Detach", detach, { "t", "n" }) })
  vim.cmd.startinsert()
end

return M
