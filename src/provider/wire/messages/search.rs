//! Anthropic's web search. A search that is made beside a call of rouse's stays open until the next reply, which
//! begins with its result.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{
    journal::{WEB_SEARCH, WebSearch},
    provider::{lenient::text_of, wire::search::sources},
};

pub const USE: &str = "server_tool_use";
pub const RESULT: &str = "web_search_tool_result";
const MOST_PER_REQUEST: u32 = 5;

/// A role, and its content.
pub type Message = (&'static str, Vec<Value>);

pub fn tool() -> Value {
    json!({ "type": "web_search_20250305", "name": WEB_SEARCH, "max_uses": MOST_PER_REQUEST })
}

/// The search that a block of the type [`RESULT`] ends. `earlier` are the reply's blocks before it.
pub fn ended_by(result: &Value, earlier: &[Value]) -> WebSearch {
    let begun = earlier.iter().rfind(|block| block["id"] == result["tool_use_id"]);
    WebSearch {
        id: text_of(&result["tool_use_id"]).to_owned(),
        query: begun.map_or("", |block| text_of(&block["input"]["query"])).to_owned(),
        found: sources(&result["content"]).collect(),
        error: result["content"]["error_code"].as_str().map(|code| code.replace('_', " ")),
    }
}

/// Brings the history into a form that the API accepts. Between an open search and its result only tool results
/// may come, so whatever else was said meanwhile moves into the last of those. A half of a search whose other
/// half is lost, as after a compaction or an interruption, is left out.
///
/// `is_end` is true if the conversation ends with these messages, so that a search may still be open.
pub fn settle(messages: Vec<Message>, is_end: bool) -> Vec<Message> {
    let ids = |kind: &str, field: &str| -> HashSet<String> {
        let blocks = messages.iter().flat_map(|(_, content)| content).filter(|block| block["type"] == kind);
        blocks.map(|block| text_of(&block[field]).to_owned()).collect()
    };
    let (begun, ended) = (ids(USE, "id"), ids(RESULT, "tool_use_id"));
    let (last_reply, count) = (messages.iter().rposition(|(role, _)| *role == "assistant"), messages.len());
    let (mut settled, mut is_open): (Vec<Message>, _) = (Vec::new(), false);
    for (index, (role, mut content)) in messages.into_iter().enumerate() {
        if role == "assistant" {
            let has_call = content.iter().any(|block| block["type"] == "tool_use");
            let may_go_on = is_end && Some(index) == last_reply && (has_call || index + 1 == count);
            content.retain(|block| match text_of(&block["type"]) {
                USE => may_go_on || ended.contains(text_of(&block["id"])),
                RESULT => begun.contains(text_of(&block["tool_use_id"])),
                _ => true,
            });
            let is_ended = |block: &Value| content.iter().any(|other| other["tool_use_id"] == block["id"]);
            is_open = content.iter().any(|block| block["type"] == USE && !is_ended(block));
        } else if is_open
            && let Some(("user", results)) = settled.last_mut()
            && let Some(result) = results.last_mut()
        {
            add_to_result(result, content);
            continue;
        }
        settled.push((role, content));
    }
    settled.retain(|(_, content)| !content.is_empty());
    drop_stray_citations(&mut settled);
    settled
}

/// The API refuses a citation of a page that none of the request's results holds. Rounds are encoded apart and must
/// come out the same in any company, so the pages of earlier rounds do not count.
fn drop_stray_citations(messages: &mut [Message]) {
    let mut pages = HashSet::new();
    for (_, content) in messages {
        let has = |kinds: &[&str]| content.iter().any(|block| kinds.contains(&text_of(&block["type"])));
        if has(&["tool_use"]) && !has(&[USE, RESULT]) {
            pages.clear();
        }
        for block in content {
            if block["type"] == RESULT {
                pages.extend(sources(&block["content"]).map(|page| page.url));
            } else if sources(&block["citations"]).any(|page| !pages.contains(&page.url)) {
                block.as_object_mut().map(|fields| fields.shift_remove("citations"));
            }
        }
    }
}

fn add_to_result(result: &mut Value, said: Vec<Value>) {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let mut blocks = match result["content"].take() {
        Value::Array(blocks) => blocks,
        plain => vec![text(text_of(&plain))],
    };
    blocks.push(text("[The result ends here. What follows came with it, from the user or from rouse.]"));
    // An error's content can only be text.
    result["is_error"] =
        (result["is_error"] == true && said.iter().all(|block| block["type"] == "text")).into();
    result["content"] = blocks.into_iter().chain(said).collect();
}
