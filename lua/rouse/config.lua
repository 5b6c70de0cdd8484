--- Validates `vim.g.rouse`, and merges its values into the defaults.
local M = {}

---@class rouse.Options
---@field binary? string
---@field releases? string
---@field clock? 12|24
---@field width? number
---@field prompt_height? integer
---@field terminal_notifications? boolean
---@field fugitive_commands? boolean
---@field git_hosts? table<string, string|{ kind: string, url?: string }>
---@field keys? table<string, string|string[]|false>

local defaults = {
  binary = "",
  releases = "",
  clock = 12,
  width = 0.4,
  prompt_height = 5,
  terminal_notifications = true,
  fugitive_commands = false,
  git_hosts = {},
  -- The actions of the chat have bare names, and those of other views start with the view's name.
  keys = {
    send = { "<CR>", "<C-s>" },
    follow_up = "<M-CR>",
    stop = "<C-c>",
    allow = { "gy", "<C-g>y" },
    always = { "ga", "<C-g>a" },
    deny = { "gn", "<C-g>n" },
    option = { "<C-g>1", "<C-g>2", "<C-g>3", "<C-g>4", "<C-g>5", "<C-g>6", "<C-g>7", "<C-g>8", "<C-g>9" },
    history_prev = "<Up>",
    history_next = "<Down>",
    paste_image = "<C-g>v",
    remove_attachment = "<C-g>x",
    carry_out = "gX",
    write = { "i", "a" },
    panel = "<M-a>",
    parent = "<BS>",
    open_path = "gf",
    toggle_fold = "<CR>",
    next_message = "]]",
    prev_message = "[[",
    yank = "gY",
    review = "gd",
    close = "gq",
    help = "g?",

    float_close = { "q", "<Esc>" },
    attach_detach = [[<C-\><C-\>]],
    attach_chat = "<C-t>",
    attach_expand = "<C-o>",

    board_open = "<CR>",
    board_beside = "o",
    board_attach = "a",
    board_peek = "K",
    board_answer = "gy",
    board_message = "i",
    board_review = "gd",
    board_stop = "s",
    board_kill = "X",
    board_dismiss = "x",
    board_new = "c",
    board_new_worktree = "C",
    board_close = { "gq", "q" },

    edit_keep = "gy",
    edit_revert = "gn",

    tree_go_back = "<CR>",
    tree_undo = "u",
    tree_undo_files = "U",
    tree_fork = "f",

    panel_next = { "<Right>", "<Tab>" },
    panel_prev = { "<Left>", "<S-Tab>" },
    panel_child = { "1", "2", "3", "4", "5", "6", "7", "8" },
    panel_next_call = "]",
    panel_prev_call = "[",
    panel_attach = "<CR>",
    panel_chat = "o",
    panel_close = { "q", "<Esc>" },

    review_keep_hunk = "dp",
    review_revert_hunk = "do",
    review_keep_file = "dP",
    review_revert_file = "dO",
    review_comment = "dc",
    review_send = "gs",
    review_next_file = "]f",
    review_prev_file = "[f",
    review_open = "<CR>",
    review_toggle_scope = "gw",
    review_bring_home = "ga",
    review_close = "gq",

    conflict_ours = "d2o",
    conflict_theirs = "d3o",

    git_stage = "s",
    git_unstage = "u",
    git_toggle_stage = "-",
    git_unstage_all = "U",
    git_discard = "X",
    git_patch = { "I", "P" },
    git_ignore = "gI",
    git_ignored = "gi",
    git_toggle_diff = "=",
    git_show_diff = ">",
    git_hide_diff = "<lt>",
    git_vdiffsplit = { "dd", "dv" },
    git_diffsplit = { "ds", "dh" },
    git_diffoff = "dq",
    git_take_ours = "d2o",
    git_take_theirs = "d3o",

    git_open = "<CR>",
    git_open_commit = "<CR>",
    git_split = "o",
    git_vsplit = "gO",
    git_tab = "O",
    git_preview = "p",
    git_ancestor = "~",
    git_parent = "P",
    git_owner = "C",
    git_up = "-",
    git_blame_authors = "A",
    git_blame_dates = "D",

    git_next_item = { ")", "<C-n>" },
    git_prev_item = { "(", "<C-p>" },
    git_step = "i",
    git_next_hunk = "]c",
    git_prev_hunk = "[c",
    git_next_file = { "]/", "]m" },
    git_prev_file = { "[/", "[m" },
    git_next_section = "]]",
    git_prev_section = "[[",
    git_next_section_end = "][",
    git_prev_section_end = "[]",
    git_next_twin = "*",
    git_prev_twin = "#",
    git_untracked = "gu",
    git_unstaged = "gU",
    git_staged = "gs",
    git_unpushed = "gp",
    git_unpulled = "gP",
    git_rebasing = "gr",

    git_commit = "cc",
    git_commit_verbose = "cvc",
    git_amend = "ca",
    git_amend_verbose = "cva",
    git_amend_no_edit = "ce",
    git_reword = "cw",
    git_fixup = "cf",
    git_fixup_rebase = "cF",
    git_squash = "cs",
    git_squash_rebase = "cS",
    git_squash_edit = "cA",
    git_commit_cmdline = "c<Space>",
    git_revert = "crc",
    git_revert_no_commit = "crn",
    git_revert_cmdline = "cr<Space>",
    git_merge_cmdline = "cm<Space>",
    git_checkout = "coo",
    git_checkout_cmdline = "co<Space>",
    git_branch_cmdline = "cb<Space>",
    git_stash = "czz",
    git_stash_worktree = "czw",
    git_stash_apply = "cza",
    git_stash_apply_files = "czA",
    git_stash_pop = "czp",
    git_stash_pop_files = "czP",
    git_stash_cmdline = "cz<Space>",
    git_rebase = "ri",
    git_rebase_autosquash = "rf",
    git_rebase_upstream = "ru",
    git_rebase_push = "rp",
    git_rebase_reword = "rw",
    git_rebase_edit = "rm",
    git_rebase_drop = "rd",
    git_rebase_continue = "rr",
    git_rebase_skip = "rs",
    git_rebase_abort = "ra",
    git_rebase_todo = "re",
    git_rebase_cmdline = "r<Space>",

    git_cmdline = ".",
    git_ask_agent = "ga",
    git_draft = "ga",
    git_help_family = { "c?", "cb?", "co?", "cz?", "d?", "r?" },
    git_close = "gq",
  },
}

---@param value any
---@return boolean
local function is_keys(value)
  if type(value) == "table" then
    return vim.iter(value):all(function(key)
      return type(key) == "string" and key ~= ""
    end)
  end
  return value == false or (type(value) == "string" and value ~= "")
end

--- Returns the options in force, and a message for each option that was ignored as invalid.
---@return { binary: string, releases: string, clock: integer, width: number, prompt_height: integer, terminal_notifications: boolean, fugitive_commands: boolean, git_hosts: table, keys: table<string, string|string[]|false> }
---@return string[]
function M.get()
  local options, problems = vim.deepcopy(defaults), {}
  local given = vim.g.rouse or {}
  if type(given) ~= "table" then
    return options, { "vim.g.rouse must be a table" }
  end
  for name, value in pairs(given) do
    if defaults[name] == nil then
      table.insert(problems, ("vim.g.rouse.%s is not an option"):format(name))
    elseif type(value) ~= type(defaults[name]) then
      table.insert(problems, ("vim.g.rouse.%s must be a %s"):format(name, type(defaults[name])))
    elseif name ~= "keys" then
      options[name] = value
    end
  end
  for action, keys in pairs(type(given.keys) == "table" and given.keys or {}) do
    if defaults.keys[action] == nil then
      table.insert(problems, ("vim.g.rouse.keys.%s is not an action"):format(action))
    elseif not is_keys(keys) then
      table.insert(problems, ("vim.g.rouse.keys.%s must be a key, a list of keys or false"):format(action))
    else
      options.keys[action] = keys
    end
  end
  return options, problems
end

--- The keys bound to an action.
---@param action string
---@return string[]
function M.keys(action)
  assert(defaults.keys[action] ~= nil, "there is no action " .. action)
  -- `M.get` would copy every default, for each of the hundred actions of a git buffer.
  local keys = vim.tbl_get({ vim.g.rouse }, 1, "keys", action)
  if not is_keys(keys) then
    keys = defaults.keys[action]
  end
  if type(keys) == "string" then
    return { keys }
  end
  return keys or {}
end

return M
