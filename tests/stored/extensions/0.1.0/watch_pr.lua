-- `/watch-pr [number]` wakes the agent when a pull request's checks end. It needs GitHub's `gh`.

rouse.command({
  name = "watch-pr",
  description = "Wake the agent when a pull request's checks end",
  run = function(number, ctx)
    local command = { "gh", "pr", "checks", "--watch", "--fail-fast", "--", number ~= "" and number or nil }
    local subject = number ~= "" and "pull request " .. number or "this branch's pull request"
    ctx.background(function()
      local ran = ctx.exec(command)
      local verdict = ran.code == 0 and "passed." or "did not pass. Find out why, and mend it."
      return ("The checks of %s %s\n%s"):format(subject, verdict, ran.output:sub(-4000))
    end, { name = "watch-pr" })
    return "Watching " .. subject
  end,
})
