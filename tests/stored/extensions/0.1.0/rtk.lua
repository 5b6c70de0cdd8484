-- Has RTK (0.23 or newer) rewrite commands so that their output costs fewer tokens.
-- Without `rtk` on the PATH, or with RTK_DISABLED=1, commands run as they are.

-- RTK exits with 3 for a rewrite that its own rules would ask about. rouse's approval judges it either way.
local REWRITTEN = { [0] = true, [3] = true }

rouse.on("tool_call", function(call, ctx)
  local command = (call.name == "bash" or call.name == "background_monitor") and call.args.command
  if type(command) ~= "string" or command:find("^%s*rtk%s") or ctx.env("RTK_DISABLED") == "1" then
    return
  end
  local ran = ctx.exec({ "sh", "-c", 'rtk rewrite -- "$0" 2>/dev/null', command }, { timeout = 2 })
  local rewritten = ran.output:match("^%s*(.*%S)")
  if REWRITTEN[ran.code] and rewritten then
    call.args.command = rewritten
    return { args = call.args }
  end
end)
