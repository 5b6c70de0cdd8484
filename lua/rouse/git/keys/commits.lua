--- The keys that commit, revert, check out, stash and rebase.
local repo = require("rouse.git.repo")
local run = require("rouse.git.run")
local task = require("rouse.git.task")
local typing = require("rouse.git.keys.typing")
local views = require("rouse.git.views")

local M = {}

---@alias rouse.GitAct fun(view: rouse.GitView)

---@param ... string
---@return rouse.GitAct
local function running(...)
  local words = { ... }
  return function(view)
    run.run(view.place, words)
  end
end

---@param arguments string
---@return rouse.GitAct
local function starting(arguments)
  return function()
    typing.git(arguments .. " ")
  end
end

---@return string
local function commit_at_cursor()
  return task.need(views.subject().commit, "the cursor is not on a commit")
end

---@param ... string
---@return rouse.GitAct
local function with_commit(...)
  local words = { ... }
  return function(view)
    run.run(view.place, vim.list_extend(vim.list_slice(words), { commit_at_cursor() }))
  end
end

--- Rebases a commit and all that follow it, or without a commit, all that the upstream lacks.
---@param place rouse.Place
---@param commit? string
---@param options rouse.RunOptions
local function rebase(place, commit, options)
  task.spawn(function()
    local words = { "rebase", "--interactive", options.accepts_todo and "--autosquash" or nil }
    if commit then
      table.insert(words, repo.line(place, { "rev-parse", "--verify", "--quiet", commit .. "^" }) or "--root")
    end
    run.run(place, words, options)
  end)
end

---@param options rouse.RunOptions
---@return rouse.GitAct
local function rebasing(options)
  return function(view)
    rebase(view.place, views.subject().commit, options)
  end
end

M.rebase = rebasing({})

--- Opens the todo of a rebase, with another command than `pick` for the commit under the cursor.
---@param command string
---@return rouse.GitAct
local function rebasing_with(command)
  return function(view)
    local commit = commit_at_cursor()
    local function edit_todo(buf)
      for number, line in ipairs(vim.api.nvim_buf_get_lines(buf, 0, -1, false)) do
        local hash, rest = line:match("^%l+ (%x+)(.*)")
        if hash and (vim.startswith(commit, hash) or vim.startswith(hash, commit)) then
          return vim.api.nvim_buf_set_lines(buf, number - 1, number, true, { command .. " " .. hash .. rest })
        end
      end
    end
    rebase(view.place, commit, { edit_todo = edit_todo })
  end
end

---@param options string The last one gets the commit as its value.
---@param then_rebase? boolean
---@return rouse.GitAct
local function amending(options, then_rebase)
  return function(view)
    local commit = then_rebase and commit_at_cursor() or views.subject().commit
    if not commit then
      return typing.git("commit " .. options)
    end
    local function fold_in()
      rebase(view.place, commit, { accepts_todo = true })
    end
    run.run(view.place, vim.split("commit " .. options .. commit, " "), { on_success = then_rebase and fold_in or nil })
  end
end

---@param option? string
---@return rouse.GitAct
local function stashing(option)
  return function(view)
    local words = { "stash", "push", option }
    table.insert(words, vim.v.count > 1 and "--all" or vim.v.count == 1 and "--include-untracked" or nil)
    run.run(view.place, words)
  end
end

---@param ... string
---@return rouse.GitAct
local function unstashing(...)
  local words = { "stash", ... }
  return function(view)
    local listed = vim.v.count == 0 and vim.api.nvim_get_current_line():match("^stash@{%d+}")
    local stash = listed or ("stash@{%d}"):format(vim.v.count)
    run.run(view.place, vim.list_extend(vim.list_slice(words), { "--quiet", stash }))
  end
end

---@type rouse.GitAction[]
M.ACTIONS = {
  { "git_commit", "Commit", running("commit") },
  { "git_commit_verbose", "Commit, with the diff below the message", running("commit", "--verbose") },
  { "git_amend", "Amend", running("commit", "--amend") },
  { "git_amend_verbose", "Amend, with the diff below the message", running("commit", "--amend", "--verbose") },
  { "git_amend_no_edit", "Amend, keeping the message", running("commit", "--amend", "--no-edit") },
  { "git_reword", "Reword the last commit", running("commit", "--amend", "--only") },
  { "git_fixup", "Commit as a fixup of this commit", amending("--fixup=") },
  { "git_fixup_rebase", "Commit as a fixup, and fold it in", amending("--fixup=", true) },
  { "git_squash", "Commit as a squash into this commit", amending("--no-edit --squash=") },
  { "git_squash_rebase", "Commit as a squash, and fold it in", amending("--no-edit --squash=", true) },
  { "git_squash_edit", "Commit as a squash, with a message", amending("--edit --squash=") },
  { "git_commit_cmdline", "Start a commit command", starting("commit") },
  { "git_revert", "Revert this commit", with_commit("revert") },
  { "git_revert_no_commit", "Revert this commit, without committing", with_commit("revert", "--no-commit") },
  { "git_revert_cmdline", "Start a revert command", starting("revert") },
  { "git_merge_cmdline", "Start a merge command", starting("merge") },
  { "git_checkout", "Check out this commit", with_commit("checkout") },
  { "git_checkout_cmdline", "Start a checkout command", starting("checkout") },
  { "git_branch_cmdline", "Start a branch command", starting("branch") },
  { "git_stash", "Stash; with 1 untracked files too, with 2 all", stashing() },
  { "git_stash_worktree", "Stash, and leave what is staged", stashing("--keep-index") },
  { "git_stash_apply", "Apply a stash, and its index", unstashing("apply", "--index") },
  { "git_stash_apply_files", "Apply a stash to the files only", unstashing("apply") },
  { "git_stash_pop", "Pop a stash, and its index", unstashing("pop", "--index") },
  { "git_stash_pop_files", "Pop a stash to the files only", unstashing("pop") },
  { "git_stash_cmdline", "Start a stash command", starting("stash") },
  { "git_rebase", "Rebase from this commit, or the upstream", M.rebase },
  { "git_rebase_autosquash", "Fold in the fixups from this commit on", rebasing({ accepts_todo = true }) },
  { "git_rebase_upstream", "Rebase on the upstream", running("rebase", "--interactive", "@{upstream}") },
  { "git_rebase_push", "Rebase on where a push goes", running("rebase", "--interactive", "@{push}") },
  { "git_rebase_reword", "Rebase, to reword this commit", rebasing_with("reword") },
  { "git_rebase_edit", "Rebase, to edit this commit", rebasing_with("edit") },
  { "git_rebase_drop", "Rebase, to drop this commit", rebasing_with("drop") },
  { "git_rebase_continue", "Continue the rebase", running("rebase", "--continue") },
  { "git_rebase_skip", "Skip this step of the rebase", running("rebase", "--skip") },
  { "git_rebase_abort", "Abort the rebase", running("rebase", "--abort") },
  { "git_rebase_todo", "Edit the steps that are left", running("rebase", "--edit-todo") },
  { "git_rebase_cmdline", "Start a rebase command", starting("rebase") },
}

return M
