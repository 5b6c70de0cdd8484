//! Reads the tool names and arguments that models learned from other agents as rouse's own.
//!
//! None of this is advertised. Only what has a plain meaning is translated, and the rest is left for the tool
//! to refuse. A name that a tool or its schema really has is never taken for an alias.

mod arguments;
mod draft;
mod shell;
mod table;

pub use arguments::read;
pub use draft::Reading;
use serde_json::{Value, json};
use table::Row;

/// The one tool through which every MCP server is used.
pub const MCP: &str = "mcp";
/// Other agents give each of a server's tools a name of its own: `mcp__SERVER__TOOL`.
pub const MCP_PREFIX: &str = "mcp__";

/// Whether a list of tools, in the names of any agent, takes in `tool`. In a list, `edit` and `apply_patch`
/// are one.
pub fn is_listed(tool: &str, list: &[impl AsRef<str>]) -> bool {
    list.iter().map(AsRef::as_ref).any(|name| is_same(name, tool) || listed_name(name) == Some(tool))
}

/// Rouse's name for an entry in a list of tools, such as `find` for `Glob`.
pub fn listed_name(name: &str) -> Option<&'static str> {
    row(name).map(|row| if row.tool == "apply_patch" { "edit" } else { row.tool })
}

/// The index of the one among `tools` that a call of `name` means.
pub fn find(name: &str, tools: &[&str]) -> Option<usize> {
    // OpenAI's models see their tools in a namespace, and sometimes write it out.
    let bare = name.strip_prefix("functions.").unwrap_or(name);
    let exactly = |name: &str| tools.iter().position(|tool| *tool == name);
    exactly(name)
        .or_else(|| tools.iter().position(|tool| is_same(tool, bare)))
        .or_else(|| exactly(row(bare)?.tool))
        .or_else(|| split_mcp_name(bare).and(exactly(MCP)))
}

/// The arguments for `tool`, of a call that the model made by `name`.
pub fn unfold(name: &str, tool: &str, arguments: Value) -> Value {
    match split_mcp_name(name.strip_prefix("functions.").unwrap_or(name)).filter(|_| tool == MCP) {
        Some((server, tool)) => json!({ "server": server, "tool": tool, "arguments": arguments }),
        None => arguments,
    }
}

/// The server and its tool or prompt.
pub fn split_mcp_name(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(MCP_PREFIX)?.split_once("__")
}

/// The arguments of a right call of a built-in tool.
pub fn example(tool: &str) -> Option<&'static str> {
    own_row(tool).map(|row| row.example)
}

fn row(name: &str) -> Option<&'static Row> {
    table::ROWS.iter().find(|row| is_same(row.tool, name) || is_among(name, row.names))
}

fn own_row(tool: &str) -> Option<&'static Row> {
    table::ROWS.iter().find(|row| row.tool == tool)
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|other| is_same(name, other))
}

/// Whether two names differ only as `oldText`, `old_text` and `OldText` do.
fn is_same(a: &str, b: &str) -> bool {
    let [a, b] =
        [a, b].map(|name| name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase()));
    a.eq(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_use_any_agents_names() {
        let list = ["Read", "Glob", "run_shell_command", "apply_patch", "My_Tool"];
        let tools = ["read", "find", "bash", "edit", "my_tool", "write", "grep"];
        assert_eq!(tools.map(|tool| is_listed(tool, &list)), [true, true, true, true, true, false, false]);
    }

    #[test]
    fn a_tool_that_has_the_name_wins_over_an_alias() {
        let tools = ["read", "find", "glob", "Read"];
        let found =
            ["Read", "READ", "Glob", "read_file", "functions.find", "Bash"].map(|name| find(name, &tools));
        assert_eq!(found, [Some(3), Some(0), Some(2), Some(0), Some(1), None]);
    }
}
