--- Redrawing views when rows change, and each second for as long as one of them shows a clock.
local store = require("rouse.host.store")

local M = {}

--- Returns a function that redraws now. `redraw` says whether it shows anything that time changes.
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
