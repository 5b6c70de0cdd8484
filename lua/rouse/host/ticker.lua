--- Redraws views when rows change, and once a second while a view shows a running clock.
local store = require("rouse.host.store")

local M = {}

--- Registers a view, and returns a function that redraws the view at once. `redraw` returns true if the view shows a
--- running clock.
---@param redraw fun(): boolean?
---@return fun()
function M.register(redraw)
  local timer = assert(vim.uv.new_timer())
  local function tick()
    if not redraw() then
      timer:stop()
    elseif not timer:is_active() then
      timer:start(1000, 0, vim.schedule_wrap(tick))
    end
  end
  store.observe(tick)
  vim.api.nvim_create_autocmd({ "WinResized", "TabEnter" }, { callback = tick })
  return tick
end

return M
