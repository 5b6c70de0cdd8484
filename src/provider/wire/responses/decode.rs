//! Reading a Responses stream.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::{
    journal::{Block, Stop, ToolCall, Usage, WebSearch},
    provider::{
        Failure, OnDelta,
        lenient::{count_of, items_of, text_of},
        wire::{Decoded, Decoder, PART_SIZE, Spent, argument_text, arguments_of, ending, meaning_of, search},
    },
    rpc::Channel,
};

#[derive(Default)]
pub struct Stream {
    /// The finished items, each with its place in the output.
    items: Vec<(u64, Value)>,
    /// The ids of the calls that were announced.
    calls_begun: HashSet<String>,
    /// What the deltas held, for servers that do not repeat it in the items. Arguments are by item id.
    text: String,
    arguments: HashMap<String, String>,
    /// The terminal event's `response`, and why the reply ended.
    end: Option<(Value, Stop)>,
    usage: Usage,
    items_size: usize,
    deltas_size: usize,
    /// The size of the deltas since the last item, which the next item will repeat.
    open_size: usize,
}

impl Stream {
    fn end(&mut self, response: Value, status: &str) -> Result<(), Failure> {
        let usage = &response["usage"];
        let cache_read = count_of(&usage["input_tokens_details"]["cached_tokens"]);
        let cache_write = count_of(&usage["input_tokens_details"]["cache_write_tokens"]);
        let input = count_of(&usage["input_tokens"]).saturating_sub(cache_read + cache_write);
        self.usage =
            Usage { input, output: count_of(&usage["output_tokens"]), cache_read, cache_write, cost: 0.0 };
        let stop = match status {
            "failed" => return Err(Failure::in_stream(&json!({ "error": response["error"] }))),
            "incomplete" => {
                ending::stop(response["incomplete_details"]["reason"].as_str().unwrap_or("length"))
            }
            status => ending::stop(status),
        };
        self.items_size = self.items_size.max(response["output"].to_string().len());
        self.end = Some((response, stop?));
        Ok(())
    }

    /// The reply's items in order, each once. Some servers give them only at the end, and others never there.
    fn items(&mut self, response: &Value) -> Vec<Value> {
        self.items.sort_by_key(|(place, _)| *place);
        let with_arguments = |mut item: Value| {
            if item["type"] == "function_call" {
                let given = Some(arguments_of(&item["arguments"]).into_owned()).filter(|it| !it.is_empty());
                let streamed = || self.arguments.get(text_of(&item["id"])).cloned();
                item["arguments"] = given.or_else(streamed).unwrap_or_default().into();
            }
            item
        };
        let streamed = without_repeats(self.items.drain(..).map(|(_, item)| with_arguments(item)));
        let listed = without_repeats(items_of(&response["output"]).iter().cloned().map(with_arguments));
        let mut items = if listed.len() > streamed.len() { listed } else { streamed };
        // LiteLLM gives the encrypted reasoning only at the end.
        let encrypted: HashMap<&str, &Value> = (items_of(&response["output"]).iter())
            .filter_map(|item| Some((item["id"].as_str()?, item.get("encrypted_content")?)))
            .collect();
        for item in items.iter_mut().filter(|item| item["encrypted_content"].is_null()) {
            if let Some(content) = encrypted.get(text_of(&item["id"])) {
                item["encrypted_content"] = (*content).clone();
            }
        }
        if !self.text.is_empty() && items.iter().all(|item| item["type"] != "message") {
            let content = json!([{ "type": "output_text", "text": self.text, "annotations": [] }]);
            let message = json!({ "type": "message", "role": "assistant", "content": content });
            items.insert(items.iter().position(is_call).unwrap_or(items.len()), message);
        }
        items
    }
}

impl Decoder for Stream {
    fn event(&mut self, mut event: Value, on_delta: OnDelta) -> Result<bool, Failure> {
        let response = event.get_mut("response").map(Value::take).unwrap_or_default();
        let (kind, delta, item) = (text_of(&event["type"]), text_of(&event["delta"]), &event["item"]);
        self.deltas_size += delta.len();
        self.open_size += delta.len();
        match kind.strip_prefix("response.").unwrap_or(kind) {
            "output_text.delta" | "refusal.delta" => {
                self.text += delta;
                on_delta(Channel::Text, delta);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => on_delta(Channel::Thinking, delta),
            "reasoning_summary_part.added" if count_of(&event["summary_index"]) > 0 => {
                self.open_size += PART_SIZE;
                on_delta(Channel::Thinking, "\n\n");
            }
            "function_call_arguments.delta" => {
                let arguments = self.arguments.entry(text_of(&event["item_id"]).to_owned());
                *arguments.or_insert_with_key(|id| {
                    self.items_size += PART_SIZE + id.len();
                    String::new()
                }) += delta;
            }
            "output_item.added" if item["type"] == "web_search_call" => {
                self.items_size += PART_SIZE;
                search::announce(on_delta);
            }
            "output_item.added" if is_call(item) => {
                let id = text_of(&item["call_id"]);
                self.items_size += PART_SIZE + id.len();
                self.calls_begun.insert(id.to_owned());
            }
            "output_item.done" => {
                (self.items_size, self.open_size) = (self.items_size + PART_SIZE + item.to_string().len(), 0);
                self.items.push((count_of(&event["output_index"]), item.clone()));
            }
            // Gateways say `completed` of the stream, whatever became of the response.
            "completed" | "done" => {
                let status = response["status"].as_str().filter(|status| *status != "in_progress");
                let status = status.unwrap_or("completed").to_owned();
                self.end(response, &status)?;
            }
            status @ ("incomplete" | "failed" | "cancelled") => self.end(response, status)?,
            _ => {}
        }
        Ok(self.end.is_some())
    }

    fn whole(&mut self, body: Value, on_delta: OnDelta) -> Result<(), Failure> {
        self.event(json!({ "type": "response.completed", "response": body }), on_delta).map(drop)
    }

    fn size(&self) -> usize {
        self.deltas_size.max(self.items_size + self.open_size)
    }

    fn spent(&self) -> Spent {
        self.usage.into()
    }

    fn finish(mut self: Box<Self>) -> Result<Decoded, Failure> {
        let (response, stop) = self.end.take().ok_or_else(Failure::truncated_stream)?;
        let items = self.items(&response);
        let parts = items.iter().flat_map(|item| items_of(&item["content"]));
        let cited = search::cited(parts.flat_map(|part| search::sources(&part["annotations"])));
        let blocks: Vec<Block> = items.iter().filter_map(block).chain(cited).collect();
        // Opening a page and looking through it cost nothing.
        let searches = items.iter().filter(|item| item["action"]["type"] == "search").count() as u64;
        if stop == Stop::Finished
            && items.iter().filter(|item| is_call(item)).count() < self.calls_begun.len()
        {
            return Err(Failure::truncated_stream());
        }

        // The native form is dropped if sending it back would fail. The API rejects a reasoning item that no
        // other item follows, and strict servers reject malformed arguments.
        let dangling = items.last().is_none_or(|item| item["type"] == "reasoning");
        let malformed = |block: &Block| matches!(block, Block::Call(call) if argument_text(&call.arguments) != call.arguments);
        let native = if dangling || blocks.iter().any(malformed) { Value::Null } else { items.into() };
        Ok(Decoded { blocks, native, spent: Spent { searches, ..self.spent() }, stop })
    }
}

/// Drops an item that comes again, so that no call runs twice. A repeated call may have a new item id.
fn without_repeats(items: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut seen = HashSet::new();
    let identity = |item: &Value| match text_of(&item["call_id"]) {
        "" => item.clone(),
        id => json!([id, item["name"], meaning_of(text_of(&item["arguments"])), item["input"]]),
    };
    items.filter(|item| item.is_object() && seen.insert(identity(item))).collect()
}

pub(super) fn is_call(item: &Value) -> bool {
    item["type"] == "function_call" || item["type"] == "custom_tool_call"
}

fn block(item: &Value) -> Option<Block> {
    let field = |name: &str| text_of(&item[name]).to_owned();
    let texts = |list: &str| {
        let parts = items_of(&item[list]).iter();
        parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect::<Vec<_>>()
    };
    match text_of(&item["type"]) {
        "message" => Some(Block::Text { text: texts("content").concat() }),
        "reasoning" => {
            Some(Block::Thinking { text: [texts("summary"), texts("content")].concat().join("\n\n") })
        }
        "web_search_call" => {
            let action = &item["action"];
            let about =
                [&action["query"], &action["queries"][0], &action["url"]].into_iter().find_map(Value::as_str);
            Some(Block::Search(WebSearch {
                id: field("id"),
                query: about.unwrap_or_default().to_owned(),
                found: search::sources(&action["sources"]).collect(),
                error: (item["status"] == "failed").then(|| "the search failed".to_owned()),
            }))
        }
        "custom_tool_call" => Some(Block::Call(ToolCall {
            id: field("call_id"),
            name: field("name"),
            arguments: json!({ "input": field("input") }).to_string(),
            ..ToolCall::default()
        })),
        "function_call" => Some(Block::Call(ToolCall {
            id: field("call_id"),
            name: field("name"),
            arguments: field("arguments"),
            ..ToolCall::default()
        })),
        _ => None,
    }
}
