--- `:AgentGit blame`: a label for each line of a file, which follows the file's edits.
local annotations = require("rouse.git.annotations")
local attention = require("rouse.ui.attention")
local format = require("rouse.ui.format")
local git_keys = require("rouse.git.keys")
local handover = require("rouse.git.keys.handover")
local objects = require("rouse.git.objects")
local open = require("rouse.git.open")
local places = require("rouse.git.place")
local refresh = require("rouse.ui.refresh")
local scratch = require("rouse.ui.scratch")
local sidebar = require("rouse.git.buffers.sidebar")
local task = require("rouse.git.task")
local text = require("rouse.editor.buffers.text")
local url = require("rouse.git.url")
local views = require("rouse.git.views")

local M = {}

local HASH_WIDTH, WIDEST_AUTHOR, DATE_WIDTH = 8, 18, 10
local UNCOMMITTED = "Not committed"
--- Git is asked again once the user has stopped editing for this long.
local EDIT_PAUSE_MS = 400
--- The options that change where lines are found to come from, but not what is printed.
local SEARCH_OPTIONS =
  { "^%-w$", "^%-[MC]+%d*$", "^%-%-first%-parent$", "^%-%-ignore%-revs?[-%a]*=", "^%-%-since=", "^%-%-root$" }

---@class rouse.Blame: rouse.Annotations
---@field labels string[]
---@field author_width integer

---@class rouse.BlameView: rouse.GitView
---@field address rouse.Address
---@field blame rouse.Blame
---@field source? integer The buffer that is blamed, if it is loaded.

---@param word string
---@return boolean
function M.is_search_option(word)
  return vim.iter(SEARCH_OPTIONS):any(function(pattern)
    return word:find(pattern) ~= nil
  end)
end

---@param origin? rouse.Origin
---@param width integer
---@return string
local function label(origin, width)
  if not (origin and origin.hash) then
    return ("0"):rep(HASH_WIDTH) .. " " .. UNCOMMITTED
  end
  return ("%s %s %s"):format(origin.hash:sub(1, HASH_WIDTH), format.pad(origin.author, width), origin.date)
end

---@param address rouse.Address
---@return integer?
local function source_of(address)
  if not address.revision then
    return places.loaded(address)
  end
  local name = url.format({ dir = address.dir, revision = address.revision, path = address.path })
  return vim.fn.bufloaded(name) == 1 and vim.fn.bufadd(name) or nil
end

---@param address rouse.Address
---@return rouse.Blame
local function read(address)
  local words, source = vim.tbl_filter(M.is_search_option, address.words), source_of(address)
  local commit = places.commit(address)
  task.need(not (commit and commit:find("%X")), "this is not the name of a git buffer")
  table.insert(words, commit)
  local contents = not commit and source and text.contents(source) or nil
  local blame = annotations.read(address, words, contents) --[[@as rouse.Blame]]
  local width, labels, pace = #UNCOMMITTED - DATE_WIDTH, {}, task.pace()
  for _, origin in ipairs(blame.commits) do
    width = math.max(width, origin.hash and math.min(vim.api.nvim_strwidth(origin.author), WIDEST_AUTHOR) or 0)
  end
  for _, origin in ipairs(blame.commits) do
    labels[origin] = label(origin, width)
    pace()
  end
  blame.author_width, blame.labels = width, {}
  for number, origin in ipairs(blame.origins) do
    blame.labels[number] = labels[origin]
  end
  return blame
end

--- Keeps the labels level with the source's lines at once, and asks git again when the user pauses.
---@param view rouse.BlameView
local function follow_edits(view)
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
    scratch.set_lines(view.buf, first, last, vim.fn["repeat"]({ label(nil, 0) }, new_last - first))
  end
  vim.api.nvim_buf_attach(view.source, false, {
    on_lines = function(_, _, _, first, last, new_last)
      edits = edits + 1
      local edit = edits
      vim.schedule(function()
        return views.is_open(view) and splice(first, last, new_last)
      end)
      vim.defer_fn(function()
        return edit == edits and views.is_open(view) and view.refresh()
      end, EDIT_PAUSE_MS)
      return not views.is_open(view)
    end,
    on_reload = vim.schedule_wrap(view.refresh),
  })
end

--- Shows the file as it was in the cursor's commit, or before that, and blames it there.
---@param operator? "~"|"^"
---@return fun(view: rouse.BlameView)
local function blaming_again(operator)
  return function(view)
    local number, count, is_awaited = vim.fn.line("."), vim.v.count1, attention.mark()
    local origin = view.blame.origins[number]
    task.need(origin and origin.hash, "no commit has this line yet")
    local place = { dir = view.place.dir, revision = origin.hash, path = origin.path }
    local line, win = view.blame.original_lines[number], sidebar.source_window(view.buf)
    task.spawn(function()
      local object = objects.read(place)
      if operator then
        local earlier = objects.in_revision(place, origin.hash .. operator .. count)
        object, line = earlier, objects.follow(objects.lines(object.contents), objects.lines(earlier.contents), line)
      end
      local address = vim.tbl_extend("force", view.address, { revision = object.revision, path = object.path })
      local blame = read(address)
      if is_awaited() then
        local screen_line = vim.fn.winline()
        sidebar.close(view.buf, win)
        open.go_to(open.buffer(objects.buffer(object), "edit"), line)
        vim.fn.winrestview({ topline = math.max(line - screen_line + 1, 1) })
        M.show(address, blame, vim.api.nvim_get_current_win(), true)
      end
    end)
  end
end

---@param how rouse.Opening
---@param view rouse.BlameView
local function open_patch(how, view)
  local subject = views.subject()
  task.need(subject.revision, "no commit has this line yet")
  local buf = open.buffer_of(subject)
  if how == "edit" then
    sidebar.close(view.buf, sidebar.source_window(view.buf))
  elseif how ~= "tab" and how ~= "preview" then
    -- A split of the file's window alone would put its lines out of level with their labels.
    return open.show(buf, subject, how, { split = "botright" })
  end
  open.show(buf, subject, how)
end

--- Closes the labels, and goes back from an older version to the file in the worktree.
---@param view rouse.BlameView
local function close(view)
  sidebar.close(view.buf, sidebar.source_window(view.buf))
  if vim.w.rouse_git_left and places.commit(view.place) then
    open.close()
  end
end

---@param columns fun(author_width: integer): integer
---@return fun(view: rouse.BlameView)
local function resizing(columns)
  return function(view)
    vim.api.nvim_win_set_width(0, columns(view.blame.author_width) + 1)
  end
end

---@param author_width integer
---@return integer
local function full_width(author_width)
  return HASH_WIDTH + author_width + DATE_WIDTH + 2
end

---@type rouse.GitAction[]
local ACTIONS = {
  { "git_up", "Blame again at this commit", blaming_again() },
  { "git_ancestor", "Blame again at an ancestor of this commit", blaming_again("~") },
  { "git_parent", "Blame again at a parent of this commit", blaming_again("^") },
  {
    "git_owner",
    "Narrow to the commits",
    resizing(function()
      return HASH_WIDTH
    end),
  },
  {
    "git_blame_authors",
    "Narrow to the authors",
    resizing(function(width)
      return HASH_WIDTH + 1 + width
    end),
  },
  { "git_blame_dates", "Widen to the dates", resizing(full_width) },
  { "git_close", "Close", close },
}

---@param view rouse.BlameView
---@param address rouse.Address
---@param blame? rouse.Blame
---@return string filetype
function M.load(view, address, blame)
  view.address, view.source, view.follows_commands = address, source_of(address), not places.commit(address)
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
      local ok, fresh = pcall(read, address)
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
  if not blame then
    vim.schedule(view.refresh)
  end
  if view.source then
    follow_edits(view)
  end
  views.set_list_options({ wrap = false })
  git_keys.bind(view, git_keys.openers("git_open_commit", open_patch), ACTIONS, git_keys.SHARED)
  return "rouse-git"
end

---@param address rouse.Address
---@param blame rouse.Blame
---@param source integer The file's window.
---@param focus boolean
function M.show(address, blame, source, focus)
  sidebar.close(vim.w[source].rouse_blame)
  local win = sidebar.open(views.buffer(address, blame), source, full_width(blame.author_width) + 1)
  if focus then
    vim.api.nvim_set_current_win(win)
  end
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
    local blame = read(address)
    if vim.api.nvim_win_is_valid(source) and vim.api.nvim_win_get_buf(source) == buf then
      local focus = is_awaited()
      M.show(address, blame, source, focus)
      if vim.b[buf].changedtick ~= tick then
        views.of(vim.w[source].rouse_blame).refresh()
      end
      call.proceed(focus)
    end
  end)
end

return M
