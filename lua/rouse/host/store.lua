--- This Neovim's copy of the host's state. Every view reads the store, and only the host's events change it.
local M = {}

--- Every command leaves an ended job, and only lists show ended jobs, so the oldest are dropped.
local MAX_ENDED_JOBS = 200

---@alias rouse.Listener fun(events: rouse.Event[])
---@alias rouse.Change { row: rouse.Row, before?: rouse.Row }

---@type table<string, rouse.Row>
M.rows = {}

--- Usage limits by source. The limits are kept after a disconnection, and are then shown as stale.
---@type table<string, rouse.Limits>
M.limits = {}

--- The segments that belong to a project and to no agent, by project and extension.
---@type table<string, rouse.ProjectSegments>
M.segments = {}

---@type string[]
local ended_jobs = {}
---@type table<string, table<rouse.Listener, true>>
local listeners = {}
---@type fun(changes: rouse.Change[])[]
local observers = {}

--- Calls back after each batch of events that changed a row, a segment or a usage figure.
---@param observer fun(changes: rouse.Change[])
function M.observe(observer)
  table.insert(observers, observer)
end

---@param agent string
---@param listener rouse.Listener
function M.listen(agent, listener)
  listeners[agent] = listeners[agent] or {}
  listeners[agent][listener] = true
end

--- Removes a listener. Returns true if the agent has no listeners left.
---@param agent string
---@param listener rouse.Listener
---@return boolean
function M.unlisten(agent, listener)
  listeners[agent][listener] = nil
  if next(listeners[agent]) == nil then
    listeners[agent] = nil
  end
  return listeners[agent] == nil
end

---@return string[]
function M.watched()
  return vim.tbl_keys(listeners)
end

--- The rows that pass the filter, oldest first.
---@param filter? fun(row: rouse.Row): boolean?
---@return rouse.Row[]
function M.list(filter)
  local rows = {}
  for _, row in pairs(M.rows) do
    rows[#rows + 1] = (not filter or filter(row)) and row or nil
  end
  table.sort(rows, function(a, b)
    return a.started < b.started
  end)
  return rows
end

--- The id of the top-level agent that a row belongs to.
---@param row rouse.Row
---@return string
function M.root(row)
  local owner = row.owner and M.rows[row.owner]
  return owner and M.root(owner) or row.owner or row.id
end

--- Whether the current window's working directory is inside the row's project.
---@param row rouse.Row|rouse.ProjectSegments
---@return boolean
function M.is_in_current_project(row)
  return vim.startswith(vim.fn.getcwd() .. "/", row.project .. "/")
end

---@param changes rouse.Change[]
local function publish(changes)
  for _, observer in ipairs(observers) do
    observer(changes)
  end
  vim.api.nvim_exec_autocmds("User", { pattern = "RouseUpdate", modeline = false })
end

---@param row rouse.Row
---@param changes rouse.Change[]
local function update_row(row, changes)
  local before = M.rows[row.id]
  M.rows[row.id] = row
  table.insert(changes, { row = row, before = before })
  if row.kind == "job" and row.ended and not (before and before.ended) then
    table.insert(ended_jobs, row.id)
    if #ended_jobs > MAX_ENDED_JOBS then
      M.rows[table.remove(ended_jobs, 1)] = nil
    end
  end
end

---@param events rouse.Event[]
function M.apply(events)
  ---@type rouse.Change[], table<string, rouse.Event[]>
  local changes, by_agent = {}, {}
  local limits_changed, segments_changed = false, false
  for _, event in ipairs(events) do
    local listed = {}
    for _, row in ipairs(event.rows or { event.row }) do
      -- A transcript comes from the agent itself, which does not know its standing.
      if event.type == "transcript" and M.rows[row.id] then
        row.standing = M.rows[row.id].standing
      end
      update_row(row, changes)
      listed[row.id] = true
    end
    for id in pairs(event.rows and M.rows or {}) do
      M.rows[id] = (listed[id] or listeners[id]) and M.rows[id] or nil
    end
    if event.type == "forgotten" and not listeners[event.id] then
      M.rows[event.id] = nil
    end
    if event.limits then
      M.limits[event.limits.source], limits_changed = event.limits, true
    end
    if event.rows then
      -- A snapshot of the rows is followed by every project's segments.
      M.segments, segments_changed = {}, segments_changed or next(M.segments) ~= nil
    elseif event.segments then
      M.segments[event.segments.project .. "\n" .. event.segments.extension], segments_changed = event.segments, true
    end
    local agent = event.type == "transcript" and event.row.id or event.agent
    if agent then
      by_agent[agent] = by_agent[agent] or {}
      table.insert(by_agent[agent], event)
    end
  end
  for agent, own in pairs(by_agent) do
    for listener in pairs(listeners[agent] or {}) do
      listener(own)
    end
  end
  if #changes > 0 or limits_changed or segments_changed then
    publish(changes)
  end
  if limits_changed then
    vim.api.nvim_exec_autocmds("User", { pattern = "RouseUsage", modeline = false })
  end
end

--- Forgets every row, because the state of agents and jobs is unknown without a host.
function M.disconnect()
  M.rows, M.segments, ended_jobs = {}, {}, {}
  publish({})
end

return M
