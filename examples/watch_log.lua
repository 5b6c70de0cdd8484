-- A tool that follows a log, and wakes the agent for each new line that holds some text.

--- A log that floods must not run up a bill.
local MOST_LINES = 50

rouse.tool({
  name = "watch_log",
  description = "Follow a log in the background. Each new line that holds `text` wakes you. End it with kill.",
  kind = "read",
  parameters = {
    type = "object",
    properties = { path = { type = "string" }, text = { type = "string", description = "Not a pattern" } },
    required = { "path", "text" },
  },
  title = function(args)
    return ("%s for %q"):format(args.path, args.text)
  end,
  summary = function(result)
    return "watching as " .. result.id
  end,
  run = function(args, ctx)
    -- The model names the file, so `tail` may read only what the model's own commands may.
    local options = { sandbox = ctx.settings().approval ~= "auto" }
    -- Measuring first means that no line which is written after this call is missed.
    local size = tonumber(ctx.exec({ "sh", "-c", 'wc -c < "$0"', args.path }, options).output) or 0
    local id = ctx.background(function()
      local tail = ctx.process({ "tail", "-c", "+" .. size + 1, "-F", "--", args.path }, options)
      local found = 0
      for line in tail.read do
        if line:find(args.text, 1, true) then
          ctx.send(("%s: %s"):format(args.path, line:sub(1, 2000)), { wake = true })
          found = found + 1
        end
        if found == MOST_LINES then
          break
        end
      end
      tail.close()
      return ("%s is no longer watched, after %d matching lines."):format(args.path, found)
    end, { name = "watch " .. args.path })
    return { id = id }
  end,
})
