---@meta
--- The types of the data that the host sends, as defined in `src/rpc/`.

---@class rouse.Usage
---@field input integer
---@field output integer
---@field cache_read integer
---@field cache_write integer
---@field cost number

---@class rouse.FileDiff
---@field path string
---@field hunks string[]

---@class rouse.Question
---@field id integer
---@field kind "approval"|"choice"|"open"|"input"
---@field options { id: string, label: string }[]
---@field work? string
---@field action? string An approval's, as are `reason` and `preview`.
---@field reason? string
---@field preview? { diffs: rouse.FileDiff[], arguments?: string }
---@field prompt? string
---@field default? string

---@alias rouse.Answer { type: "option"|"text"|"decline", id?: string, text?: string, reason?: string }

---@class rouse.Row
---@field id string
---@field kind "agent"|"job"
---@field name string
---@field state string
---@field owner? string
---@field project string
---@field title string
---@field started string
---@field ended? string
---@field cwd? string
---@field worktree? string The agent's own worktree, which may not exist at present.
---@field branch? string That worktree's branch, while it has one.
---@field unapplied? boolean Whether that worktree has changes that the project lacks.
---@field model? string
---@field thinking? string
---@field approval? string
---@field lacks_sandbox? boolean
---@field after_plan? string In plan mode, the mode in which the plan would be carried out.
---@field usage? rouse.Usage
---@field context_tokens? integer
---@field context_window? integer
---@field tools? integer
---@field activity? string
---@field step? string
---@field error? string
---@field retry? { at: integer, attempt: integer, reason: string, plan_limit: boolean }
---@field dollars_passed? integer The last multiple of $10 that the user's message has cost, if no budget bounds it.
---@field progress? string
---@field questions? rouse.Question[]
---@field todo? { text: string, status: "pending"|"active"|"done" }[]
---@field queued? string[]
---@field segments? table<string, rouse.Segment>
---@field loaded? boolean
---@field standing? "read"|"unread"|"dismissed" What the user has done about an agent's ending.
---@field service? boolean
---@field log? string
---@field code? integer

---@class rouse.Segment
---@field text string
---@field highlight? string

---@class rouse.ProjectSegments
---@field project string
---@field extension string
---@field segments table<string, rouse.Segment>

---@class rouse.Work
---@field id string
---@field name string
---@field title string
---@field role "task"|"service"|"shared"
---@field call? string

---@class rouse.Outcome
---@field state string
---@field succeeded boolean
---@field seconds number
---@field code? integer
---@field error? string
---@field tools integer
---@field usage rouse.Usage

---@class rouse.Details
---@field id string
---@field kind "agent"|"job"|"function"
---@field name string
---@field state string
---@field seconds? number Absent while the work goes on.
---@field code? integer
---@field log? string
---@field output string
---@field truncated boolean
---@field footer string
---@field error? string

---@class rouse.WorkItem
---@field entry integer
---@field kind "agent"|"job"|"function"
---@field work rouse.Work
---@field ending? { outcome: rouse.Outcome, details?: rouse.Details }

---@class rouse.Result
---@field text string
---@field summary? string
---@field is_error boolean
---@field diffs rouse.FileDiff[]
---@field details rouse.Details[]

---@class rouse.Item
---@field type string
---@field text? string
---@field attachments? string[]
---@field details? rouse.Details A notice's.

---@class rouse.CallItem: rouse.Item
---@field call string
---@field name string
---@field kind "read"|"search"|"edit"|"execute"|"delegate"|"other"
---@field title string
---@field result? rouse.Result
---@field work rouse.WorkItem[]

---@class rouse.TallyItem: rouse.Item
---@field files integer
---@field lines? { added: integer, removed: integer }
---@field seconds number
---@field cost number

---@class rouse.Entry
---@field id integer
---@field items rouse.Item[]

---@class rouse.Event
---@field type string
---@field id? string
---@field agent? string
---@field row? rouse.Row
---@field rows? rouse.Row[]
---@field entry? rouse.Entry
---@field entries? rouse.Entry[]
---@field item? rouse.Item
---@field work? rouse.WorkItem
---@field live? rouse.Item[]
---@field channel? "text"|"thinking"
---@field text? string
---@field replaced? boolean
---@field limits? rouse.Limits
---@field segments? rouse.ProjectSegments

---@class rouse.Window
---@field label string
---@field minutes? integer
---@field used_percent number
---@field resets_at? integer

---@class rouse.Limits
---@field source string
---@field plan? string
---@field windows rouse.Window[]
---@field read_at integer
---@field stale boolean

---@class rouse.Sent
---@field id string
---@field output? string
---@field draft? string
---@field is_message boolean

---@class rouse.Point
---@field id integer
---@field kind "message"|"answer"|"calls"|"notice"
---@field text string
---@field depth integer
---@field starts_branch boolean
---@field on_branch boolean
---@field is_current boolean

---@class rouse.Saved
---@field id string
---@field name? string
---@field is_name_default boolean
---@field title string
---@field modified string
---@field excerpt? string

---@class rouse.Mode
---@field approval string
---@field lacks_sandbox boolean
