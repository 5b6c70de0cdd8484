--- The keys of the board.
local actions = require("rouse.work.actions")
local attach = require("rouse.work.attach")
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")
local questions = require("rouse.work.questions")
local store = require("rouse.host.store")

local M = {}

---@param row rouse.Row
---@param views rouse.Views
local function answer(row, views)
  local waiting = questions.waiting(row.id)[1]
  if waiting then
    questions.choose(waiting, views.show_chat)
  else
    notify.info(row.name .. " has no question")
  end
end

--- Asks first, because rows move, and a kill cannot be taken back.
---@param row rouse.Row
local function kill(row)
  local prompt = ("Kill %s%s?"):format(format.printable(row.name), row.kind == "agent" and " and all its work" or "")
  menu.select({ "Kill", "Cancel" }, { prompt = prompt, kind = "rouse.kill" }, function(choice)
    if choice == "Kill" then
      actions.kill(row)
    end
  end)
end

---@param row rouse.Row
---@param views rouse.Views
local function stop(row, views)
  connection.request("stop", { agent = row.id, work = false }, function(undelivered)
    if undelivered[1] then
      views.give_back(row.id, undelivered)
    end
  end)
end

---@param row rouse.Row
local function dismiss(row)
  if row.owner and store.rows[row.owner] then
    notify.info(("%s goes with %s"):format(row.name, store.rows[row.owner].name))
  elseif not row.ended then
    notify.info(("%s has not ended; %s kills it"):format(row.name, keys.name("board_kill")))
  else
    connection.call("dismiss", { agent = row.id })
  end
end

---@param dir string
---@param views rouse.Views
---@param checkout? "worktree"
local function start(dir, views, checkout)
  local place = (checkout and "a worktree of " or "") .. format.printable(vim.fs.basename(dir))
  vim.ui.input({ prompt = ("New agent in %s: "):format(place) }, function(task)
    if task and vim.trim(task) ~= "" then
      views.start(task, dir, checkout)
    end
  end)
end

---@param buf integer
---@param views rouse.Views
---@param line_at_cursor fun(): rouse.BoardLine
function M.bind(buf, views, line_at_cursor)
  ---@param for_agent fun(row: rouse.Row, views: rouse.Views)
  ---@param for_job? fun(row: rouse.Row, views: rouse.Views)
  local function on_row(for_agent, for_job)
    return function()
      local row = store.rows[line_at_cursor().id]
      local act = row and (row.kind == "agent" and for_agent or for_job)
      if act then
        act(row, views)
      else
        notify.info("the cursor is not on an agent")
      end
    end
  end
  ---@param row rouse.Row
  local function attach_to(row)
    attach.open(row, views.show_chat)
  end
  ---@param modifiers? rouse.Modifiers
  local function opening(modifiers)
    return on_row(function(row)
      views.show_chat(row.id, modifiers)
    end, attach_to)
  end
  keys.bind(buf, {
    keys.action("board_open", "Open as a chat", opening()),
    keys.action("board_beside", "Open beside the present chat", opening({ vertical = true })),
    keys.action("board_attach", "Attach", on_row(attach_to, attach_to)),
    keys.action("board_peek", "Show its progress or answer", on_row(actions.snapshot, actions.snapshot)),
    keys.action("board_answer", "Answer its question", on_row(answer)),
    keys.action("board_message", "Send a message", on_row(actions.steer, actions.steer)),
    keys.action(
      "board_review",
      "Review its changes",
      on_row(function(row)
        views.review(row, true)
      end)
    ),
    keys.action("board_stop", "Stop the turn", on_row(stop, kill)),
    keys.action("board_kill", "Kill it and all its work", on_row(kill, kill)),
    keys.action("board_dismiss", "Take it off the board", on_row(dismiss)),
    keys.action("board_new", "Start an agent in this project", function()
      start(line_at_cursor().project or vim.fn.getcwd(), views)
    end),
    keys.action("board_new_worktree", "Start one in a worktree of its own", function()
      start(line_at_cursor().project or vim.fn.getcwd(), views, "worktree")
    end),
    keys.action("board_close", "Close", function()
      vim.api.nvim_buf_delete(buf, { force = true })
    end),
  })
end

return M
