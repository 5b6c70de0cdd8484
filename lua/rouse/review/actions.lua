--- The keys of a review. A file's own buffer has the keys only while the review shows that file.
local comments = require("rouse.review.comments")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local report = require("rouse.editor.buffers.report")
local text = require("rouse.editor.buffers.text")
local worktree = require("rouse.review.worktree")

local M = {}

--- Removes the review's keys from the file's own buffer.
---@type fun()?
local unbind_file

--- The file that a key acts on: the file under the cursor in the list, and otherwise the file that is shown.
---@param review rouse.Review
---@return rouse.Reviewed
local function target(review)
  return vim.api.nvim_get_current_win() == review.list and review.files[vim.fn.line(".")] or assert(review.file)
end

--- Copies the hunk under the cursor into `win` from the other side of the diff. Returns false if the cursor is not on
--- a hunk.
---@param win integer
---@return boolean
local function copy_hunk(win)
  local buf = vim.api.nvim_win_get_buf(win)
  local tick, modifiable = vim.b[buf].changedtick, vim.bo[buf].modifiable
  vim.bo[buf].modifiable = true
  pcall(vim.api.nvim_command, win == vim.api.nvim_get_current_win() and "normal! do" or "normal! dp")
  vim.bo[buf].modifiable = modifiable
  if vim.b[buf].changedtick == tick then
    notify.info("the cursor is not on a hunk; ]c goes to the next")
  end
  return vim.b[buf].changedtick ~= tick
end

---@param review rouse.Review
---@param refresh fun()
---@return rouse.Binding[]
local function bindings(review, refresh)
  --- In a worktree, keeping a change applies it to the project.
  ---@param base? string The old text with the kept hunks. Without it, the whole file is kept.
  local function keep_file(base)
    if review.worktree then
      worktree.take(review.worktree, target(review).path, base, refresh)
    else
      review:request("keep", { path = target(review).path, base = base }, refresh)
    end
  end
  local function revert_file()
    review:request("revert", { path = target(review).path }, refresh)
  end
  --- Whether the hunk keys act on a hunk. They act on the whole file in the list, and for a new, deleted or binary
  --- file.
  ---@return boolean
  local function has_hunks()
    local file = target(review)
    return vim.api.nvim_get_current_win() ~= review.list and file.status == "M" and file.is_text
  end
  local function keep()
    if not has_hunks() then
      keep_file()
    elseif copy_hunk(review.left) then
      keep_file(text.contents(vim.api.nvim_win_get_buf(review.left)))
    end
  end
  local function revert()
    local buf = vim.api.nvim_win_get_buf(review.right)
    if not has_hunks() then
      return revert_file()
    end
    local was_clean, before = not vim.bo[buf].modified, text.contents(buf)
    if not copy_hunk(review.right) then
      return
    end
    if was_clean then
      local ok, problem = pcall(report.write_noautocmd, buf)
      if not ok then
        notify.error("the hunk is reverted, but not saved: " .. tostring(problem):gsub("^.*E%d+: ", ""))
      end
    end
    report.now(buf)
    local change =
      { path = target(review).path, before = before, after = text.contents(buf), unsaved = vim.bo[buf].modified }
    review:request("reverted", change, refresh)
  end
  ---@param by integer
  local function step(by)
    review:show(review.files[((review:index(target(review).path) or 1) + by - 1) % #review.files + 1])
  end
  ---@param run fun(argument: any)
  ---@param argument any
  ---@return fun()
  local function with(run, argument)
    return function()
      run(argument)
    end
  end
  local function send()
    comments.send(review.agent, function()
      review:close()
    end)
  end
  local function toggle_scope()
    review.whole = not review.whole
    refresh()
  end
  local function bring_home()
    -- The listing is asked for afresh, because the agent may have finished since the last.
    review:call("review", {}, function(listing, problem)
      if listing and review:is_open() then
        worktree.offer(vim.tbl_extend("error", listing, { agent = review.agent }), with(review.close, review))
      elseif problem then
        notify.error(problem)
      end
    end)
  end
  local verb = review.worktree and "Apply" or "Keep"
  return {
    keys.action("review_keep_hunk", verb .. " this hunk", keep),
    keys.action("review_revert_hunk", "Revert this hunk", revert),
    keys.action("review_keep_file", verb .. " this file", with(keep_file, nil)),
    keys.action("review_revert_file", "Revert this file", revert_file),
    keys.action("review_comment", "Comment on this hunk", with(comments.add, review)),
    keys.action("review_send", "Send the comments to the agent", send),
    keys.action("review_next_file", "Next file", with(step, 1)),
    keys.action("review_prev_file", "Previous file", with(step, -1)),
    review.worktree and keys.action("review_bring_home", "Bring the work home, or delete it", bring_home)
      or keys.action("review_toggle_scope", "The whole conversation, or only the last message", toggle_scope),
    keys.action("review_close", "Close the review", with(review.close, review)),
  }
end

function M.unbind()
  if unbind_file then
    unbind_file()
    unbind_file = nil
  end
end

---@param review rouse.Review
---@param refresh fun()
function M.bind(review, refresh)
  M.unbind()
  local function open()
    review:show(target(review))
    vim.api.nvim_set_current_win(review.right)
  end
  local in_list = { keys.action("review_open", "Show this file", open) }
  keys.bind(vim.api.nvim_win_get_buf(review.list), vim.list_extend(in_list, bindings(review, refresh)))
  keys.bind(vim.api.nvim_win_get_buf(review.left), bindings(review, refresh))
  if vim.api.nvim_get_current_tabpage() == review.tab then
    unbind_file = keys.bind_temporarily(vim.api.nvim_win_get_buf(review.right), bindings(review, refresh))
  end
end

return M
