//! Reads entries of format 1 as entries of the present format. The file itself is never rewritten.
//!
//! Format 1 stored only the text that the model read, so the facts that later formats keep as fields are
//! recovered from that text. A journal that began in format 1 may go on in a later one, so each step applies
//! only to an entry that lacks the newer fields.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use crate::text;

/// The arguments that say most about a call, in order.
const TITLE_ARGUMENTS: &[&str] =
    &["command", "action", "task", "pattern", "path", "symbol", "id", "ids", "text", "keys", "expect"];

/// Each splits a work update into rouse's own sentences and the `body` that the work produced.
static UPDATES: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let job = concat!(
        r#"(?s)^(?:The user ran: .*?\n)?Job "[^\n]*?" \(j\w+\) [^\n]*?(?: with code (?<code>\d+)[^\n]*)?\nLog: [^\n]*\n"#,
        r"(?:(?:Its worker died|It left processes|The log reached|It seems to be waiting)[^\n]*\n)*",
        r"(?:\(no output\)|(?<cut>The output is [^\n]*It ends:\n))?(?<body>.*)",
    );
    let child = concat!(
        r"(?s)^### \[[^\n]*\nid: \w+\n\n(?:Error: (?<error>.*?)\n\n)?",
        r"(?:\(It wrote no answer\.\)|It was interrupted, having written:\n)?(?<body>.*)",
    );
    let function = r#"(?s)^Function "[^\n]*\n(?<body>.*)"#;
    [job, child, function].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
});

#[derive(Default)]
pub struct FromFormat1 {
    /// The `path` argument of each call so far, by call id. A format 1 diff does not name its file.
    paths: HashMap<String, Value>,
}

impl FromFormat1 {
    pub fn upgrade(&mut self, entry: &mut Value) {
        match entry["type"].as_str() {
            Some("reply") => {
                let blocks = entry["blocks"].as_array_mut().into_iter().flatten();
                for call in blocks.filter(|block| block["type"] == "call" && block["kind"].is_null()) {
                    self.describe_call(call);
                }
            }
            Some("tool_result") => self.split_diff(entry),
            Some("news") if entry["news"].is_object() && entry["news"]["body"].is_null() => {
                split_update(&mut entry["news"]);
            }
            _ => {}
        }
    }

    fn describe_call(&mut self, call: &mut Value) {
        let written = call["arguments"].as_str().unwrap_or_default();
        let arguments: Value = serde_json::from_str(written).unwrap_or_default();
        call["title"] = title(written, &arguments).into();
        call["kind"] = json!(match call["name"].as_str() {
            Some("read") => "read",
            Some("grep" | "find" | "ls" | "lsp") => "search",
            Some("edit" | "write") => "edit",
            Some("bash" | "background_monitor") => "execute",
            Some("spawn_agents" | "background_agent") => "delegate",
            _ => "other",
        });
        if let (Some(id), path @ Value::String(_)) = (call["id"].as_str(), &arguments["path"]) {
            self.paths.insert(id.to_owned(), path.clone());
        }
    }

    fn split_diff(&self, result: &mut Value) {
        let Some(diff) = result["output"]["diff"].as_str() else { return };
        let mut hunks: Vec<String> = Vec::new();
        for line in diff.split_inclusive('\n') {
            match hunks.last_mut() {
                Some(hunk) if !line.starts_with("@@") => hunk.push_str(line),
                _ => hunks.push(line.to_owned()),
            }
        }
        let path = result["call"].as_str().and_then(|call| self.paths.get(call)).cloned();
        result["output"]["diffs"] = json!([{ "path": path.unwrap_or("".into()), "hunks": hunks }]);
    }
}

fn title(written: &str, arguments: &Value) -> String {
    let words = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    };
    let words: Vec<String> =
        TITLE_ARGUMENTS.iter().filter_map(|name| arguments.get(name)).map(words).collect();
    match &arguments["agents"] {
        Value::Array(agents) => text::count(agents.len(), "agent"),
        _ if words.is_empty() => text::headline(written.trim_start_matches("{}"), 100),
        _ => text::headline(&words.join(" "), 300),
    }
}

fn split_update(update: &mut Value) {
    let text = update["text"].as_str().unwrap_or_default().to_owned();
    let Some(parts) = UPDATES.iter().find_map(|pattern| pattern.captures(&text)) else { return };
    let part = |name| parts.name(name).map(|part| part.as_str());
    let (status, body) = text.split_at(text.len() - parts["body"].len());
    update["text"] = status.into();
    update["body"] = body.into();
    if let Some(outcome) = update["outcome"].as_object_mut() {
        outcome.insert("code".into(), json!(part("code").and_then(|code| code.parse::<i32>().ok())));
        outcome.insert("error".into(), json!(part("error")));
        outcome.insert("truncated".into(), json!(part("cut").is_some()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_gives_up_its_facts_and_keeps_its_text() {
        let job = "Job \"sh\" (j123456)";
        for (status, body, code, error) in [
            (
                format!("{job} exited with code 3 after 1s\nLog: /l\n"),
                "Log: mine\nout",
                json!(3),
                json!(null),
            ),
            (
                format!("{job} was killed on signal SIGTERM (15) after 1s\nLog: /l\n(no output)"),
                "",
                json!(null),
                json!(null),
            ),
            (
                format!("The user ran: a\nb\n{job} exited with code 0 after 1s\nLog: /l\n"),
                "out",
                json!(0),
                json!(null),
            ),
            (
                "### [a] completed\nid: a123456\n\n".to_owned(),
                "Yes.\n\nError: none",
                json!(null),
                json!(null),
            ),
            (
                "### [a] failed\nid: a123456\n\nError: 400\n\n(It wrote no answer.)".to_owned(),
                "",
                json!(null),
                json!("400"),
            ),
        ] {
            let mut entry =
                json!({ "type": "news", "news": { "text": format!("{status}{body}"), "outcome": {} } });
            FromFormat1::default().upgrade(&mut entry);
            let outcome = json!({ "code": code, "error": error, "truncated": false });
            assert_eq!(entry["news"], json!({ "text": status, "body": body, "outcome": outcome }));
        }
    }
}
