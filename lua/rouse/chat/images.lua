--- Images for a message: those whose paths are pasted or dropped into the prompt, and the clipboard's.
local collected = require("rouse.chat.collected")
local draft = require("rouse.chat.draft")
local notify = require("rouse.ui.notify")

local M = {}

local EXTENSIONS = { "png", "jpg", "jpeg", "gif", "webp" }
local LONGEST_PASTE = 8192
local CLIPBOARD_TIMEOUT_MS = 5000

--- Shell lines that write the clipboard's image to the file `$1`.
local CLIPBOARD_READERS = {
  mac = [[osascript -e 'on run argv' -e 'set image to the clipboard as «class PNGf»' \
    -e 'write image to (open for access (POSIX file (item 1 of argv)) with write permission)' -e 'end run' "$1"]],
  wayland = [[wl-paste --type image/png >"$1"]],
  x11 = [[xclip -selection clipboard -target image/png -out >"$1"]],
}

--- Splits text as a shell would, because terminals quote or escape the paths of dropped files.
---@param text string
---@return string[]
local function shell_words(text)
  local words, word, quote, is_escaped = {}, "", nil, false
  for char in (text .. " "):gmatch(".") do
    if is_escaped then
      word, is_escaped = word .. char, false
    elseif char == quote then
      quote = nil
    elseif char == "\\" and quote ~= "'" then
      is_escaped = true
    elseif not quote and char:find("['\"]") then
      quote = char
    elseif not quote and char:find("%s") then
      words[#words + 1], word = word ~= "" and word or nil, ""
    else
      word = word .. char
    end
  end
  return words
end

---@param written string
---@return rouse.Collected?
local function image_at(written)
  local path = vim.startswith(written, "file://") and vim.uri_to_fname(written) or written
  if not (path:find("^~?/") and vim.list_contains(EXTENSIONS, path:lower():match("%.(%a+)$"))) then
    return nil
  end
  path = vim.fs.normalize(path, { expand_env = false })
  local stat = vim.uv.fs_stat(path)
  return stat and stat.type == "file" and { kind = "path", path = path } or nil
end

--- The images that the text names, if it holds nothing else. A pasted log attaches nothing.
---@param text string
---@return rouse.Collected[]
local function named_by(text)
  local whole = image_at(vim.trim(text))
  if whole then
    return { whole }
  end
  local words = shell_words(text)
  local images = vim.iter(words):map(image_at):totable()
  return #images == #words and images or {}
end

--- Calls back when the paths of images arrive in the buffer in one piece. This sees every way to paste, and
--- leaves `vim.paste` to the user.
---@param buf integer
---@param on_paste fun(images: rouse.Collected[])
function M.watch(buf, on_paste)
  local look = vim.schedule_wrap(function(row, column, end_row, end_column)
    -- The text may have gone by now.
    local ok, pasted = pcall(vim.api.nvim_buf_get_text, buf, row, column, end_row, end_column, {})
    local images = ok and named_by(table.concat(pasted, "\n")) or {}
    if #images > 0 then
      on_paste(images)
    end
  end)
  vim.api.nvim_buf_attach(buf, false, {
    on_bytes = function(_, _, _, row, column, _, _, _, _, rows, columns, bytes)
      if bytes > #"/.png" and bytes <= LONGEST_PASTE then
        look(row, column, row + rows, rows == 0 and column + columns or columns)
      end
    end,
  })
end

--- Calls back if the clipboard has an image.
---@param on_image fun(image?: rouse.Collected)
function M.from_clipboard(on_image)
  local platform = vim.fn.has("mac") == 1 and "mac" or vim.env.WAYLAND_DISPLAY and "wayland" or "x11"
  local path = vim.fn.tempname()
  vim.system(
    { "sh", "-c", CLIPBOARD_READERS[platform], "sh", path },
    { timeout = CLIPBOARD_TIMEOUT_MS },
    vim.schedule_wrap(function(result)
      local contents = draft.take_file(path) or ""
      -- Some owners of the clipboard give their text, whatever they are asked for.
      if result.code == 0 and vim.startswith(contents, "\137PNG") then
        on_image(collected.clipboard_image(contents))
      elseif result.code == 127 then
        notify.error("reading the clipboard's image needs " .. CLIPBOARD_READERS[platform]:match("%S+"))
      else
        notify.warn("the clipboard has no image")
      end
    end)
  )
end

return M
