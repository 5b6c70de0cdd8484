--- Moving about in commits and patches.
local M = {}

local COMMIT, FILE, HUNK = [[^\%(commit \)\=\x\{7,}\>]], "^diff --", "^@@"
local ITEM = table.concat({ COMMIT, FILE, HUNK }, [[\|]])
local FILE_END = [[^.*\%(\ndiff --\|\%$\)]]

---@param pattern string
---@param flags string
---@return fun()
local function searching(pattern, flags)
  return function()
    for _ = 1, vim.v.count1 do
      vim.fn.search(pattern, flags .. "W")
    end
  end
end

--- In the first column of an added or removed line, searches for the same text with the other sign.
---@param key "*"|"#"
---@return fun()
local function searching_twin(key)
  return function()
    local text = vim.fn.col(".") == 1 and vim.api.nvim_get_current_line():match("^[-+](.*)")
    if text then
      vim.fn.setreg("/", [[\C\V\^\[-+]\s\*]] .. vim.fn.escape(vim.trim(text), "\\") .. [[\s\*\$]])
    end
    -- The search is typed, so that `n` and the highlighting go on from it.
    local search = (key == "*" and "/" or "?") .. "\r"
    vim.api.nvim_feedkeys(vim.v.count1 .. (text and search or key), "ni", false)
  end
end

---@type rouse.GitAction[]
M.TWINS = {
  { "git_next_twin", "Find this line with the other sign", searching_twin("*") },
  { "git_prev_twin", "Find this line with the other sign, backwards", searching_twin("#") },
}

---@type rouse.GitAction[]
M.ITEMS = {
  { "git_next_item", "Next commit, file or hunk", searching(ITEM, "") },
  { "git_prev_item", "Previous commit, file or hunk", searching(ITEM, "b") },
}

---@type rouse.GitAction[]
M.ACTIONS = vim.list_extend({
  M.ITEMS[1],
  M.ITEMS[2],
  { "git_step", "Next file or hunk", searching(FILE .. [[\|]] .. HUNK, "") },
  { "git_next_hunk", "Next hunk", searching(HUNK, "") },
  { "git_prev_hunk", "Previous hunk", searching(HUNK, "b") },
  { "git_next_file", "Next file", searching(FILE, "") },
  { "git_prev_file", "Previous file", searching(FILE, "b") },
  { "git_next_section", "Next file", searching(FILE, "") },
  { "git_prev_section", "Previous file", searching(FILE, "b") },
  { "git_next_section_end", "Next end of a file", searching(FILE_END, "") },
  { "git_prev_section_end", "Previous end of a file", searching(FILE_END, "b") },
}, M.TWINS)

return M
