--- Keeping buffers in step with what agents and git do on disk.
local M = {}

local DEBOUNCE_MS = 30

local timer = assert(vim.uv.new_timer())

--- Reloads clean buffers whose files changed. Modified ones are left alone, without a question.
function M.reload()
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    local options, name = vim.bo[buf], vim.api.nvim_buf_get_name(buf)
    if vim.api.nvim_buf_is_loaded(buf) and options.buftype == "" and not options.modified and vim.uv.fs_stat(name) then
      local autoread = vim.go.autoread
      vim.go.autoread = true
      -- Not allowed in the command-line window; the next check catches up.
      pcall(vim.cmd.checktime, { args = { tostring(buf) }, mods = { silent = true } })
      vim.go.autoread = autoread
    end
  end
  if package.loaded["rouse.git.status"] then
    require("rouse.git.status").refresh_all()
  end
end

--- Reloads soon if any of the events may have changed a file.
---@param events rouse.Event[]
function M.notice(events)
  for _, event in ipairs(events) do
    local job_ended = event.row and event.row.kind == "job" and event.row.ended
    if (event.type == "files_changed" or job_ended) and not timer:is_active() then
      timer:start(DEBOUNCE_MS, 0, vim.schedule_wrap(M.reload))
    end
  end
end

return M
