--- A buffer and the file's other versions: `diffsplit`, `read` and `write`.
local keys = require("rouse.keys")
local notify = require("rouse.notify")
local output = require("rouse.git.output")
local places = require("rouse.git.place")
local scratch = require("rouse.scratch")

local M = {}

local BOM = "\239\187\191"

---@alias rouse.Version { revision: string, exists: boolean, contents: string }

--- The bytes that writing the buffer would give.
---@param buf integer
---@return string
function M.contents(buf)
  local options = vim.bo[buf]
  local ending = options.fileformat == "dos" and "\r\n" or "\n"
  local text = table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, false), ending)
  text = (options.bomb and BOM or "") .. text .. (options.endofline and text ~= "" and ending or "")
  return vim.iconv(text, "utf-8", options.fileencoding ~= "" and options.fileencoding or "utf-8") or text
end

--- Puts a version in a buffer, taking it to be in the encoding of the file's own.
---@param buf integer
---@param contents string
---@param encoding string
local function fill(buf, contents, encoding)
  local text = vim.iconv(contents, encoding ~= "" and encoding or "utf-8", "utf-8") or contents
  local is_dos = text:find("\r\n") ~= nil and not text:find("[^\r]\n")
  local options = vim.bo[buf]
  options.fileencoding, options.fileformat = encoding, is_dos and "dos" or "unix"
  options.bomb, options.endofline = vim.startswith(text, BOM), text == "" or vim.endswith(text, "\n")
  text = text:sub(options.bomb and #BOM + 1 or 1):gsub(is_dos and "\r\n$" or "\n$", "")
  vim.api.nvim_buf_set_lines(buf, 0, -1, false, vim.split(text, is_dos and "\r\n" or "\n", { plain = true }))
end

--- Writing the index's buffer stages it, as in Fugitive.
---@param place rouse.Place
---@param version rouse.Version
---@param source integer
---@return integer
local function version_buffer(place, version, source)
  local is_index = version.revision == ":0"
  local buf =
    output.buffer(("%s %s"):format(is_index and "index" or version.revision, vim.fs.basename(place.file)), place)
  vim.bo[buf].modifiable = true
  fill(buf, version.contents, vim.bo[source].fileencoding)
  vim.bo[buf].modifiable, vim.bo[buf].undolevels = is_index, vim.go.undolevels
  if is_index then
    vim.bo[buf].buftype, vim.bo[buf].modified = "acwrite", false
    vim.api.nvim_create_autocmd("BufWriteCmd", {
      buffer = buf,
      callback = function()
        vim.bo[buf].modified = false
        places.request(place, { op = "add", file = place.file, contents = M.contents(buf) }, places.changed)
      end,
    })
  end
  keys.bind(buf, { output.close })
  vim.bo[buf].filetype = vim.bo[source].filetype
  return buf
end

--- Compares the buffer with a revision, else with the index or both sides of a conflict.
--- Two revisions are compared with each other.
---@param place rouse.Place
---@param revisions string[]
---@param vertical boolean
function M.diffsplit(place, revisions, vertical)
  if not places.has_file(place) then
    return
  end
  local source, source_buf = vim.api.nvim_get_current_win(), vim.api.nvim_get_current_buf()
  places.request(place, { op = "versions", file = place.file, revisions = revisions }, function(versions)
    if not vim.api.nvim_win_is_valid(source) or vim.api.nvim_win_get_buf(source) ~= source_buf then
      return
    end
    local windows, sides = { source }, vertical and { "left", "right" } or { "above", "below" }
    for index, version in ipairs(versions) do
      local buf = version_buffer(place, version, source_buf)
      if index == 2 and #revisions == 2 then
        vim.api.nvim_win_set_buf(source, buf)
      else
        table.insert(windows, vim.api.nvim_open_win(buf, false, { split = sides[index], win = source }))
        scratch.dress(windows[#windows], { number = vim.wo[source].number })
      end
    end
    for _, win in ipairs(windows) do
      vim.api.nvim_win_call(win, vim.cmd.diffthis)
    end
  end)
end

--- Replaces the buffer's text with the index's or a revision's, as one change that can be undone.
---@param place rouse.Place
---@param revision? string
function M.read(place, revision)
  if not places.has_file(place) then
    return
  end
  local buf, tick = vim.api.nvim_get_current_buf(), vim.b.changedtick
  places.request(place, { op = "versions", file = place.file, revisions = { revision or ":0" } }, function(versions)
    if not versions[1].exists then
      notify.error(("this file is not in %s"):format(revision or "the index"))
    elseif not vim.api.nvim_buf_is_loaded(buf) or vim.b[buf].changedtick ~= tick then
      notify.warn("the buffer changed meanwhile, so it was left alone")
    else
      fill(buf, versions[1].contents, vim.bo[buf].fileencoding)
    end
  end)
end

--- Writes the buffer and stages the file.
---@param place rouse.Place
function M.write(place)
  if places.has_file(place) then
    vim.cmd("silent write")
    if vim.bo.buftype == "" then
      places.request(place, { op = "add", file = place.file }, places.changed)
    end
  end
end

return M
