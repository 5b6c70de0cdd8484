--- The host's calls about buffers. The calling side is `src/editor/buffer.rs`.
local disk = require("rouse.editor.buffers.disk")
local notify = require("rouse.ui.notify")
local report = require("rouse.editor.buffers.report")
local text = require("rouse.editor.buffers.text")

local M = {}

---@alias rouse.Unsaved { contents: string, tick: integer }

--- Returns the buffer's number, or nil if the buffer no longer holds the same file.
---@param state rouse.BufferState
---@return integer?
local function find(state)
  return disk.is_file(state.number) and vim.api.nvim_buf_get_name(state.number) == state.name and state.number or nil
end

---@param state rouse.BufferState
---@return string
local function short_name(state)
  return vim.fn.fnamemodify(state.name, ":~:.")
end

---@param request { buffer: rouse.BufferState }
---@param done fun(unsaved?: rouse.Unsaved)
function M.unsaved(request, done)
  local state = request.buffer
  local buf = find(state)
  if buf and vim.bo[buf].modified then
    return done({ contents = text.contents(buf), tick = vim.b[buf].changedtick })
  end
  report.now(state.number)
  done()
end

---@param replacement { buffer: rouse.BufferState, tick: integer, contents: string, deadline?: integer }
---@param done fun(replaced: boolean)
function M.replace(replacement, done)
  local buf, seconds, microseconds = find(replacement.buffer), vim.uv.gettimeofday()
  local is_late = seconds * 1000 + microseconds / 1000 > (replacement.deadline or math.huge)
  if not buf or is_late or vim.b[buf].changedtick ~= replacement.tick then
    return done(false)
  end
  text.fill(buf, replacement.contents)
  done(true)
end

--- Replies once every save has been reported.
---@param _ any
---@param done fun()
function M.flush(_, done)
  report.flush()
  done()
end

---@param request { buffer: rouse.BufferState }
---@param done fun(unsaved?: rouse.Unsaved)
function M.follow(request, done)
  report.flush()
  local state = request.buffer
  local buf = find(state)
  if buf and not vim.bo[buf].modified then
    if vim.uv.fs_stat(state.name) then
      disk.reload_buffer(buf)
    elseif #vim.fn.win_findbuf(buf) == 0 then
      vim.api.nvim_buf_delete(buf, {})
    end
  end
  M.unsaved(request, done)
end

--- Records that a change on disk was merged into the buffer. Neovim's warning that the file has changed is suppressed
--- only if no other program changed the file before or after.
---@param merge { buffer: rouse.BufferState, stamps: string[] } With the file's stamps before and after the change.
function M.merged(merge)
  local buf, before, after = find(merge.buffer), unpack(merge.stamps)
  if buf and disk.stamps[buf] == before then
    disk.stamps[buf] = after
    if disk.stamp(buf) == after then
      disk.mark_in_sync(buf, text.contents(buf) ~= disk.read(merge.buffer.name))
      report.now(buf)
    end
  end
end

---@param request { buffer: rouse.BufferState }
function M.clashed(request)
  notify.warn(("%s changed on disk, in lines that you have changed too"):format(short_name(request.buffer)))
end

---@param request { buffers: rouse.BufferState[] }
---@param done fun(saved: string[])
function M.save(request, done)
  local saved = {}
  for _, state in ipairs(request.buffers) do
    local ok, problem = pcall(vim.api.nvim_buf_call, find(state) or -1, function()
      vim.cmd("silent update")
    end)
    if ok then
      table.insert(saved, short_name(state))
    else
      notify.error(tostring(problem))
    end
  end
  done(saved)
end

return M
