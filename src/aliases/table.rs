//! What Claude Code, Codex, Gemini CLI, opencode and Pi call each tool and its arguments.
//!
//! Names match in any letter case and with or without underscores, so each is here in one spelling.

use ignore::types::TypesBuilder;
use serde_json::{Value, json};

use super::{draft::Draft, shell};

pub struct Row {
    pub tool: &'static str,
    pub names: &'static [&'static str],
    /// Each argument, with its other names.
    pub arguments: &'static [(&'static str, &'static [&'static str])],
    /// Arguments that would not change what the tool does here.
    pub ignored: &'static [&'static str],
    /// Translates what needs more than another name.
    pub convert: fn(&mut Draft),
    pub example: &'static str,
}

const PLAIN: Row = Row { tool: "", names: &[], arguments: &[], ignored: &[], convert: |_| {}, example: "" };

const FILE: (&str, &[&str]) =
    ("path", &["file_path", "absolute_path", "notebook_path", "target_file", "file", "file_name"]);
const DIRECTORY: (&str, &[&str]) = ("path", &["dir_path", "directory", "dir"]);
const WORK: &[&str] = &["bash_id", "shell_id", "task_id", "session_id", "job_id", "agent_id"];
const CHILD: &[(&str, &[&str])] = &[
    ("task", &["prompt", "message"]),
    ("agent", &["subagent_type", "agent_type"]),
    ("name", &["description"]),
];

const BASH: Row = Row {
    tool: "bash",
    names: &["shell", "shell_command", "exec_command", "local_shell", "container.exec", "run_shell_command"],
    arguments: &[
        ("command", &["cmd"]),
        ("cwd", &["workdir", "working_directory", "directory", "dir_path"]),
        ("pty", &["tty"]),
        ("unsandboxed", &["dangerously_disable_sandbox", "with_escalated_permissions"]),
    ],
    ignored: &["prefix_rule", "login", "yield_time_ms", "max_output_tokens"],
    convert: bash,
    example: r#"{"command": "make test", "timeout": "5m"}"#,
};

pub const ROWS: &[Row] = &[
    Row {
        tool: "read",
        names: &["read_file", "view", "view_image", "notebook_read"],
        arguments: &[FILE, ("offset", &["start_line", "line_start"])],
        convert: line_range,
        example: r#"{"path": "src/a.rs", "offset": 100, "limit": 50}"#,
        ..PLAIN
    },
    Row {
        tool: "write",
        names: &["write_file", "create_file"],
        arguments: &[FILE, ("content", &["contents", "file_text", "text"])],
        example: r#"{"path": "src/a.rs", "content": "the whole text"}"#,
        ..PLAIN
    },
    Row {
        tool: "edit",
        names: &["multi_edit", "replace", "str_replace", "edit_file"],
        arguments: &[
            FILE,
            ("oldText", &["old_string", "old_str", "old"]),
            ("newText", &["new_string", "new_str", "new"]),
            ("replaceAll", &["allow_multiple"]),
        ],
        ignored: &["instruction"],
        convert: expected_replacements,
        example: r#"{"path": "src/a.rs", "edits": [{"oldText": "x = 1", "newText": "x = 2"}]}"#,
    },
    Row {
        tool: "apply_patch",
        names: &["patch"],
        arguments: &[("input", &["patch", "patch_text", "command"])],
        convert: shell::patch_directory,
        example: r#"{"input": "*** Begin Patch\n*** Update File: src/a.rs\n@@\n-x = 1\n+x = 2\n*** End Patch"}"#,
        ..PLAIN
    },
    Row {
        tool: "grep",
        names: &["grep_files", "grep_search", "search_file_content"],
        arguments: &[
            DIRECTORY,
            ("pattern", &["query", "regex"]),
            ("glob", &["include", "include_pattern"]),
            ("ignoreCase", &["-i", "case_insensitive"]),
            ("literal", &["fixed_strings"]),
            ("limit", &["head_limit", "max_results", "total_max_matches"]),
            ("count", &["names_only"]),
        ],
        ignored: &["-n"],
        convert: grep,
        example: r#"{"pattern": "fn \\w+", "path": "src", "glob": "*.rs"}"#,
    },
    Row {
        tool: "find",
        names: &["glob", "find_files"],
        arguments: &[DIRECTORY, ("pattern", &["glob", "glob_pattern"])],
        convert: |draft| {
            draft.take_if("respect_git_ignore", |value| *value == true);
            draft.take_if("case_sensitive", |value| *value == true);
        },
        example: r#"{"pattern": "*.rs", "path": "src"}"#,
        ..PLAIN
    },
    Row {
        tool: "ls",
        names: &["list", "list_dir", "list_directory"],
        arguments: &[DIRECTORY],
        convert: |draft| drop(draft.take_if("depth", |depth| *depth == 1)),
        example: r#"{"path": "src"}"#,
        ..PLAIN
    },
    BASH,
    Row { tool: "background_monitor", names: &["monitor"], convert: command, ..BASH },
    Row {
        tool: "spawn_agents",
        names: &["task", "agent"],
        arguments: CHILD,
        ignored: &["description"],
        convert: lone_child,
        example: r#"{"agents": [{"task": "Find where the settings are parsed."}]}"#,
    },
    Row {
        tool: "background_agent",
        names: &["spawn_agent"],
        arguments: CHILD,
        example: r#"{"task": "Find where the settings are parsed."}"#,
        ..PLAIN
    },
    Row {
        tool: "check",
        names: &["bash_output"],
        arguments: &[("id", WORK), ("pattern", &["filter"])],
        example: r#"{"id": "build", "lines": 100}"#,
        ..PLAIN
    },
    Row {
        tool: "send",
        names: &["write_stdin"],
        arguments: &[("id", WORK), ("text", &["message"])],
        ignored: &["yield_time_ms", "max_output_tokens"],
        convert: |draft| {
            if let Some(typed) = draft.take_if("chars", Value::is_string) {
                draft.set("text", typed);
                draft.set("enter", false);
            }
        },
        example: r#"{"id": "repl", "text": "1 + 1"}"#,
    },
    Row {
        tool: "wait",
        names: &["task_output", "wait_agent"],
        arguments: &[("ids", WORK)],
        convert: |draft| {
            draft.take_if("block", |value| *value == true);
            timeout(draft);
        },
        example: r#"{"ids": ["build"], "timeout": "5m"}"#,
        ..PLAIN
    },
    Row {
        tool: "kill",
        names: &["kill_shell", "kill_bash", "task_stop", "close_agent"],
        arguments: &[("id", WORK)],
        example: r#"{"id": "build"}"#,
        ..PLAIN
    },
    Row { tool: "apply", arguments: &[("id", WORK)], example: r#"{"id": "agent-1"}"#, ..PLAIN },
    Row {
        tool: "todo",
        names: &["todo_write", "write_todos", "update_plan"],
        arguments: &[("items", &["todos", "plan"])],
        ignored: &["explanation"],
        example: r#"{"items": [{"text": "Write the test", "status": "active"}]}"#,
        ..PLAIN
    },
    Row {
        tool: "ask_user",
        names: &["ask_user_question", "request_user_input", "question"],
        arguments: &[("options", &["choices"])],
        convert: lone_question,
        example: r#"{"question": "Which database?", "options": ["SQLite", "Postgres"]}"#,
        ..PLAIN
    },
    Row {
        tool: "fetch",
        names: &["web_fetch", "fetch_url", "fetch_webpage"],
        arguments: &[("url", &["uri", "link"])],
        ignored: &["prompt", "format", "timeout"],
        example: r#"{"url": "https://example.com/docs"}"#,
        ..PLAIN
    },
    Row {
        tool: "mcp",
        names: &["use_mcp_tool", "read_mcp_resource", "read_mcp_resource_tool", "access_mcp_resource"],
        arguments: &[
            ("search", &["query", "describe"]),
            ("server", &["server_name"]),
            ("tool", &["tool_name", "name"]),
            ("arguments", &["args", "input", "tool_input", "parameters"]),
            ("resource", &["uri"]),
        ],
        example: r#"{"search": "create issue"}, and then {"server": "github", "tool": "create_issue", "arguments": {}}"#,
        ..PLAIN
    },
    Row {
        tool: "lsp",
        arguments: &[FILE, ("action", &["operation"]), ("symbol", &["query"])],
        example: r#"{"action": "definition", "path": "src/a.rs", "line": 12, "symbol": "parse"}"#,
        ..PLAIN
    },
];

fn line_range(draft: &mut Draft) {
    // In a `view_range`, a last line of -1 is the end of the file.
    let ends = |range: &Value| {
        let (first, last) = serde_json::from_value::<(u64, i64)>(range.clone()).ok()?;
        let limit = u64::try_from(last).ok().and_then(|last| (last + 1).checked_sub(first.max(1)));
        (limit > Some(0) || last == -1).then_some((first, limit))
    };
    if let Some((first, limit)) = draft.take_if("view_range", |it| ends(it).is_some()).as_ref().and_then(ends)
    {
        draft.set("offset", first);
        draft.set("limit", limit);
    }
    let first = draft.get("offset").and_then(Value::as_u64).unwrap_or(1).max(1);
    for name in ["end_line", "line_end"] {
        if let Some(last) = draft.take_number(name, first) {
            draft.set("limit", last - first + 1);
        }
    }
}

fn expected_replacements(draft: &mut Draft) {
    if let Some(count) = draft.take_number("expected_replacements", 1) {
        draft.set("replaceAll", count > 1);
    }
}

fn grep(draft: &mut Draft) {
    let sides = ["-A", "-B", "-C", "after", "before"].map(|name| draft.take_number(name, 0));
    if let Some(lines) = sides.into_iter().flatten().max() {
        draft.set("context", lines);
    }
    if let Some(sensitive) = draft.take_flag("case_sensitive") {
        draft.set("ignoreCase", !sensitive);
    }
    let modes = ["content", "files_with_matches", "count"];
    if let Some(mode) = draft.take_if("output_mode", |mode| modes.iter().any(|known| mode == known)) {
        draft.set("count", mode != "content");
    }
    draft.take_if("multiline", |value| *value == false);
    draft.take_if("offset", |value| *value == 0);
    if draft.get("glob").is_none()
        && let Some(name) = draft.get("type").and_then(Value::as_str)
        && let Some(kind) =
            TypesBuilder::new().add_defaults().definitions().iter().find(|it| it.name() == name)
        && draft.take_if("type", Value::is_string).is_some()
    {
        draft.set("glob", format!("{{{}}}", kind.globs().join(",")));
    }
}

fn bash(draft: &mut Draft) {
    command(draft);
    if is_in_background(draft) {
        draft.hand_to("background_monitor");
    }
    shell::patch(draft);
}

fn command(draft: &mut Draft) {
    shell::join_words(draft);
    timeout(draft);
    if draft.takes("unsandboxed") {
        leave_sandbox(draft);
    }
}

/// Other agents take a flag, and the reason apart from it.
fn leave_sandbox(draft: &mut Draft) {
    let permissions =
        draft.take_if("sandbox_permissions", |it| it == "use_default" || it == "require_escalated");
    let reason = draft.take_if("justification", Value::is_string).filter(|reason| reason != "");
    match draft.get("unsandboxed").map_or(permissions.map(|it| it == "require_escalated"), super::draft::flag)
    {
        Some(true) => draft.replace("unsandboxed", reason.unwrap_or_else(|| "it gave no reason".into())),
        Some(false) => drop(draft.remove("unsandboxed")),
        None => {}
    }
}

fn is_in_background(draft: &mut Draft) -> bool {
    ["run_in_background", "is_background", "background"]
        .map(|name| draft.take_flag(name))
        .contains(&Some(true))
}

/// Other agents count milliseconds. Nobody who counts seconds writes 30000 or 120000, whereas 3600 and 86400
/// are round only as seconds.
fn timeout(draft: &mut Draft) {
    if !draft.takes_text("timeout") {
        return;
    }
    let is_milliseconds = |number: &u64| *number >= 5000 && number.is_multiple_of(1000);
    if let Some(milliseconds) = draft.take_number("timeout_ms", 0) {
        draft.set("timeout", format!("{milliseconds}ms"));
    } else if let Some(number) = draft.number("timeout").filter(is_milliseconds) {
        let seconds = number / 1000;
        draft.replace("timeout", format!("{seconds}s"));
        draft.note(format!(
            "timeout {number} was read as milliseconds: {seconds} s. Give a unit, as in \"5m\"."
        ));
    }
}

/// Other agents take a list of questions.
fn lone_question(draft: &mut Draft) {
    if let Some(list) = draft.take_if("questions", |list| list.as_array().is_some_and(|list| list.len() == 1))
    {
        draft.set("question", list[0]["question"].clone());
        draft.set("options", list[0]["options"].clone());
    }
}

/// Other agents start one child with each call.
fn lone_child(draft: &mut Draft) {
    if draft.get("agents").is_some() || draft.get("task").is_none() {
        // This was the `description` of the whole call.
        draft.take_if("name", Value::is_string);
        return;
    }
    if !(is_in_background(draft) && draft.hand_to("background_agent")) {
        let child = draft.take_all();
        draft.set("agents", json!([child]));
    }
}
