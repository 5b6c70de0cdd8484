--- Formats numbers, times and text for display.
local config = require("rouse.config")

local M = {}

--- Replaces control characters with spaces. Vimscript functions would treat a string that contains NUL as a Blob.
---@param text string
---@return string
function M.printable(text)
  return (text:gsub("%c", " "))
end

--- Truncates text to one line of at most `width` cells.
---@param text string
---@param width integer
---@return string
function M.fit(text, width)
  text = M.printable(text)
  if vim.api.nvim_strwidth(text) <= width then
    return text
  end
  local length = math.max(width - 1, 0)
  while length > 0 and vim.api.nvim_strwidth(vim.fn.strcharpart(text, 0, length)) >= width do
    length = length - 1
  end
  return vim.fn.strcharpart(text, 0, length) .. "…"
end

--- Truncates or pads text to exactly `width` cells.
---@param text string
---@param width integer
---@return string
function M.pad(text, width)
  text = M.fit(text, width)
  return text .. (" "):rep(width - vim.api.nvim_strwidth(text))
end

--- Escapes text for a statusline or winbar, and optionally wraps the text in a highlight group.
---@param text string
---@param group? string
---@return string
function M.bar(text, group)
  text = M.printable(text):gsub("%%", "%%%%")
  return group and ("%%#%s#%s%%*"):format(group, text) or text
end

---@param n integer
---@param noun string
---@return string
function M.count(n, noun)
  return ("%d %s%s"):format(n, noun, n == 1 and "" or "s")
end

---@param seconds number
---@return string
function M.duration(seconds)
  seconds = math.max(math.floor(seconds), 0)
  if seconds < 60 then
    return ("%ds"):format(seconds)
  elseif seconds < 3600 then
    return ("%dm%02ds"):format(seconds / 60, seconds % 60)
  elseif seconds < 86400 then
    return ("%dh%02dm"):format(seconds / 3600, seconds % 3600 / 60)
  end
  return ("%dd"):format(seconds / 86400)
end

local TIMESTAMP = "%Y-%m-%dT%H:%M:%S"

--- Seconds on a clock with no daylight saving time. Only differences between results are meaningful, because
--- `os.time()` reads the UTC timestamp as local time.
---@param timestamp string
---@return integer
local function seconds_of(timestamp)
  local year, month, day, hour, min, sec = timestamp:match("(%d+)-(%d+)-(%d+)T(%d+):(%d+):(%d+)")
  return os.time({ year = year, month = month, day = day, hour = hour, min = min, sec = sec, isdst = false })
end

--- The seconds between two RFC 3339 timestamps in UTC.
---@param from string
---@param to? string The default is now.
---@return number
function M.elapsed(from, to)
  return seconds_of(to or tostring(os.date("!" .. TIMESTAMP))) - seconds_of(from)
end

--- Formats a Unix time as local time, with the weekday if the day is not today.
---@param at integer
---@return string
function M.clock(at)
  local time = os.date("*t", at)
  local day = os.date("%F", at) == os.date("%F") and "" or os.date("%a ", at)
  if config.get().clock == 24 then
    return ("%s%02d:%02d"):format(day, time.hour, time.min)
  end
  return ("%s%d:%02d %s"):format(day, (time.hour + 11) % 12 + 1, time.min, time.hour < 12 and "AM" or "PM")
end

---@param n number
---@return string
function M.tokens(n)
  if n < 1000 then
    return tostring(n)
  end
  local scaled, unit = n / 1e3, "k"
  if n >= 1e6 then
    scaled, unit = n / 1e6, "M"
  end
  return (scaled < 100 and "%.1f" or "%.0f"):format(scaled):gsub("%.0$", "") .. unit
end

---@param dollars number
---@return string
function M.cost(dollars)
  return (dollars > 0 and dollars < 0.1 and "$%.3f" or "$%.2f"):format(dollars)
end

---@param usage rouse.Usage
---@return integer
function M.total_tokens(usage)
  return usage.input + usage.output + usage.cache_read + usage.cache_write
end

--- One line with the duration, the number of tool calls, the tokens and the cost.
---@param seconds number
---@param tools integer
---@param usages rouse.Usage[]
---@return string
function M.totals(seconds, tools, usages)
  local tokens, cost = 0, 0
  for _, usage in ipairs(usages) do
    tokens = tokens + M.total_tokens(usage)
    cost = cost + usage.cost
  end
  return table.concat(
    { M.duration(seconds), M.count(tools, "tool"), M.tokens(tokens) .. " tokens", M.cost(cost) },
    " · "
  )
end

local GLYPHS = {
  queued = { "○", "RouseDim" },
  working = { "●", "RouseBusy" },
  running = { "●", "RouseBusy" },
  waiting = { "◐", "RouseBusy" },
  asking = { "?", "RouseQuestion" },
  paused = { "‖", "RouseQuestion" },
  done = { "✓", "RouseOk" },
}

--- The sign for a state, and its highlight group.
---@param state string
---@param code? integer A job's exit code.
---@return string, string
function M.glyph(state, code)
  local glyph = GLYPHS[state == "exited" and code == 0 and "done" or state] or { "✗", "RouseError" }
  return glyph[1], glyph[2]
end

return M
