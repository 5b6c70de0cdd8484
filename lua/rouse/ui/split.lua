--- Opening splits. A view says where it goes by default, and the user's command modifiers override that.
local M = {}

--- The part of a command's `smods` that places a window. See `:help nvim_parse_cmd()`.
---@class rouse.Modifiers
---@field tab? integer The tab page after which a new tab page opens, or -1 without `:tab`.
---@field vertical? boolean
---@field horizontal? boolean
---@field split? ""|"aboveleft"|"belowright"|"topleft"|"botright"

---@class rouse.Placement
---@field side "left"|"right"|"above"|"below"|"tab"
---@field win? integer The window to split. By default the split spans the whole tab page.
---@field width? integer Used if the split is vertical.
---@field height? integer Used if the split is horizontal.
---@field enter? boolean

--- Whether the modifiers ask for a new tab page.
---@param modifiers? rouse.Modifiers
---@return boolean
function M.wants_tab(modifiers)
  return (modifiers and modifiers.tab or -1) >= 0
end

--- Whether the modifiers ask for a split.
---@param modifiers? rouse.Modifiers
---@return boolean
function M.wants_split(modifiers)
  return modifiers ~= nil and (modifiers.vertical or modifiers.horizontal or (modifiers.split or "") ~= "")
end

---@param buf integer
---@param after integer The number of a tab page.
---@param enter? boolean
---@return integer win
local function open_tab(buf, after, enter)
  local origin = vim.api.nvim_get_current_win()
  -- `:tab sbuffer` would obey 'switchbuf', and might jump to an existing window.
  vim.cmd.split({ mods = { tab = after } })
  local win = vim.api.nvim_get_current_win()
  vim.api.nvim_win_set_buf(win, buf)
  if not enter then
    vim.api.nvim_set_current_win(origin)
  end
  return win
end

--- Lays the modifiers over a view's placement. Whatever the modifiers leave open stays as the view asked.
---@param placement rouse.Placement
---@param modifiers rouse.Modifiers
---@return vim.api.keyset.win_config
local function resolve(placement, modifiers)
  local side, win = placement.side, placement.win or -1
  local is_vertical = modifiers.vertical or (not modifiers.horizontal and (side == "left" or side == "right"))
  local is_first = side == "left" or side == "above"
  if (modifiers.split or "") ~= "" then
    is_first = modifiers.split == "topleft" or modifiers.split == "aboveleft"
    win = (modifiers.split == "topleft" or modifiers.split == "botright") and -1 or 0
  elseif side == "tab" then
    -- The view has no preferred side, so the user's options decide, as they do for `:split`.
    is_first, win = not vim.o[is_vertical and "splitright" or "splitbelow"], 0
  end
  -- A floating window cannot be split.
  if win == 0 and vim.api.nvim_win_get_config(0).relative ~= "" then
    win = -1
  end
  if is_vertical then
    return { split = is_first and "left" or "right", win = win, width = placement.width }
  end
  return { split = is_first and "above" or "below", win = win, height = placement.height }
end

--- Shows a buffer in a new split or tab page.
---@param buf integer
---@param placement rouse.Placement
---@param modifiers? rouse.Modifiers
---@return integer win
function M.open(buf, placement, modifiers)
  modifiers = modifiers or {}
  if M.wants_tab(modifiers) then
    return open_tab(buf, modifiers.tab, placement.enter)
  elseif placement.side == "tab" and not M.wants_split(modifiers) then
    return open_tab(buf, vim.fn.tabpagenr(), placement.enter)
  end
  return vim.api.nvim_open_win(buf, placement.enter or false, resolve(placement, modifiers))
end

return M
