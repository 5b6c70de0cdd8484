--- The parts of a block that show a job: its clock and last lines while it runs, and its output afterwards.
local format = require("rouse.ui.format")
local lines = require("rouse.transcript.lines")
local store = require("rouse.host.store")

local M = {}

--- The row of the job that a call or the user's `!command` started, while that job runs.
---@param item rouse.Item|rouse.CallItem|rouse.WorkItem
---@return rouse.Row?
function M.running(item)
  local started = item.type == "tool_call" and item.work[#item.work] or item.type == "work" and item
  local row = started and not started.ending and store.rows[started.work.id]
  return row and row.kind == "job" and not row.ended and row or nil
end

---@param job rouse.Row
---@return string
function M.clock(job)
  return format.duration(format.elapsed(job.started))
end

--- Each line is cut to the window, so that the block keeps its height.
---@param job rouse.Row
---@param style rouse.Style
---@return rouse.Line[]
function M.tail(job, style)
  local texts = vim.tbl_map(function(text)
    return format.fit(text, style.width - 5)
  end, style.tails[job.id] or {})
  return lines.quoted(texts, "RouseDim")
end

--- How a job ended, and after how long.
---@param job { state: string, seconds?: number, code?: integer, error?: string }
---@return string
function M.ending(job)
  local time = job.seconds < 10 and ("%.1fs"):format(job.seconds) or format.duration(job.seconds)
  if job.state == "done" or job.state == "exited" and job.code == 0 then
    return time
  end
  return ("%s · %s"):format(job.error or job.state == "exited" and job.code and "exit " .. job.code or job.state, time)
end

--- A job's own output, without the sentences that tell the model about it.
---@param job rouse.Details
---@return string
function M.output(job)
  return (job.truncated and job.log and ("All of it is in %s\n"):format(job.log) or "") .. job.output
end

return M
