--- `:AgentGit blame`: a label for each line of a file, which follows the file's edits.
local actions = require("rouse.git.blame.actions")
local annotations = require("rouse.git.blame.annotations")
local attention = require("rouse.ui.attention")
local git_keys = require("rouse.git.keys")
local handover = require("rouse.git.keys.handover")
local labels = require("rouse.git.blame.labels")
local places = require("rouse.git.place")
local refresh = require("rouse.ui.refresh")
local scratch = require("rouse.ui.scratch")
local sidebar = require("rouse.git.blame.sidebar")
local task = require("rouse.git.task")
local views = require("rouse.git.views")

local M = {}

--- Git is asked again once the user has stopped editing for this long.
local EDIT_PAUSE_MS = 400

---@class rouse.BlameView: rouse.GitView
---@field address rouse.Address
---@field blame rouse.Blame
---@field source? integer The buffer that is blamed, if it is loaded.

--- Keeps the labels level with the source's lines at once, and asks git again when the user pauses.
---@param view rouse.BlameView
local function follow_edits(view)
  view.source = labels.source_of(view.address)
  if not view.source then
    return
  end
  local edits = 0
  local function splice(first, last, new_last)
    for _, name in ipairs({ "origins", "original_lines" }) do
      local old = view.blame[name]
      local new = vim.list_slice(old, 1, first)
      for number = first + 1, new_last do
        new[number] = false
      end
      view.blame[name] = vim.list_extend(new, old, last + 1)
    end
    scratch.set_lines(view.buf, first, last, vim.fn["repeat"]({ labels.text(nil, 0) }, new_last - first))
  end
  vim.api.nvim_buf_attach(view.source, false, {
    on_lines = function(_, _, _, first, last, new_last)
      edits = edits + 1
      local edit = edits
      vim.schedule(function()
        if views.is_open(view) then
          splice(first, last, new_last)
        end
      end)
      vim.defer_fn(function()
        if edit == edits and views.is_open(view) then
          view.refresh()
        end
      end, EDIT_PAUSE_MS)
      return not views.is_open(view)
    end,
    on_reload = vim.schedule_wrap(view.refresh),
  })
end

---@param view rouse.BlameView
---@param address rouse.Address
---@param blame? rouse.Blame
---@return string filetype
function M.load(view, address, blame)
  view.address, view.follows_commands = address, not places.commit(address)
  function view.show(shown)
    view.blame = shown
    views.set_lines(view.buf, 0, shown.labels)
    sidebar.level(view.buf)
  end
  view.refresh = refresh.coalesce(function(done)
    local function tick()
      return view.source and vim.api.nvim_buf_is_loaded(view.source) and vim.b[view.source].changedtick
    end
    task.spawn(function()
      local before = tick()
      local ok, fresh = pcall(labels.read, address)
      done()
      if not ok then
        error(fresh, 0)
      elseif views.is_open(view) and tick() == before then
        view.show(fresh)
      end
    end)
  end)
  function view.subject()
    local number = vim.fn.line(".")
    local origin = view.blame.origins[number]
    return origin and annotations.subject(address.dir, origin, view.blame.original_lines[number]) or nil
  end
  function view.hand_over()
    local number = vim.fn.line(".")
    local line = view.source and vim.api.nvim_buf_get_lines(view.source, number - 1, number, false)[1]
    local selection = { kind = "selection", path = places.file(address), first = number, last = number, text = line }
    handover.attach(views.subject(), line and selection or nil)
    return true
  end
  view.show(blame or { commits = {}, origins = {}, original_lines = {}, labels = {}, author_width = 0 })
  if blame then
    follow_edits(view)
  else
    -- A session may load the file only after its blame.
    vim.schedule(function()
      follow_edits(view)
      view.refresh()
    end)
  end
  views.set_list_options({ wrap = false })
  git_keys.bind(view, actions.ACTIONS, git_keys.SHARED)
  return "rouse-git"
end

--- Blames the current window's file.
---@param words string[] Options for the search.
---@param call rouse.GitCall
function M.open(words, call)
  local place, source, buf = places.of(), vim.api.nvim_get_current_win(), vim.api.nvim_get_current_buf()
  task.need(place.path, "this buffer is not a file")
  local address = vim.tbl_extend("error", place, { view = "blame", words = words })
  local is_awaited, tick = attention.mark(), vim.b.changedtick
  task.spawn(function()
    local blame = labels.read(address)
    if vim.api.nvim_win_is_valid(source) and vim.api.nvim_win_get_buf(source) == buf then
      local focus = is_awaited()
      local win = sidebar.open(address, blame, source)
      if focus then
        vim.api.nvim_set_current_win(win)
      end
      if vim.b[buf].changedtick ~= tick then
        views.of(vim.w[source].rouse_blame).refresh()
      end
      call.proceed(focus)
    end
  end)
end

return M
