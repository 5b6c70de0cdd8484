-- Moves a conversation to a cheaper model once a window of the plan is 90% used, and back after the reset.
-- If you pick another model meanwhile, it stays. $ROUSE_CHEAPER_MODEL names the model, as provider/model.

local THRESHOLD = 90
local DEFAULT = "chatgpt/gpt-6-luna"

--- The fullest window of the plan. Providers' other limits are by the minute, and pass too soon to matter.
---@param ctx rouse.ext.Context
---@return rouse.ext.Window?
local function fullest_window(ctx)
  local fullest
  for _, limits in ipairs(ctx.usage().limits) do
    for _, window in ipairs(limits.source == "Codex" and limits.windows or {}) do
      if not fullest or window.used_percent > fullest.used_percent then
        fullest = window
      end
    end
  end
  return fullest
end

rouse.on("before_request", function(_, ctx)
  local cheaper, window = ctx.env("ROUSE_CHEAPER_MODEL") or DEFAULT, fullest_window(ctx)
  local model, earlier = ctx.settings().model, ctx.get("earlier")
  if not window then
    return
  end
  if window.used_percent >= THRESHOLD and not earlier and model ~= cheaper then
    ctx.configure({ model = cheaper })
    ctx.set("earlier", model)
    ctx.notify(("The %s window is %.0f%% used, so %s takes over."):format(window.label, window.used_percent, cheaper))
  elseif window.used_percent < THRESHOLD and earlier then
    ctx.set("earlier", nil)
    if model == cheaper then
      ctx.configure({ model = earlier })
    end
  end
end)
