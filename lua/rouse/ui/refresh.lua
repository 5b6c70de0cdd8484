--- Refreshing a view without piling up requests.
local M = {}

--- Wraps an asynchronous refresh so that runs never overlap. However many calls arrive during a run, they cause
--- one more run afterwards.
---
--- `refresh` must call `done` when its data has arrived. `done` returns true if another run was requested, in which
--- case the data may be out of date.
---@param refresh fun(done: fun(): boolean)
---@return fun()
function M.coalesce(refresh)
  local is_running, is_requested = false, false
  local function request()
    if is_running then
      is_requested = true
      return
    end
    is_running = true
    refresh(function()
      local is_stale = is_requested
      is_running, is_requested = false, false
      if is_stale then
        request()
      end
      return is_stale
    end)
  end
  return request
end

return M
