---@meta
--- Types for rouse extensions; rouse-extensions.txt explains them. Add this directory to `workspace.library`.

---@alias rouse.ext.Duration number|string Seconds, or text such as "5m".

---@alias rouse.ext.Thinking "default"|"off"|"minimal"|"low"|"medium"|"high"|"xhigh"|"max"

---@class rouse.ext.Exit
---@field code integer -1 if it was ended.
---@field state "exited"|"killed"|"timed-out"|"worker-dead"

---@class rouse.ext.Ran: rouse.ext.Exit
---@field output string

---@class rouse.ext.ProcessOptions
---@field timeout? rouse.ext.Duration
---@field cwd? string
---@field sandbox? boolean

---@class rouse.ext.ExecOptions: rouse.ext.ProcessOptions
---@field stdin? string
---@field pty? boolean

---@class rouse.ext.Process
---@field write fun(text: string)
---@field read fun(timeout?: rouse.ext.Duration): string?, ("ended"|"timeout")?
---@field close fun(): rouse.ext.Exit

---@class rouse.ext.Message
---@field id? integer Absent from one that `before_request` inserts.
---@field role? "user"|"assistant"|"tool"|"notice"|"summary"
---@field text string
---@field name? string This and the next two are set for a "tool".
---@field args? table<string, any>
---@field is_error? boolean

---@class rouse.ext.Window
---@field label string Such as "5h".
---@field minutes? integer
---@field used_percent number
---@field resets_at? integer Unix time.

---@class rouse.ext.Limits
---@field source string "Codex", or a provider's name.
---@field plan? string
---@field stale boolean
---@field windows rouse.ext.Window[]

---@class rouse.ext.Usage
---@field input integer
---@field output integer
---@field cache_read integer
---@field cache_write integer
---@field cost number Dollars.
---@field context_tokens integer
---@field context_window? integer
---@field limits rouse.ext.Limits[]

---@class rouse.ext.Settings
---@field model? string Absent under `rouse extension call`.
---@field thinking rouse.ext.Thinking
---@field approval "plan"|"ask"|"edits"|"sandbox"|"auto"
---@field tools string[]
---@field all_tools string[]

---@class rouse.ext.Spec
---@field task string
---@field name? string
---@field systemPrompt? string
---@field model? string
---@field thinking? rouse.ext.Thinking
---@field tools? string[]
---@field agent? string A preset.
---@field cwd? string
---@field worktree? boolean

---@class rouse.ext.Work
---@field id string
---@field kind "job"|"agent"|"function"
---@field name string
---@field title string
---@field owner string
---@field state "running"|"done"|"failed"|"killed"|"exited"|"timed-out"|"worker-dead"
---@field step? string What a running child is doing.
---@field text? string The last thing that a running child has said.

---@class rouse.ext.EndedWork: rouse.ext.Work
---@field succeeded boolean
---@field text string
---@field error? string

---@class rouse.ext.Context
---@field agent { id: string, name: string, parent?: string } Absent in the `project` event.
---@field cwd string
---@field project string
---@field env fun(name: string): string?
---@field notify fun(text: string)
---@field status fun(key: string, text?: string, highlight?: string)
---@field select fun(prompt: string, choices: string[]): string?
---@field input fun(prompt: string, default?: string): string?
---@field confirm fun(prompt: string): boolean
---@field editor fun(source: string, args?: any[]): any
---@field has_editor fun(): boolean
---@field send fun(text: string, options?: { wake?: boolean, to?: string })
---@field messages fun(): rouse.ext.Message[]
---@field usage fun(): rouse.ext.Usage
---@field complete fun(prompt: string, options?: { system?: string, model?: string, thinking?: rouse.ext.Thinking }): string
---@field settings fun(): rouse.ext.Settings
---@field configure fun(settings: { model?: string, thinking?: rouse.ext.Thinking, tools?: string[] })
---@field stop fun()
---@field compact fun(focus?: string)
---@field new_conversation fun(text: string): string
---@field get fun(key: string): any
---@field set fun(key: string, value: any)
---@field background fun(run: (fun(ctx: rouse.ext.Context): any), options?: { name?: string }): string
---@field spawn fun(spec: rouse.ext.Spec, options?: { private?: boolean }): string
---@field work fun(): rouse.ext.Work[]
---@field wait fun(id: string, timeout?: rouse.ext.Duration): rouse.ext.EndedWork?
---@field kill fun(id: string)
---@field exec fun(command: string|string[], options?: rouse.ext.ExecOptions): rouse.ext.Ran
---@field process fun(command: string|string[], options?: rouse.ext.ProcessOptions): rouse.ext.Process
---@field after fun(duration: rouse.ext.Duration, run: fun(ctx: rouse.ext.Context))
---@field every fun(duration: rouse.ext.Duration, run: fun(ctx: rouse.ext.Context): false?)
---@field sleep fun(duration: rouse.ext.Duration)

---@class rouse.ext.Tool
---@field name string
---@field description string
---@field parameters? table A JSON Schema whose `type` is "object".
---@field kind? "read"|"search"|"edit"|"execute"|"delegate"|"other"
---@field run fun(args: table<string, any>, ctx: rouse.ext.Context): any
---@field title? fun(args: table<string, any>): string?
---@field summary? fun(result: any): string?

---@class rouse.ext.Command
---@field name string
---@field description? string
---@field run fun(text: string, ctx: rouse.ext.Context): string?

---@alias rouse.ext.Event
---| "project"
---| "start" # { reloaded }
---| "editor_attached"
---| "input" # { text } → { text } or { handled = true }
---| "before_turn" # → text for the model
---| "system_prompt" # → text to add
---| "before_request" # { messages } → { messages }
---| "compaction" # { messages, focus } → the summary
---| "tool_call" # { id, name, kind, args, via } → { block = "why" } or { args = … }
---| "tool_result" # { id, name, kind, args, via, text, is_error } → { text, is_error }
---| "turn_end" # { text, stopped }
---| "settled"
---| "done"
---| "work_started" # { id, kind, name, title }
---| "work_ended" # { id, kind, name, title, text, succeeded }
---| "shutdown"

---@class rouse.ext.Api
---@field tool fun(tool: rouse.ext.Tool)
---@field command fun(command: rouse.ext.Command)
---@field on fun(event: rouse.ext.Event, handler: fun(details: table<string, any>, ctx: rouse.ext.Context): any)
---@field json { encode: (fun(value: any): string), decode: fun(text: string): any }

---@type rouse.ext.Api
-- selene: allow(unused_variable, unscoped_variables, incorrect_standard_library_use)
rouse = nil
