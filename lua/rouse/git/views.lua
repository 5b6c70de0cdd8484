--- What all of git's buffers have in common, and the view that is behind each loaded one.
local places = require("rouse.git.place")
local scratch = require("rouse.ui.scratch")
local url = require("rouse.git.url")

local M = {}

--- What the cursor is on. As a place, it is what opening it shows.
---@class rouse.Subject: rouse.Place
---@field commit? string The commit for the keys that revert, check out, fix up or rebase.
---@field focus? rouse.Place The file and line to go to in a commit's patch.
---@field old? rouse.Place The version to compare with, on the header of a file's patch.
---@field blob? string The hash that a patch without a commit gives for the file.
---@field hunk? string[]

---@class rouse.GitView
---@field buf integer
---@field place rouse.Place
---@field subject? fun(): rouse.Subject?
---@field show? fun(data: any) Draws what a command has already read from the host.
---@field refresh? fun() Reads from the host again.
---@field is_live? boolean Refresh whenever the repository may have changed.
---@field follows_commands? boolean Refresh after each of the user's commands that may have made a commit.
---@field restore? fun() Fills the buffer after `:edit`. By default its lines are put back.
---@field hand_over? fun(): boolean? Hands the agent something else than the subject, and says whether it has.
---@field is_link? boolean The text is where a symbolic link points.
---@field unloaded_lines? string[]

---@type table<integer, rouse.GitView>
local views = {}
--- What commands have read for the buffers that they are about to load.
---@type table<integer, any>
local primed = {}

---@param buf? integer
---@return rouse.GitView?
function M.of(buf)
  buf = buf or vim.api.nvim_get_current_buf()
  -- `:bdelete` clears the variable, and `:edit` does not.
  return views[buf] and vim.api.nvim_buf_is_valid(buf) and vim.b[buf].rouse and views[buf] or nil
end

---@param view rouse.GitView
---@return boolean
function M.is_open(view)
  return M.of(view.buf) == view and vim.api.nvim_buf_is_loaded(view.buf)
end

---@return rouse.Subject
function M.subject()
  local view = M.of()
  return view and view.subject and view.subject() or { dir = (view and view.place or places.of()).dir }
end

--- The buffer of an address. Its view gets `data` as it loads, and need not ask the host.
---@param address rouse.Address
---@param data? any
---@return integer
function M.buffer(address, data)
  local buf = vim.fn.bufadd(url.format(address))
  local view = M.of(buf)
  if not (view and M.is_open(view)) then
    primed[buf] = data
    vim.schedule(function()
      primed[buf] = nil
    end)
  elseif data and view.show then
    view.show(data)
  end
  return buf
end

---@param buf integer
---@return any
function M.take_primed(buf)
  local data = primed[buf]
  primed[buf] = nil
  return data
end

--- The group of a view's autocommands. They would otherwise outlive `:bdelete`, and double with each load.
---@param buf integer
---@return string
function M.group(buf)
  return "rouse.git." .. buf
end

---@param view rouse.GitView
function M.register(view)
  local buf = view.buf
  views[buf], vim.b[buf].rouse = view, true
  vim.api.nvim_create_autocmd("BufUnload", {
    group = vim.api.nvim_create_augroup(M.group(buf), {}),
    buffer = buf,
    callback = function()
      view.unloaded_lines = vim.api.nvim_buf_get_lines(buf, 0, -1, false)
      vim.schedule(function()
        view.unloaded_lines = nil
        if views[buf] == view and not vim.api.nvim_buf_is_loaded(buf) then
          views[buf] = nil
          vim.api.nvim_del_augroup_by_name(M.group(buf))
        end
      end)
    end,
  })
end

--- Calls a function that fills a buffer. Neovim would take that for an edit, and push down the lines that the jump list
--- and the quickfix list have in the buffer.
---@param fill fun()
function M.keeping_marks(fill)
  vim._with({ lockmarks = true }, fill)
end

--- Replaces a view's lines from an index on.
---@param buf integer
---@param from integer
---@param lines string[]
function M.set_lines(buf, from, lines)
  M.keeping_marks(function()
    scratch.set_lines(buf, from, -1, lines)
  end)
end

--- Sets up the window of a list, which must not take part in a comparison that it was split from.
---@param options table<string, any>
function M.set_list_options(options)
  local unbound = { diff = false, scrollbind = false, cursorbind = false, foldenable = false }
  scratch.set_window_options(vim.api.nvim_get_current_win(), vim.tbl_extend("force", unbound, options))
end

---@param kind "is_live"|"follows_commands"
function M.refresh(kind)
  for _, view in pairs(views) do
    if view[kind] and M.is_open(view) then
      view.refresh()
    end
  end
end

return M
