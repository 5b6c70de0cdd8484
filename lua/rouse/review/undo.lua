--- Undo and redo as the user sees them: the list that comes first, the report, and the offer of what was left.
local connection = require("rouse.host.connection")
local float = require("rouse.ui.float")
local format = require("rouse.ui.format")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")

local M = {}

---@class rouse.Undone
---@field report string
---@field plan string[] What the undo would do to each file. If this is not empty, nothing has been done.
---@field unknown string[] The files that were left because nobody knows who changed them.

---@class rouse.Popup
---@field title string
---@field lines string[]
---@field on_accepted? fun() Makes the popup a question, which the `allow` key accepts.
---@field on_dismissed? fun() Called if the popup closes without that key.

---@param popup rouse.Popup
local function show(popup)
  local accept, is_accepted = popup.on_accepted, false
  local hints = accept and keys.hints({ "allow", "yes" }, { "float_close", "no" })
    or keys.hints({ "float_close", "close" })
  local buf = float.show(popup.title .. "  " .. hints, vim.tbl_map(format.printable, popup.lines))
  -- A line of the report can name more files than the window holds.
  vim.wo[0][0].linebreak, vim.wo[0][0].smoothscroll = true, true
  if accept then
    keys.bind(buf, {
      keys.action("allow", "Go ahead", function()
        is_accepted = true
        vim.api.nvim_buf_delete(buf, { force = true })
        accept()
      end),
    })
  end
  vim.api.nvim_create_autocmd("BufWipeout", {
    buffer = buf,
    callback = vim.schedule_wrap(function()
      if popup.on_dismissed and not is_accepted then
        popup.on_dismissed()
      end
    end),
  })
  vim.bo[buf].filetype = "rouse-undo"
end

--- Shows a report in full: as a message if it fits the command line, and otherwise in a popup.
---@param title string
---@param report string
---@param on_read? fun()
local function show_report(title, report, on_read)
  if not notify.fits(report) then
    return show({ title = title, lines = vim.split(report, "\n"), on_dismissed = on_read })
  end
  notify.info(report)
  if on_read then
    on_read()
  end
end

---@param params { agent: string, point?: integer, all?: boolean, asks?: boolean }
---@param on_restored? fun()
local function request(params, on_restored)
  ---@param all boolean
  ---@return fun()
  local function again(all)
    return function()
      request({ agent = params.agent, point = params.point, all = all }, on_restored)
    end
  end
  ---@param undone rouse.Undone
  connection.request("undo", params, function(undone)
    if #undone.plan > 0 then
      show({
        title = ("Undo %s?"):format(format.count(#undone.plan, "file")),
        lines = undone.plan,
        on_accepted = again(false),
      })
    elseif #undone.unknown > 0 and not params.all then
      show({
        title = ("Also undo %s of unknown cause?"):format(format.count(#undone.unknown, "change")),
        lines = vim.split(undone.report, "\n"),
        on_accepted = again(true),
        on_dismissed = on_restored,
      })
    else
      show_report("Undo", undone.report, on_restored)
    end
  end)
end

--- Restores the files to a point of the conversation. With no point, goes one step back.
---@param agent string
---@param point? integer
---@param on_restored? fun() Called once the user has read the report, unless the undo failed or was declined.
function M.undo(agent, point, on_restored)
  request({ agent = agent, point = point, asks = true }, on_restored)
end

---@param agent string
function M.redo(agent)
  connection.request("redo", { agent = agent }, function(undone)
    show_report("Redo", undone.report)
  end)
end

return M
