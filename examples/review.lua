-- `/review [what]` has two children review at once, merges their findings, and gives the agent one list.

local ANGLES = {
  { name = "bugs", focus = "bugs, unhandled cases and security holes" },
  { name = "design", focus = "needless complexity, unclear names and missing tests" },
}
local TASK = "Review %s. Look only for %s, and change nothing. Give each finding as `path:line: what, and why`."
local MERGE = "Merge these reviews into one list, the most serious finding first. Where both report the same "
  .. "thing, give it once. Keep each `path:line`, and add nothing of your own."

---@param subject string
---@param ctx rouse.ext.Context
---@return string
local function review(subject, ctx)
  local children = {}
  for index, angle in ipairs(ANGLES) do
    local spec = { name = angle.name, task = TASK:format(subject, angle.focus), tools = { "read", "grep", "bash" } }
    -- The agent gets only the merged list, and not each child's answer as well.
    children[index] = ctx.spawn(spec, { private = true })
  end

  local reviews, failures = {}, {}
  for _, id in ipairs(children) do
    local child = assert(ctx.wait(id))
    if child.succeeded then
      table.insert(reviews, ("## %s\n%s"):format(child.name, child.text))
    else
      table.insert(failures, ("\nThe review for %s is missing: %s"):format(child.name, child.error or child.state))
    end
  end

  local merged = #reviews > 1 and ctx.complete(table.concat(reviews, "\n\n"), { system = MERGE }) or reviews[1]
  local report = "The user asked for a review of %s. Show them the findings, and change nothing yet.\n%s%s"
  return report:format(subject, merged or "", table.concat(failures))
end

rouse.command({
  name = "review",
  description = "Have two children review the uncommitted changes, or what you name",
  run = function(text, ctx)
    local subject = text ~= "" and text or "the uncommitted changes"
    ctx.background(function()
      return review(subject, ctx)
    end, { name = "review" })
    return "Reviewing " .. subject
  end,
})
