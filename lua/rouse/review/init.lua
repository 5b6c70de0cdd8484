--- `:AgentReview`, `:AgentUndo` and `:AgentRedo`.
local Review = require("rouse.review.view")
local actions = require("rouse.review.actions")
local chats = require("rouse.chat")
local comments = require("rouse.review.comments")
local connection = require("rouse.host.connection")
local disk = require("rouse.editor.buffers.disk")
local format = require("rouse.ui.format")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")
local refresh = require("rouse.ui.refresh")
local store = require("rouse.host.store")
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
  review:call("review", {}, function(listing, problem)
    local is_stale = done()
    if is_stale then
      return
    elseif problem then
      notify.warn(problem)
    elseif not listing then
      -- Somebody has removed the worktree.
      review:close()
    elseif review:is_open() and #listing.files > 0 then
      has_stepped = false
      review:set_listing(listing)
    elseif review:is_open() and vim.bo.filetype == "rouse-undo" then
      -- Closing the tab page now would close undo's popup unread.
      vim.api.nvim_create_autocmd("BufWipeout", { buffer = 0, callback = vim.schedule_wrap(refresh_visible) })
    elseif review:is_open() then
      review:close()
      if not has_stepped then
        local hint = review.worktree and ("; :AgentReview %s removes the worktree"):format(review.agent) or ""
        notify.info("nothing is left to review" .. hint .. (listing.note and ". " .. listing.note or ""))
      end
      comments.offer(review.agent)
    end
  end)
end)

---@param fields { agent: string, whole: boolean, worktree?: rouse.Worktree }
---@param listing rouse.Listing
local function show(fields, listing)
  if current then
    current:close()
  end
  has_stepped = false
  current = Review.new(vim.tbl_extend("error", fields, {
    on_show = function(review)
      actions.bind(review, refresh_visible)
    end,
  }))
  current:set_listing(listing)
  vim.bo[vim.api.nvim_win_get_buf(current.list)].filetype = "rouse-review"
end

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
    show({ agent = agent, whole = whole }, listing)
  end)
end

--- Once the worktree is gone, what was applied from it is reviewed in the project.
---@param row rouse.Row
---@param whole boolean
local function open_worktree(row, whole)
  connection.request("worktree_review", { agent = row.id }, function(listing)
    local found = listing and vim.tbl_extend("error", listing, { agent = row.id })
    if not found then
      open(row.owner or row.id, whole)
    elseif #found.files > 0 then
      show({ agent = row.id, whole = whole, worktree = found }, listing)
    elseif found.is_working then
      notify.info(found.name .. " has no change to review yet")
    else
      worktree.offer(found)
    end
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
---@param whole? boolean
function M.open(row, whole)
  if row.kind ~= "agent" then
    notify.error(row.name .. " is a job")
  elseif row.worktree then
    open_worktree(row, whole or false)
  elseif row.owner then
    M.open_agent(row.owner, whole)
  else
    open(row.id, whole or false)
  end
end

--- Reviews the work of an agent, from where that of a worktree is also brought home.
---@param target string An id or a name.
---@param whole? boolean
function M.open_agent(target, whole)
  connection.request("find", { target = target }, function(row)
    M.open(row, whole)
  end)
end

---@param arguments rouse.Arguments
function M.command(arguments)
  if arguments.args ~= "" then
    return M.open_agent(arguments.args, arguments.bang)
  end
  with_agent(function(agent)
    M.open_agent(agent, arguments.bang)
  end)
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
      menu.select({ verb, "Cancel" }, { prompt = prompt }, function(choice)
        if choice == verb then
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
-- A worktree's listing says whether the agent is at work.
store.observe(function(changes)
  local agent = current and current.worktree and current.agent
  for _, change in ipairs(agent and changes or {}) do
    if change.row.id == agent and change.row.state ~= (change.before or {}).state then
      refresh_visible()
    end
  end
end)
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
