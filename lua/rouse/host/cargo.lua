--- Runs cargo. This module depends on no other, because `build.lua` loads it before the plugin is on 'runtimepath'.
local M = {}

local KEPT_LINES = 20

---@param root string The plugin's directory.
---@param on_progress fun(line: string)
---@param on_finish fun(problem?: string)
function M.build(root, on_progress, on_finish)
  if vim.fn.executable("cargo") == 0 then
    return on_finish("building rouse needs cargo; install Rust from https://rustup.rs")
  end
  local lines, unfinished = {}, ""
  local command = { "cargo", "build", "--release", "--locked", "--color=never", "--target-dir", root .. "/target" }
  vim.system(command, {
    cwd = root,
    stderr = function(_, output)
      -- Output arrives in arbitrary chunks, so an unfinished line is kept for the next chunk.
      local text = unfinished .. (output or "\n")
      local whole = text:match("^.*\n") or ""
      unfinished = text:sub(#whole + 1)
      for line in whole:gmatch("[^\r\n]+") do
        table.insert(lines, line)
        on_progress(vim.trim(line))
      end
    end,
  }, function(result)
    if result.code ~= 0 or result.signal ~= 0 then
      return on_finish("cargo could not build rouse:\n" .. table.concat(lines, "\n", math.max(1, #lines - KEPT_LINES)))
    end
    -- Touch the executable. If cargo had nothing to rebuild, the executable would still look older than its source.
    vim.uv.fs_utime(root .. "/target/release/rouse", os.time(), os.time())
    on_finish()
  end)
end

return M
