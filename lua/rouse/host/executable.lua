--- Checks, downloads and builds the plugin's own executable. This module depends on no other, because `build.lua` loads
--- it before the plugin is on 'runtimepath'. Its callbacks may run where Neovim's functions cannot be called.
local M = {}

local KEPT_LINES = 20
local DOWNLOADING = "Downloading rouse: %s%%"

---@alias rouse.OnProgress fun(line: string)
---@alias rouse.OnFinish fun(problem?: string)

--- Gives `on_finish` nil, or the last lines of a failed command's standard error.
---@param command string[]
---@param root string
---@param on_progress rouse.OnProgress
---@param on_finish fun(complaints?: string[])
local function run(command, root, on_progress, on_finish)
  local lines, unfinished = {}, ""
  local function read(_, output)
    -- Output arrives in arbitrary chunks, so an unfinished line is kept for the next chunk.
    local text = unfinished .. (output or "\n")
    local whole = text:match("^.*[\r\n]") or ""
    unfinished = text:sub(#whole + 1)
    for line in whole:gmatch("[^\r\n]+") do
      -- curl draws its progress as a bar with a percentage, or as a moving figure while the size is unknown.
      local is_bar, percent = line:find("^[#=O %-]*[%d.,]*%%?$"), line:match("(%d+)[.,]%d%%$")
      lines[#lines + 1] = not is_bar and line or nil
      on_progress(is_bar and DOWNLOADING:format(percent or 0) or vim.trim(line))
    end
  end
  local is_started, failure = pcall(vim.system, command, { cwd = root, stderr = read }, function(result)
    local has_failed = result.code ~= 0 or result.signal ~= 0
    on_finish(has_failed and vim.list_slice(lines, math.max(1, #lines - KEPT_LINES)) or nil)
  end)
  if not is_started then
    on_finish({ tostring(failure) })
  end
end

---@param root string The plugin's directory.
---@return string
function M.path(root)
  return root .. "/target/release/rouse"
end

--- Finds out whether the executable exists, and was built from the source that is there now.
---@param root string
---@param callback fun(is_current: boolean)
function M.check(root, callback)
  local comparison = 'test "$(target/release/rouse built-from)" = "$(sh scripts/stamp)"'
  run({ "sh", "-c", comparison }, root, function() end, function(complaints)
    callback(complaints == nil)
  end)
end

---@param root string
---@param releases? string A URL under which the files of `dist/` lie. By default, the release at the clone's origin.
---@param on_progress rouse.OnProgress
---@param on_finish rouse.OnFinish
function M.download(root, releases, on_progress, on_finish)
  on_progress(DOWNLOADING:format(0))
  run({ "bash", "scripts/download", releases }, root, on_progress, function(complaints)
    on_finish(complaints and table.concat(complaints, "; "))
  end)
end

---@param root string
---@param on_progress rouse.OnProgress
---@param on_finish rouse.OnFinish
function M.build(root, on_progress, on_finish)
  if vim.fn.executable("cargo") == 0 then
    return on_finish("building rouse needs cargo; install Rust from https://rustup.rs")
  end
  local command = { "cargo", "build", "--release", "--locked", "--color=never", "--target-dir", root .. "/target" }
  run(command, root, on_progress, function(complaints)
    on_finish(complaints and "cargo could not build rouse:\n" .. table.concat(complaints, "\n"))
  end)
end

return M
