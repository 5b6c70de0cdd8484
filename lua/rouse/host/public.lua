--- The host's rows in the shape of `rouse ls --json` (`src/cli/json/row.rs`), which stays while the host's changes.
local M = {}

local COPIED = vim.split(
  "id kind name state owner project title started ended "
    .. "cwd worktree branch model thinking approval usage context_tokens context_window tools activity error "
    .. "retry progress queued loaded step todo "
    .. "log pid worker_pid code signal service",
  " "
)

---@param question rouse.Question
---@return table<string, any>
local function public_question(question)
  return {
    id = question.id,
    work = question.work,
    action = question.action,
    reason = question.reason,
    prompt = question.prompt,
    options = vim.tbl_map(function(option)
      return option.label
    end, question.options),
  }
end

---@param row rouse.Row
---@return table<string, any>
function M.row(row)
  local public = {}
  for _, field in ipairs(COPIED) do
    public[field] = vim.deepcopy(row[field])
  end
  if row.kind == "agent" then
    public.unread, public.dismissed = row.standing == "unread", row.standing == "dismissed"
    public.unapplied = row.worktree and row.unapplied
    public.todo = public.todo or {}
    public.questions = vim.tbl_map(public_question, row.questions)
    public.segments = row.segments and vim.tbl_map(function(segment)
      return segment.text
    end, row.segments)
  end
  return public
end

return M
