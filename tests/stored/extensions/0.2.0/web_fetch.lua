-- A tool that reads a web page as text, through curl. Like any extension's tool, it asks only in the mode `ask`.

local LONGEST = 40000
local ENTITIES = { amp = "&", lt = "<", gt = ">", quot = '"', nbsp = " ", ["#39"] = "'" }

---@param html string
---@return string
local function text_of(html)
  local text = html:gsub("<script.-</script>", ""):gsub("<style.-</style>", ""):gsub("<[^<>]*>", " ")
  return (text:gsub("&(#?%w+);", ENTITIES):gsub("[ \t\r]+", " "):gsub(" ?\n%s*", "\n"))
end

rouse.tool({
  name = "web_fetch",
  kind = "read",
  description = "Fetch an http or https address as text.",
  parameters = { type = "object", properties = { url = { type = "string" } }, required = { "url" } },
  run = function(args, ctx)
    local curl = { "curl", "-fsSL", "--globoff", "--proto", "=http,https", "--max-filesize", "5M", "--url", args.url }
    local ran = ctx.exec(curl, { timeout = 30 })
    if ran.code ~= 0 then
      error(("cannot fetch %s: %s"):format(args.url, ran.state == "exited" and ran.output or ran.state), 0)
    end
    local text = ran.output:sub(1, 1000):lower():find("<html") and text_of(ran.output) or ran.output
    return #text > LONGEST and text:sub(1, LONGEST) .. "\n[Cut at 40 KB.]" or text
  end,
})
