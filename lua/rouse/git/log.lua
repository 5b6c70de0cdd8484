--- `:AgentGit log`: a list of commits that loads more as the user scrolls.
local attention = require("rouse.ui.attention")
local keys = require("rouse.ui.keys")
local notify = require("rouse.ui.notify")
local output = require("rouse.git.output")
local places = require("rouse.git.place")
local run = require("rouse.git.run")
local scratch = require("rouse.ui.scratch")
local split = require("rouse.ui.split")

local M = {}

local PAGE = 300

---@param commits { label: string }[]
---@return string[]
local function labels(commits)
  return vim.tbl_map(function(commit)
    return commit.label
  end, commits)
end

---@param place rouse.Place
---@param line string The arguments of `log`.
---@param modifiers rouse.Modifiers
function M.open(place, line, modifiers)
  local is_awaited = attention.mark()
  ---@param skip integer
  ---@param on_page fun(commits: { label: string }[])
  local function fetch(skip, on_page)
    places.request(place, { op = "log", line = line, file = place.file, skip = skip, count = PAGE }, on_page)
  end

  fetch(0, function(first)
    if #first == 0 then
      return notify.info("no commits match")
    end
    local buf = output.buffer("git log " .. line, place)
    scratch.set_lines(buf, 0, -1, labels(first))
    local win = split.open(buf, { side = "above", enter = is_awaited() }, modifiers)
    scratch.set_window_options(win, { wrap = false, cursorline = true, scrollbind = false, cursorbind = false })
    keys.bind(buf, { run.open_commit_binding(), output.close_binding() })
    vim.bo[buf].filetype = "rouse-git"

    local may_fetch = #first == PAGE
    vim.api.nvim_create_autocmd({ "CursorMoved", "WinScrolled" }, {
      buffer = buf,
      callback = function()
        local count, shown_in = vim.api.nvim_buf_line_count(buf), vim.fn.bufwinid(buf)
        if may_fetch and vim.fn.line("w$", shown_in) > count - PAGE / 3 then
          may_fetch = false
          fetch(count, function(page)
            if vim.api.nvim_buf_is_valid(buf) then
              scratch.set_lines(buf, -1, -1, labels(page))
              may_fetch = #page == PAGE
            end
          end)
        end
      end,
    })
  end)
end

return M
