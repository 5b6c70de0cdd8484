--- Resolving a worktree's conflict in a three-way diff. The result has a buffer of its own, so the project's file
--- changes only when that is written, and never holds a marker.
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")
local scratch = require("rouse.ui.scratch")
local split = require("rouse.ui.split")
local text = require("rouse.editor.buffers.text")

local M = {}

local LONGEST_WRITE_MS = 30000
local OPENING, MIDDLE, CLOSING = "^<<<<<<< ", "^=======$", "^>>>>>>> "

--- A file as the project has it, as the worktree has it, and with both between markers.
---@class rouse.Conflict
---@field ours? string
---@field theirs? string
---@field merged? string

---@alias rouse.Resolver fun(result: string?, callback: rouse.Callback)

--- Replaces the conflict under the cursor, or else the next one, with one of its sides.
---@param side "ours"|"theirs"
local function pick(side)
  vim.cmd("normal! 0")
  local last = vim.fn.search(CLOSING, "cw")
  local middle, first = vim.fn.search(MIDDLE, "bnW"), vim.fn.search(OPENING, "bnW")
  if last == 0 or first == 0 or middle < first then
    return notify.info("no conflict is left; :w applies the result")
  end
  local from, to = side == "ours" and first or middle, side == "ours" and middle or last
  vim.api.nvim_buf_set_lines(0, first - 1, last, true, vim.api.nvim_buf_get_lines(0, from, to - 1, true))
  vim.fn.cursor(first, 1)
  vim.fn.search(OPENING, "cw")
end

---@param name string
---@param contents string
---@return integer
local function buffer_of(name, contents)
  local buf = scratch.create(name)
  vim.bo[buf].bufhidden = "wipe"
  text.fill(buf, contents)
  scratch.survive_edit(buf)
  vim.bo[buf].filetype = vim.filetype.match({ filename = name, buf = buf }) or ""
  return buf
end

--- `:hide` would wipe a half-made result without a word, so that stays in the buffer list. `:q!` still gives it up.
---@param buf integer
local function keep_if_hidden(buf)
  local is_quitting = false
  vim.api.nvim_create_autocmd({ "QuitPre", "BufLeave" }, {
    buffer = buf,
    callback = function(event)
      is_quitting = is_quitting or event.event == "QuitPre"
      local is_kept = vim.bo[buf].modified and not is_quitting
      vim.bo[buf].bufhidden, vim.bo[buf].buflisted = is_kept and "hide" or "wipe", is_kept
      vim.schedule(function()
        is_quitting = false
      end)
    end,
  })
end

--- Has `:write` apply the result. It waits for the host, so that `:wq` closes the buffer only if that worked.
---@param buf integer
---@param send rouse.Resolver
---@param on_applied fun()
local function apply_on_write(buf, send, on_applied)
  local name, marker = vim.api.nvim_buf_get_name(buf), vim.regex(OPENING .. [[\|]] .. CLOSING)
  vim.api.nvim_create_autocmd("BufWriteCmd", {
    buffer = buf,
    callback = function(event)
      local lines, is_answered, is_applied = vim.api.nvim_buf_get_lines(buf, 0, -1, false), false, false
      if event.match ~= name then
        return notify.error("the result can be written only to its own file")
      end
      local has_marker = vim.iter(lines):any(function(line)
        return marker:match_str(line) ~= nil
      end)
      if has_marker and vim.v.cmdbang == 0 then
        return notify.error("a conflict is left; :w! applies it with its markers")
      end
      send(text.contents(buf), function(_, problem)
        is_answered, is_applied = true, not problem
        if problem then
          notify.error(problem)
        end
      end)
      vim.wait(LONGEST_WRITE_MS, function()
        return is_answered
      end, 10)
      if is_applied then
        vim.bo[buf].modified = false
        -- If the window closed now, the `:quit` of a `:wq` would close another.
        vim.schedule(on_applied)
      end
    end,
  })
end

---@param worktree rouse.Worktree
---@param path string
---@param conflict rouse.Conflict
---@param send rouse.Resolver
---@param on_resolved fun()
local function open_diff(worktree, path, conflict, send, on_resolved)
  local result = buffer_of("result/" .. path, conflict.merged)
  local options = vim.bo[result]
  options.buftype, options.modifiable, options.undolevels = "acwrite", true, vim.go.undolevels
  options.modified = false
  keep_if_hidden(result)
  local middle = split.open(result, { side = "tab", enter = true })
  vim.cmd("setlocal winfixwidth< winfixheight< foldmethod< foldexpr<")
  local left = split.open(buffer_of("yours/" .. path, conflict.ours), { side = "left", win = middle })
  local right = split.open(buffer_of("theirs/" .. path, conflict.theirs), { side = "right", win = middle })
  local titles = {
    [left] = { "Yours", keys.hints({ "conflict_ours", "takes it" }) },
    [middle] = { path, ":w applies · " .. keys.hints({ "help", "keys" }) },
    [right] = { worktree.name, keys.hints({ "conflict_theirs", "takes it" }) },
  }
  for win, title in pairs(titles) do
    vim.wo[win][0].winbar = format.bar(title[1], "RouseUser") .. format.bar("  " .. title[2], "RouseDim")
    vim.api.nvim_win_call(win, vim.cmd.diffthis)
  end
  vim.cmd("wincmd =")
  vim.fn.search(OPENING, "cw")

  local function close_sides()
    pcall(vim.api.nvim_win_close, left, false)
    pcall(vim.api.nvim_win_close, right, false)
  end
  vim.api.nvim_create_autocmd("BufWipeout", { buffer = result, callback = vim.schedule_wrap(close_sides) })
  keys.bind(result, {
    keys.action("conflict_ours", "Take your side of this conflict", function()
      pick("ours")
    end),
    keys.action("conflict_theirs", "Take the agent's side of this conflict", function()
      pick("theirs")
    end),
  })
  apply_on_write(result, send, function()
    close_sides()
    pcall(vim.api.nvim_buf_delete, result, {})
    on_resolved()
  end)
end

--- For a file that one side has deleted, or that is not text.
---@param worktree rouse.Worktree
---@param path string
---@param conflict rouse.Conflict
---@param send rouse.Resolver
---@param on_resolved fun()
local function pick_whole(worktree, path, conflict, send, on_resolved)
  local ours = conflict.ours and "Keep yours" or "Leave it deleted"
  local theirs = (conflict.theirs and "Take that of %s" or "Delete it, as %s did"):format(worktree.name)
  local options = { prompt = format.printable(path .. " cannot be merged"), kind = "rouse.worktree" }
  menu.select({ ours, format.printable(theirs) }, options, function(choice)
    if choice then
      send(conflict[choice == ours and "ours" or "theirs"], function(_, problem)
        if problem then
          return notify.error(problem)
        end
        on_resolved()
      end)
    end
  end)
end

--- Has the user resolve one file after another. A file that they give up on stays unapplied, as do those after it.
---@param worktree rouse.Worktree
---@param paths string[]
---@param on_resolved fun() Called after the last.
function M.resolve(worktree, paths, on_resolved)
  local path = paths[1]
  if not path then
    return on_resolved()
  end
  ---@param conflict rouse.Conflict
  connection.request("worktree_conflict", { agent = worktree.agent, path = path }, function(conflict)
    ---@type rouse.Resolver
    local function send(result, callback)
      local selection =
        { what = "resolved", path = path, ours = conflict.ours, theirs = conflict.theirs, result = result }
      connection.call("apply_worktree", { agent = worktree.agent, selection = selection }, function(applied, problem)
        local has_moved_on = applied and #applied.conflicts > 0
        callback(
          applied,
          has_moved_on and ("not applied, because those lines of %s have changed again"):format(path) or problem
        )
      end)
    end
    local show = conflict.merged and open_diff or pick_whole
    show(worktree, path, conflict, send, function()
      M.resolve(worktree, vim.list_slice(paths, 2), on_resolved)
    end)
  end)
end

return M
