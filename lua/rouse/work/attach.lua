--- `:AgentAttach`: runs `rouse attach` in a terminal buffer, by default in a new tab page.
local format = require("rouse.ui.format")
local install = require("rouse.host.install")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local split = require("rouse.ui.split")
local store = require("rouse.host.store")

local M = {}

local EXIT_WAIT_MS = 1000
--- What `rouse attach` takes for expanding cut output, and for detaching.
local EXPAND, DETACH = "\15", "\28\28"

--- Opens the chat of an agent. The chat is in a higher layer.
---@alias rouse.ShowChat fun(agent: string, modifiers?: rouse.Modifiers, unsent?: string)

--- What `rouse attach` left in a file as it exited. The file is deleted.
---@param file string
---@return { agent: string, unsent: string }?
local function take_parting(file)
  local lines = vim.uv.fs_stat(file) and vim.fn.readfile(file)
  os.remove(file)
  return lines and vim.json.decode(lines[1])
end

--- `:wqall` refuses to exit while a terminal's job runs, though this one is only a view. If the exit is called off,
--- the view is gone, and its unsent text is in its history.
---@param buf integer
---@param job integer
---@param before_stopping fun()
local function give_way_to_exit(buf, job, before_stopping)
  local listener = vim.api.nvim_create_autocmd("ExitPre", {
    callback = function()
      before_stopping()
      vim.fn.jobstop(job)
      vim.fn.jobwait({ job }, EXIT_WAIT_MS)
    end,
  })
  vim.api.nvim_create_autocmd("BufWipeout", {
    buffer = buf,
    callback = function()
      vim.api.nvim_del_autocmd(listener)
    end,
  })
end

---@param row rouse.Row
---@param show_chat rouse.ShowChat
---@param modifiers? rouse.Modifiers
function M.open(row, show_chat, modifiers)
  if vim.fn.getcmdwintype() ~= "" then
    return notify.warn("close the command-line window first")
  end
  local origin = vim.api.nvim_get_current_win()
  local buf = vim.api.nvim_create_buf(true, false)
  local win = split.open(buf, { side = "tab", enter = true }, modifiers)
  vim.bo[buf].bufhidden = "wipe"
  vim.bo[buf].modeline = false
  vim.b[buf].rouse_agent = row.id

  local function detach()
    if vim.api.nvim_buf_is_valid(buf) then
      vim.api.nvim_buf_delete(buf, { force = true })
    end
  end
  vim.api.nvim_create_autocmd("BufWipeout", {
    buffer = buf,
    callback = function()
      local was_here = vim.api.nvim_get_current_buf() == buf or vim.fn.bufwinid(buf) == -1
      vim.schedule(function()
        if was_here and vim.api.nvim_win_is_valid(origin) then
          vim.api.nvim_set_current_win(origin)
        end
      end)
    end,
  })
  local is_exiting, has_exited, wants_chat = false, false, false
  local parting_file, parting = vim.fn.tempname(), { agent = row.id, unsent = "" }
  local function hand_over()
    detach()
    vim.cmd.stopinsert()
    -- Scheduled, so that it follows the return to the window that the user came from.
    vim.schedule_wrap(show_chat)(parting.agent, nil, parting.unsent)
  end
  local job = vim.fn.jobstart({ install.find(), "attach", "--parting-file", parting_file, row.id }, {
    term = true,
    on_exit = function(_, code)
      has_exited, parting = true, take_parting(parting_file) or parting
      -- Keep the buffer after an error or the end of the job, so that the user can read the last output.
      local job_ended = row.kind == "job" and (store.rows[row.id] or row).ended
      if is_exiting then
        -- Closing a window now would call the exit off.
        vim.api.nvim_create_autocmd("SafeState", { once = true, callback = vim.schedule_wrap(detach) })
      elseif wants_chat then
        hand_over()
      elseif code == 0 and not job_ended then
        detach()
      end
    end,
  })
  give_way_to_exit(buf, job, function()
    is_exiting = true
  end)
  vim.api.nvim_buf_set_name(buf, ("rouse://%d/attach %s"):format(buf, row.name))
  -- `rouse attach` has its own detach key, but Neovim intercepts CTRL-\ in a terminal, so detaching needs a mapping.
  local bindings = { keys.action("attach_detach", "Detach", detach, { "t", "n" }) }
  local hints = { { "attach_detach", "detaches" } }
  if row.kind == "agent" then
    local function open_as_chat()
      if has_exited then
        return hand_over()
      end
      -- The keys reach the program after all that was typed, so none of that is lost.
      wants_chat = true
      vim.api.nvim_chan_send(job, DETACH)
    end
    local function expand()
      vim.api.nvim_chan_send(job, EXPAND)
    end
    table.insert(bindings, keys.action("attach_chat", "Open as a chat", open_as_chat, { "t", "n" }))
    table.insert(bindings, keys.action("attach_expand", "Expand or cut output", expand, { "t" }))
    table.insert(hints, { "attach_chat", "opens it as a chat" })
  end
  keys.bind(buf, bindings)
  local name = row.kind == "agent" and " %{b:term_title}" or format.bar(" " .. row.name)
  vim.wo[win][0].winbar = name .. format.bar(" · " .. keys.hints(unpack(hints)), "RouseDim")
  vim.cmd.startinsert()
end

return M
