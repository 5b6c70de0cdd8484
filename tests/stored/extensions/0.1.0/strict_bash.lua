-- Lets `bash` do only bounded reads. The model is told to give everything else to `background_monitor`.

local READS =
  { "cat", "head", "tail", "wc", "ls", "pwd", "grep", "rg", "git status", "git diff", "git log", "git show" }

---@param stage string One command of a pipeline.
---@return boolean
local function is_bounded_read(stage)
  local words = stage:gsub("%s+", " "):gsub("^ ", "") .. " "
  local follows = words:find("^tail ") and (words:find(" %-%w*[fF]") or words:find(" %-%-follow"))
  for _, read in ipairs(READS) do
    if words:sub(1, #read + 1) == read .. " " then
      return not follows
    end
  end
  return false
end

rouse.on("tool_call", function(call)
  if call.name ~= "bash" then
    return
  end
  local command = tostring(call.args.command)
  local allowed = not command:find("[;&<>`$\n]")
  for stage in command:gmatch("[^|]+") do
    allowed = allowed and is_bounded_read(stage)
  end
  if not allowed then
    return { block = "bash is for short reads only. Run this with background_monitor." }
  end
  call.args.timeout = 10
  return { args = call.args }
end)
