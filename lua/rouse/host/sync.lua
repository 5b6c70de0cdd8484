--- Keeps buffers and the host in step: the host learns the state of each buffer, and buffers reload after the
--- host changes files.
local disk = require("rouse.editor.buffers.disk")
local report = require("rouse.editor.buffers.report")
local store = require("rouse.host.store")

local M = {}

---@param path string
---@return boolean
local function has_live_work(path)
  return vim.iter(store.rows):any(function(_, row)
    local is_in_worktree = row.worktree and vim.startswith(path, vim.fn.resolve(row.worktree) .. "/")
    return not row.ended and (is_in_worktree or vim.startswith(path, row.project .. "/"))
  end)
end

--- Starts reporting buffers to a newly connected host.
---@param tell fun(method: string, params: table)
function M.on_connect(tell)
  report.start({ tell = tell, has_live_work = has_live_work })
end

--- Schedules a reload of buffers if any of the events may have changed a file.
---@param events rouse.Event[]
function M.on_events(events)
  for _, event in ipairs(events) do
    local job_ended = event.row and event.row.kind == "job" and event.row.ended
    if event.type == "files_changed" or event.rows or job_ended then
      return disk.reload_soon()
    end
  end
end

return M
