--- The keys of the chat's two buffers.
local actions = require("rouse.transcript.actions")
local config = require("rouse.config")
local history = require("rouse.chat.history")
local images = require("rouse.chat.images")
local interrupt = require("rouse.ui.interrupt")
local keys = require("rouse.ui.keys")
local layout = require("rouse.chat.layout")
local notify = require("rouse.ui.notify")
local panel = require("rouse.work.panel")
local questions = require("rouse.work.questions")
local store = require("rouse.host.store")
local windows = require("rouse.ui.windows")

local M = {}

--- Opens the line of a diff, or the `path` or `path:line`, under the cursor in a file window.
---@param chat rouse.Chat
local function open_path(chat)
  local place = actions.place_at_cursor(chat.transcript)
  if place then
    return actions.open(place)
  end
  local written = vim.fn.expand("<cfile>"):gsub("%.+$", "")
  local row = chat.agent and store.rows[chat.agent]
  local path = vim.fs.normalize(written, { expand_env = false })
  if not vim.startswith(path, "/") then
    path = vim.fs.joinpath(row and row.cwd or vim.fn.getcwd(), path)
  end
  if written == "" or not vim.uv.fs_stat(path) then
    return notify.warn(("there is no file `%s`"):format(written))
  end
  local from = math.max(vim.fn.col(".") - #written, 1)
  local line = tonumber(vim.api.nvim_get_current_line():match(vim.pesc(written) .. ":(%d+)", from))
  windows.open_file(path, line and math.floor(line))
end

---@param chat rouse.Chat
---@return rouse.Binding[]
local function shared(chat)
  return {
    keys.action("stop", "Stop the turn", function()
      chat:stop(false)
    end),
    keys.action("carry_out", "Carry out the plan", function()
      chat:carry_out_plan()
    end),
    keys.action("panel", "Toggle the panel of children", function()
      panel.toggle(chat.transcript, function(agent)
        chat:switch(agent)
      end)
    end),
    keys.action("parent", "Go back to the parent's chat", function()
      local parent = (store.rows[chat.agent] or {}).owner
      if parent then
        chat:switch(parent)
      else
        notify.info("this is not a child's chat")
      end
    end),
    keys.action("open_path", "Open the file under the cursor", function()
      open_path(chat)
    end),
    actions.yank(function()
      return chat.transcript
    end),
    keys.action("review", "Review the last turn's changes", function()
      vim.cmd.AgentReview()
    end),
    keys.action("paste_image", "Attach the clipboard's image", function()
      images.from_clipboard(function(image)
        chat:collect({ image })
      end)
    end),
    keys.action("remove_attachment", "Remove an attachment", function()
      chat:remove_collected()
    end),
    keys.action("close", "Hide the chat", function()
      layout.close(chat)
    end),
    unpack(questions.bindings(chat)),
  }
end

--- A binding that recalls a message, and otherwise lets its key do what the key usually does.
---@param action string
---@param desc string
---@param step -1|1
---@return rouse.Binding
local function recalling(action, desc, step)
  local bound = config.keys(action)
  return keys.action(action, desc, function(index)
    local count = vim.fn.mode() == "n" and vim.v.count > 0 and tostring(vim.v.count) or ""
    if count ~= "" or not history.recall(step) then
      vim.api.nvim_feedkeys(count .. vim.keycode(bound[index]), "in", false)
    end
  end, { "n", "i" })
end

---@param chat rouse.Chat
function M.prompt(chat)
  keys.bind(
    chat.prompt,
    vim.list_extend({
      keys.action("send", "Send, or steer the turn", function()
        chat:submit("steer")
      end),
      keys.action("follow_up", "Send when the turn ends", function()
        chat:submit("follow_up")
      end),
      recalling("history_prev", "Recall an earlier message", -1),
      recalling("history_next", "Recall a later message", 1),
    }, shared(chat)),
    { insert_chords = true }
  )
  interrupt.watch(chat.prompt)
end

---@param chat rouse.Chat
function M.transcript(chat)
  local function write()
    chat:open()
    chat:focus()
    vim.cmd.startinsert({ bang = true })
  end
  keys.bind(
    chat.transcript.document.buf,
    vim.list_extend({
      keys.action("toggle_fold", "Open or close a fold", function()
        vim.cmd("silent! normal! za")
      end),
      keys.action("write", "Write a message", write),
      unpack(actions.motions(chat.transcript)),
    }, shared(chat))
  )
  interrupt.watch(chat.transcript.document.buf)
end

return M
