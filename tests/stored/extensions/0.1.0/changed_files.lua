-- Shows in the statusline how many files git sees as changed.

---@param ctx rouse.ext.Context
local function update(_, ctx)
  local ran = ctx.exec({ "git", "--no-optional-locks", "status", "--porcelain" })
  local _, count = ran.output:gsub("\n", "")
  ctx.status("changed", ran.code == 0 and count > 0 and count .. " changed" or nil)
end

rouse.on("start", update)
rouse.on("settled", update)
