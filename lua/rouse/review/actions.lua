--- The keys of a review. A file's own buffer has them only while the review shows it.
local comments = require("rouse.review.comments")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local report = require("rouse.editor.buffers.report")
local text = require("rouse.editor.buffers.text")

local M = {}

--- Takes the lent keys out of a file's buffer, and gives back those that they hid.
---@type fun()?
local give_back

--- In the list, the file under the cursor.
---@param review rouse.Review
---@return rouse.Reviewed
local function target(review)
  return vim.api.nvim_get_current_win() == review.list and review.files[vim.fn.line(".")] or assert(review.file)
end

--- Copies the hunk under the cursor into one of the two windows, from the other. Says whether there was one.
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
  ---@param op "keep"|"revert"
  local function whole_file(op)
    review:request({ op = op, path = target(review).path }, refresh)
  end
  --- A new, deleted or binary file is one hunk, and so is a line of the list.
  ---@return boolean
  local function has_hunks()
    local file = target(review)
    return vim.api.nvim_get_current_win() ~= review.list and file.status == "M" and file.is_text
  end
  local function keep()
    if not has_hunks() then
      whole_file("keep")
    elseif copy_hunk(review.left) then
      local base = text.contents(vim.api.nvim_win_get_buf(review.left))
      review:request({ op = "keep", path = target(review).path, base = base }, refresh)
    end
  end
  local function revert()
    local buf = vim.api.nvim_win_get_buf(review.right)
    local was_clean = not vim.bo[buf].modified
    if not has_hunks() then
      whole_file("revert")
    elseif copy_hunk(review.right) then
      if was_clean then
        report.write_noautocmd(buf)
      end
      report.now(buf)
      review:request({ op = "reverted", path = target(review).path }, refresh)
    end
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
  return {
    { keys = { "dp" }, desc = "Keep this hunk", run = keep },
    { keys = { "do" }, desc = "Revert this hunk", run = revert },
    { keys = { "dP" }, desc = "Keep this file", run = with(whole_file, "keep") },
    { keys = { "dO" }, desc = "Revert this file", run = with(whole_file, "revert") },
    { keys = { "dc" }, desc = "Comment on this hunk", run = with(comments.add, review) },
    { keys = { "gs" }, desc = "Send the comments to the agent", run = send },
    { keys = { "]f" }, desc = "Next file", run = with(step, 1) },
    { keys = { "[f" }, desc = "Previous file", run = with(step, -1) },
    { keys = { "gw" }, desc = "The whole conversation, or only the last message", run = toggle_scope },
    { keys = { "gq" }, desc = "Close the review", run = with(review.close, review) },
  }
end

function M.unbind()
  if give_back then
    give_back()
    give_back = nil
  end
end

---@param buf integer
---@param lent rouse.Binding[]
local function lend(buf, lent)
  local own = vim.api.nvim_buf_get_keymap(buf, "n")
  keys.bind(buf, lent)
  give_back = function()
    if not vim.api.nvim_buf_is_valid(buf) then
      return
    end
    for _, binding in ipairs(lent) do
      for _, key in ipairs(binding.keys) do
        pcall(vim.keymap.del, "n", key, { buffer = buf })
      end
    end
    vim.api.nvim_buf_call(buf, function()
      vim.iter(own):each(vim.fn.mapset)
    end)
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
  local in_list = { { keys = { "<CR>" }, desc = "Show this file", run = open } }
  keys.bind(vim.api.nvim_win_get_buf(review.list), vim.list_extend(in_list, bindings(review, refresh)))
  keys.bind(vim.api.nvim_win_get_buf(review.left), bindings(review, refresh))
  if vim.api.nvim_get_current_tabpage() == review.tab then
    lend(vim.api.nvim_win_get_buf(review.right), bindings(review, refresh))
  end
end

return M
