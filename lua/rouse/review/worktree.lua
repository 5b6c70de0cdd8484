--- Bringing the work in a worktree home: the menu, the choice after a conflict, and the removal of the worktree.
local conflict = require("rouse.review.conflict")
local connection = require("rouse.host.connection")
local format = require("rouse.ui.format")
local menu = require("rouse.ui.menu")
local notify = require("rouse.ui.notify")

local M = {}

local KEEP, LOSE = "Keep the worktree", "Delete it, and lose:"

--- The changes in a worktree that the project lacks.
---@class rouse.Worktree: rouse.Listing
---@field agent string Added to the host's reply.
---@field dir string
---@field origin string The checkout that the changes go to.
---@field name string
---@field branch string
---@field commits integer
---@field is_working boolean

--- Something that is in a worktree and not in the project.
---@class rouse.Loss
---@field name string
---@field mark string

---@class rouse.Applied
---@field files string[]
---@field commits integer
---@field conflicts string[]
---@field left_out? string

---@alias rouse.Choice [string, fun()] A label, and what picking it does.

---@param prompt string
---@param choices rouse.Choice[]
local function choose(prompt, choices)
  local labels = vim.tbl_map(function(choice)
    return format.printable(choice[1])
  end, choices)
  menu.select(labels, { prompt = format.printable(prompt), kind = "rouse.worktree" }, function(_, index)
    if index then
      choices[index][2]()
    end
  end)
end

--- Wipes the buffers of a removed worktree's files, of which Neovim would otherwise complain.
---@param dir string
local function forget_buffers(dir)
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    if vim.startswith(vim.api.nvim_buf_get_name(buf), dir .. "/") and not vim.bo[buf].modified then
      pcall(vim.api.nvim_buf_delete, buf, {})
    end
  end
end

--- Removes the worktree, after a question if anything would be lost. The host gets the list that the user saw, and
--- refuses if the worktree holds more by then.
---@param worktree rouse.Worktree
---@param keeps_branch boolean
---@param done? string What to report along with the removal.
local function remove(worktree, keeps_branch, done)
  local params = { agent = worktree.agent, keeps_branch = keeps_branch }
  ---@param losses rouse.Loss[]
  connection.request("worktree_losses", params, function(losses)
    local function discard()
      connection.request("discard_worktree", vim.tbl_extend("error", params, { agreed = losses }), function()
        forget_buffers(worktree.dir)
        local kept = keeps_branch and ("; %s stays"):format(worktree.branch) or ""
        notify.info(("%sdeleted the worktree of %s%s"):format(done and done .. ", and " or "", worktree.name, kept))
      end)
    end
    if #losses == 0 then
      return discard()
    end
    -- Each loss is a line of the menu, because pickers show only one line of a prompt.
    local function keep() end
    local choices = { { KEEP, keep }, { LOSE, discard } }
    for _, loss in ipairs(losses) do
      table.insert(choices, { "    " .. loss.name, keep })
    end
    choose(("The worktree of %s holds what the project lacks"):format(worktree.name), choices)
  end)
end

--- The modified buffers of these files of the project.
---@param worktree rouse.Worktree
---@param paths string[]
---@return integer[]
local function unsaved(worktree, paths)
  return vim.tbl_filter(function(buf)
    local path = vim.bo[buf].modified and vim.fs.relpath(worktree.origin, vim.fn.resolve(vim.fn.bufname(buf)))
    return vim.list_contains(paths, path)
  end, vim.api.nvim_list_bufs())
end

---@param worktree rouse.Worktree
local function rebase(worktree)
  connection.request("rebase_worktree", { agent = worktree.agent }, function(paths)
    local doing = #paths == 0 and "was rebased, with no conflict" or "is resolving " .. table.concat(paths, ", ")
    notify.info(("%s %s"):format(worktree.name, doing))
  end)
end

--- Lets the user choose how conflicts are resolved. Either way works from the files on disk.
---@param worktree rouse.Worktree
---@param paths string[]
---@param resolve fun()
---@param wants_commits? boolean Only a rebase can keep the commits.
local function offer_ways_out(worktree, paths, resolve, wants_commits)
  local buffers = unsaved(worktree, paths)
  ---@param label string
  ---@param run fun()
  ---@return rouse.Choice
  local function way(label, run)
    local function save_and_run()
      for _, buf in ipairs(buffers) do
        local ok, problem = pcall(vim.api.nvim_buf_call, buf, function()
          vim.cmd("silent update")
        end)
        if not ok then
          return notify.error("cannot save: " .. tostring(problem):gsub("^.*E%d+: ", ""))
        end
      end
      run()
    end
    return { #buffers > 0 and label .. ", after saving your changes" or label, save_and_run }
  end
  local choices = { way("Resolve it in a three-way diff" .. (wants_commits and ", uncommitted" or ""), resolve) }
  if not worktree.is_working then
    choices[2] = way(("Have %s rebase"):format(worktree.name), function()
      rebase(worktree)
    end)
  end
  choose(("You and %s both changed %s"):format(worktree.name, table.concat(paths, ", ")), choices)
end

--- Applies one file, or with `text` the hunks of it that the text holds.
---@param worktree rouse.Worktree
---@param path string
---@param text? string
---@param on_answer fun() Called whether or not anything was applied.
function M.take(worktree, path, text, on_answer)
  local params = { agent = worktree.agent, selection = { what = "file", path = path, text = text } }
  ---@param applied rouse.Applied
  connection.call("apply_worktree", params, function(applied, problem)
    on_answer()
    if problem then
      notify.error(problem)
    elseif #applied.conflicts > 0 then
      offer_ways_out(worktree, applied.conflicts, function()
        conflict.resolve(worktree, applied.conflicts, on_answer)
      end)
    else
      notify.info(("applied %s%s"):format(text and "a hunk of " or "", path))
    end
  end)
end

---@param worktree rouse.Worktree
---@param what "changes"|"commits"|"fitting"
---@param should_remove boolean
local function apply(worktree, what, should_remove)
  ---@param applied rouse.Applied
  connection.request("apply_worktree", { agent = worktree.agent, selection = { what = what } }, function(applied)
    local function finish()
      local done = "applied " .. format.count(#applied.files + #applied.conflicts, "file")
      done = applied.commits > 0 and ("%s in %s"):format(done, format.count(applied.commits, "commit")) or done
      notify.info(applied.left_out and ("%s; not applied: %s"):format(done, applied.left_out) or done)
      if should_remove then
        remove(worktree, false, done)
      end
    end
    if #applied.conflicts == 0 then
      finish()
    elseif what == "fitting" then
      conflict.resolve(worktree, applied.conflicts, finish)
    else
      offer_ways_out(worktree, applied.conflicts, function()
        apply(worktree, "fitting", should_remove)
      end, what == "commits")
    end
  end)
end

--- Offers everything that can be done with the work as a whole.
---@param worktree rouse.Worktree
---@param on_chosen? fun()
function M.offer(worktree, on_chosen)
  if worktree.is_working then
    return notify.info(worktree.name .. " is still at work, so only single files and hunks can be applied")
  end
  local choices = {}
  ---@param label string
  ---@param run fun(worktree: rouse.Worktree, ...)
  local function add(label, run, ...)
    local arguments = { ... }
    local function pick()
      if on_chosen then
        on_chosen()
      end
      -- The user has dealt with the work, so the agent needs them no longer.
      connection.tell("mark_read", { agent = worktree.agent })
      run(worktree, unpack(arguments))
    end
    table.insert(choices, { label, pick })
  end
  local has_files, with_commits = #worktree.files > 0, "Apply with " .. format.count(worktree.commits, "commit")
  for _, should_remove in ipairs({ true, false }) do
    local fate = should_remove and ", and remove the worktree" or ", and keep the worktree"
    if has_files then
      add("Apply as uncommitted changes" .. fate, apply, "changes", should_remove)
    end
    if worktree.commits > 0 then
      add(with_commits .. fate, apply, "commits", should_remove)
    end
  end
  add(has_files and "Delete its changes and the worktree" or "Delete its worktree", remove, false)
  if worktree.commits > 0 then
    add(("Leave it on the branch %s, without the worktree"):format(worktree.branch), remove, true)
  end
  add("Rebase it onto your present files", rebase)
  local state = has_files and format.count(#worktree.files, "file") .. " to apply" or "no file left to apply"
  choose(("%s: %s"):format(worktree.name, state), choices)
end

return M
