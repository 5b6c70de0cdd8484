--- Fugitive's names for the forms of `:AgentGit`, which the option `fugitive_commands` turns on.
--- This file is loaded during start-up, so each `require` is inside a callback.
local M = {}

--- Commands that are over when they return. Vim ends their arguments at a `|`.
local IMMEDIATE = {
  Gedit = "edit",
  Gsplit = "split",
  Gvsplit = "vsplit",
  Gtabedit = "tabedit",
  Gpedit = "pedit",
  Gdiffsplit = "diffsplit",
  Gvdiffsplit = "vdiffsplit",
  Ghdiffsplit = "hdiffsplit",
  Gcd = "cd",
  Glcd = "lcd",
}
--- Commands that may end later, and then run the rest of their chain themselves.
local DEFERRED = {
  G = "git",
  Git = "git",
  Gread = "read",
  Gwrite = "write",
  Gw = "write",
  Gwq = "wq",
  Gclog = "clog",
  Gllog = "llog",
  Ggrep = "grep",
  Glgrep = "lgrep",
  GMove = "move",
  GRename = "rename",
  GDelete = "delete",
  GRemove = "remove",
  GUnlink = "remove",
  GBrowse = "browse",
}

--- The `:AgentGit` line that a line with one of these commands stands for.
---@param line string
---@return string?
local function translate(line)
  local typed, rest = line:gsub("^.*%s|", ""):match("%f[%a](G%a*)!?(%s.*)")
  local name = typed and vim.fn.fullcommand(typed)
  local form = IMMEDIATE[name] or DEFERRED[name]
  return form and ("AgentGit :%s%s"):format(form, rest)
end

---@param name string
---@param form string
local function define(name, form)
  local is_immediate = IMMEDIATE[name] ~= nil
  vim.api.nvim_create_user_command(name, function(arguments)
    -- Vim has taken the backslash off each `|` that was not the end.
    arguments.args = (":%s %s"):format(form, is_immediate and arguments.args:gsub("|", "\\|") or arguments.args)
    require("rouse.git").command(arguments)
  end, {
    nargs = "*",
    bang = true,
    range = -1,
    bar = is_immediate,
    desc = ":AgentGit :" .. form,
    complete = function(lead, line)
      return require("rouse.git.complete").complete(lead, translate(line) or line)
    end,
  })
end

---@return string
local function current_object()
  return require("rouse.git.place").name(require("rouse.git.place").of())
end

---@param mode string
---@param key string
---@param desc string
---@param run fun(): string?
local function map(mode, key, desc, run)
  if vim.fn.maparg(key, mode) == "" and (vim.g.fugitive_no_maps or 0) == 0 then
    vim.keymap.set(mode, key, run, { desc = desc })
  end
end

--- Defines whichever commands and keys are free, unless Fugitive itself is installed.
function M.enable()
  if vim.g.loaded_fugitive or vim.api.nvim_get_runtime_file("plugin/fugitive.vim", false)[1] then
    return
  end
  for name, form in pairs(vim.tbl_extend("error", IMMEDIATE, DEFERRED)) do
    if vim.fn.exists(":" .. name) ~= 2 then
      define(name, form)
    end
  end
  map("n", "y<C-G>", "Yank the name of this git object", function()
    vim.fn.setreg(vim.v.register, current_object())
  end)
  map("c", "<C-R><C-G>", "Insert the name of this git object", function()
    local line, at, name = vim.fn.getcmdline(), vim.fn.getcmdpos(), require("rouse.git.words").escape(current_object())
    vim.fn.setcmdline(line:sub(1, at - 1) .. name .. line:sub(at), at + #name)
  end)
  vim.api.nvim_create_autocmd("CmdlineChanged", {
    group = vim.api.nvim_create_augroup("rouse.fugitive", {}),
    pattern = ":",
    callback = function()
      local line = vim.endswith(vim.fn.getcmdline(), " ") and translate(vim.fn.getcmdline())
      if line then
        require("rouse.git.complete").prepare(line)
      end
    end,
  })
end

return M
