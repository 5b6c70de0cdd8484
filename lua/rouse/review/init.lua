--- `:AgentReview`, `:AgentUndo` and `:AgentRedo`.
local Review = require("rouse.review.view")
local actions = require("rouse.review.actions")
local chats = require("rouse.chat")
local comments = require("rouse.review.comments")
local connection = require("rouse.host.connection")
local disk = require("rouse.editor.buffers.disk")
local format = require("rouse.ui.format")
local notify = require("rouse.ui.notify")
local refresh = require("rouse.ui.refresh")
local undo = require("rouse.review.undo")
local worktree = require("rouse.review.worktree")

local M = {}

--- Only one review is open at a time.
---@type rouse.Review?
local current
--- True from an undo or a redo until the review is next drawn, so that no message of the review's hides the report.
local has_stepped = false

---@return rouse.Review?
local function visible()
  return current and current:is_open() and current.tab == vim.api.nvim_get_current_tabpage() and current or nil
end

--- Lists the changes again if the review is in the current tab page. A hidden review refreshes on `TabEnter`.
---@type fun()
local refresh_visible
refresh_visible = refresh.coalesce(function(done)
  local review = visible()
  if not review then
    done()
    return
  end
  connection.call("review", { agent = review.agent, whole = review.whole }, function(listing, problem)
    local is_stale = done()
    if is_stale then
      return
    elseif problem then
      notify.warn(problem)
    elseif review:is_open() and #listing.files > 0 then
      has_stepped = false
      review:set_listing(listing)
    elseif review:is_open() and vim.bo.filetype == "rouse-undo" then
      -- Closing the tab page now would close undo's popup unread.
      vim.api.nvim_create_autocmd("BufWipeout", { buffer = 0, callback = vim.schedule_wrap(refresh_visible) })
    elseif review:is_open() then
      review:close()
      if not has_stepped then
        notify.info("nothing is left to review" .. (listing.note and ". " .. listing.note or ""))
      end
      comments.offer(review.agent)
    end
  end)
end)

---@param agent string
---@param whole boolean
local function open(agent, whole)
  connection.request("review", { agent = agent, whole = whole }, function(listing)
    if #listing.files == 0 then
      local nothing = whole and "nothing is left to review"
        or "no change since the last message; :AgentReview! shows all"
      notify.info(listing.note and "nothing to review. " .. listing.note or nothing)
      return comments.offer(agent)
    end
    if current then
      current:close()
    end
    has_stepped = false
    current = Review.new({
      agent = agent,
      whole = whole,
      on_show = function(review)
        actions.bind(review, refresh_visible)
      end,
    })
    current:set_listing(listing)
    vim.bo[vim.api.nvim_win_get_buf(current.list)].filetype = "rouse-review"
  end)
end

--- Calls back with the agent under review in the current tab page, or else with the agent of the tab page's chat.
---@param callback fun(agent: string)
local function with_agent(callback)
  local review = visible()
  if review then
    return callback(review.agent)
  end
  chats.with_agent(function(chat)
    callback(chat.agent)
  end)
end

--- Reviews an agent. A child's changes are reviewed with its parent's, unless the child has its own worktree.
---@param row rouse.Row
---@param whole boolean
function M.open(row, whole)
  if row.kind ~= "agent" then
    notify.error(row.name .. " is a job")
  elseif row.worktree then
    worktree.offer(row, function()
      open(row.owner, whole)
    end)
  else
    open(row.owner or row.id, whole)
  end
end

---@param arguments rouse.Arguments
function M.command(arguments)
  ---@param target string
  local function review(target)
    connection.request("find", { target = target }, function(row)
      M.open(row, arguments.bang)
    end)
  end
  if arguments.args ~= "" then
    review(arguments.args)
  else
    with_agent(review)
  end
end

M.restore = undo.undo

--- Asks for confirmation first if this tab page has not shown the conversation, because the user may mean another
--- conversation.
---@param verb "Undo"|"Redo"
---@param step fun(agent: string)
local function with_confirmed_agent(verb, step)
  has_stepped = true
  local chat = chats.existing()
  if visible() or (chat and chat.was_opened) then
    return with_agent(step)
  end
  with_agent(function(agent)
    connection.request("find", { target = agent }, function(row)
      local prompt = format.printable(("%s the last changes of “%s”?"):format(verb, format.fit(row.title, 50)))
      vim.ui.select({ verb, "Cancel" }, { prompt = prompt }, function(choice)
        if choice == verb then
          -- Clear the text of the built-in menu. A message below that text would cause a hit-enter prompt.
          vim.cmd.redraw()
          step(agent)
        end
      end)
    end)
  end)
end

function M.undo()
  with_confirmed_agent("Undo", undo.undo)
end

function M.redo()
  with_confirmed_agent("Redo", undo.redo)
end

disk.observe(refresh_visible)
local group = vim.api.nvim_create_augroup("rouse.review", {})
vim.api.nvim_create_autocmd("TabLeave", { group = group, callback = actions.unbind })
vim.api.nvim_create_autocmd({ "TabEnter", "BufWritePost" }, { group = group, callback = refresh_visible })
vim.api.nvim_create_autocmd("WinClosed", {
  group = group,
  callback = vim.schedule_wrap(function()
    if current and not current:is_open() then
      local review = current
      current = nil
      actions.unbind()
      review:close()
    end
  end),
})

return M
