--- The statusline text, and the parts of it that the chat's winbar also shows.
local checklist = require("rouse.work.checklist")
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local store = require("rouse.host.store")
local usage = require("rouse.work.usage")
local windows = require("rouse.ui.windows")
require("rouse.ui.highlights")
require("rouse.work.announce")

local M = {}

local NARROW = 60

--- The columns that a statusline keeps for the flags, the ruler and the gaps between them.
local RULER = 18

--- What is counted, in the order shown: its words, its sign in the shortest form, and its highlight.
local COUNTED = {
  { key = "jobs", noun = "job" },
  { key = "working", noun = "agent", word = "working", sign = "●" },
  { key = "queued", word = "queued", sign = "○" },
  { key = "asking", word = "asking", sign = "?", group = "RouseQuestion" },
  { key = "paused", word = "paused", sign = "‖" },
  { key = "unread", word = "unread", sign = "•", group = "RouseNotice" },
  { key = "idle", word = "idle" },
}

--- The text in each of its forms, longest first.
---@type { text: string, width: integer }[]?
local cached
--- Segments that the plugin itself sets, such as git's progress.
---@type table<string, string>
local plugin_segments = {}
local minute_timer = assert(vim.uv.new_timer())

--- The key in `COUNTED` under which a row counts, if any.
---@param row rouse.Row
---@return string?
local function counted_as(row)
  if row.kind == "job" then
    return row.owner and not row.ended and "jobs" or nil
  elseif row.questions[1] then
    return "asking"
  elseif row.ended then
    return row.standing == "unread" and "unread" or row.owner and row.loaded and "idle" or nil
  end
  return row.state == "waiting" and "working" or row.state
end

--- Escaped parts such as `2 jobs` and `1 agent working`, their signs, such as `●1`, and the signs of what needs the
--- user.
---@param rows table<any, rouse.Row>
---@return string[] parts, string[] signs, string[] pressing
function M.counts(rows)
  local counts, parts, signs, pressing = {}, {}, {}, {}
  for _, row in pairs(rows) do
    local key = counted_as(row) or ""
    counts[key] = (counts[key] or 0) + 1
  end
  for _, counted in ipairs(COUNTED) do
    local count = counts[counted.key]
    if count then
      local words = { counted.noun and format.count(count, counted.noun) or count, counted.word }
      table.insert(parts, format.bar(table.concat(words, " "), counted.group))
      signs[#signs + 1] = counted.sign and format.bar(counted.sign .. count, counted.group)
      pressing[#pressing + 1] = counted.group and signs[#signs]
    end
  end
  return parts, signs, pressing
end

--- The segments that extensions have set for the current project and for these agents, escaped. If several set the
--- same key, the newest agent wins.
---@param rows rouse.Row[]
---@return string[]
function M.segments(rows)
  local segments, parts = {}, {}
  for _, set in vim.spairs(store.segments) do
    segments = store.is_in_current_project(set) and vim.tbl_extend("force", segments, set.segments) or segments
  end
  for _, row in ipairs(rows) do
    segments = row.loaded and vim.tbl_extend("force", segments, row.segments or {}) or segments
  end
  for _, segment in vim.spairs(segments) do
    table.insert(parts, format.bar(segment.text, segment.highlight))
  end
  return parts
end

--- The progress of the current project's checklist, unless there are several, which could not be told apart.
---@return string?
local function sole_progress()
  local found
  for _, row in pairs(store.rows) do
    local progress = row.todo and not row.ended and store.is_in_current_project(row) and checklist.progress(row)
    if progress and found then
      return nil
    end
    found = progress or found
  end
  return found
end

---@return { text: string, width: integer }[]
local function compose()
  local parts, signs, pressing = M.counts(store.rows)
  local here = store.list(function(row)
    return row.segments and store.is_in_current_project(row)
  end)
  local others = { sole_progress() }
  for _, text in vim.spairs(plugin_segments) do
    table.insert(others, format.bar(text))
  end
  vim.list_extend(others, M.segments(here))

  local short, counts = { usage.segment("short") }, { signs[1] and table.concat(signs, " ") }
  local forms = {
    { { usage.segment("full") }, parts, others },
    { short, parts, others },
    { short, counts, others },
    { counts, others },
    { counts },
    { { table.concat(pressing, " ") } },
  }
  return vim.tbl_map(function(form)
    local text = vim.iter(form):flatten():join(" · ")
    local shown = text:gsub("%%%%", " "):gsub("%%#[^#]+#", ""):gsub("%%%*", "")
    return { text = text, width = vim.api.nvim_strwidth(shown) }
  end, forms)
end

--- The columns that the text may take in the statusline that Neovim is evaluating.
---@param width integer
---@return number
local function room_in(width)
  if vim.o.laststatus ~= 3 and vim.startswith(vim.bo.filetype, "rouse") then
    -- The text is in the files' windows, or else once in the chat.
    return vim.bo.filetype == "rouse-prompt" and not windows.file_windows()[1] and width - RULER or 0
  end
  local name = vim.api.nvim_strwidth(vim.fn.expand("%:~:."))
  return width - RULER - math.min(name, width / 2)
end

---@param options rouse.StatuslineOptions
---@return string
function M.render(options)
  if not cached then
    connection.connect_soon()
    cached = compose()
  end
  local width = vim.o.laststatus == 3 and vim.o.columns or vim.api.nvim_win_get_width(0)
  -- Neovim sets this variable only while it evaluates an item of a statusline.
  local room = vim.g.actual_curwin and room_in(width) or width
  local form = vim.iter(cached):skip(width < (options.narrow or NARROW) and 1 or 0):find(function(each)
    return each.width <= room
  end)
  local text = form and form.text or ""
  -- Match each `%` together with the next character, so that an escaped `%%*` is not replaced.
  return options.reset and (text:gsub("%%.", { ["%*"] = options.reset })) or text
end

local function invalidate()
  local shown = cached
  cached = shown and compose()
  if not vim.deep_equal(cached, shown) then
    vim.cmd.redrawstatus({ bang = true })
  end
  -- Recompute every minute, because usage figures become stale and the date changes without any event.
  if next(store.limits) and not minute_timer:is_active() then
    minute_timer:start(60000, 0, vim.schedule_wrap(invalidate))
  end
end

--- Sets a segment, or removes the segment if `text` is nil.
---@param key string
---@param text? string
function M.set(key, text)
  plugin_segments[key] = text
  invalidate()
end

--- Whether the user's statusline includes rouse's text.
---@return boolean
function M.is_used()
  return cached ~= nil
end

store.observe(invalidate)
vim.api.nvim_create_autocmd(
  "DirChanged",
  { group = vim.api.nvim_create_augroup("rouse.statusline", {}), callback = invalidate }
)

return M
