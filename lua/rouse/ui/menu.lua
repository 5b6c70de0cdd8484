--- Menus, in the user's own picker.
local M = {}

--- Like `vim.ui.select`, but `on_choice` is called however the menu ends. CTRL-C at Neovim's built-in menu raises an
--- error instead, which would leave the caller waiting for ever.
---@generic T
---@param items T[]
---@param options { prompt: string, kind?: string, format_item?: fun(item: T): string }
---@param on_choice fun(item?: T, index?: integer)
function M.select(items, options, on_choice)
  local is_answered = false
  local function answer(item, index)
    is_answered = true
    -- The built-in menu leaves its text on the screen, and a message below that would cause a hit-enter prompt.
    vim.cmd.redraw()
    on_choice(item, index)
  end
  vim.cmd.redraw()
  local ok, problem = pcall(vim.ui.select, items, options, answer)
  if not ok and not is_answered then
    answer()
  end
  if not ok and not tostring(problem):find("Keyboard interrupt") then
    error(problem, 0)
  end
end

return M
