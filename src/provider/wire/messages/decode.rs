//! Reading a Messages stream.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::search;
use crate::{
    journal::{Block, Stop, ToolCall},
    provider::{
        Failure, OnDelta, Remedy,
        lenient::{count_of, items_of, text_of},
        wire::{
            Decoded, Decoder, PART_SIZE, Spent, append, argument_object, ending, meaning_of, push,
            search::{announce, cited, sources},
        },
    },
    rpc::Channel,
    text,
};

#[derive(Default)]
pub struct Stream {
    /// In the order in which they began. Some gateways give every block the same index.
    parts: Vec<Part>,
    spent: Spent,
    stop: Option<Stop>,
    complete: bool,
    size: usize,
}

struct Part {
    index: u64,
    block: Value,
    /// The arguments of a tool call, so far.
    arguments: String,
}

impl Stream {
    fn begin(&mut self, index: u64, block: Value) {
        self.size += PART_SIZE + block.to_string().len();
        self.parts.push(Part { index, block, arguments: String::new() });
    }

    /// Reads the reason for stopping from a message, or from the delta of one.
    fn update_stop(&mut self, message: &Value) -> Result<(), Failure> {
        if let Some(reason) = message["stop_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.stop = Some(ending::stop(reason)?);
        }
        // A reply has no place for the explanation, which is what the user needs in order to go on.
        match message["stop_details"]["explanation"].as_str().filter(|_| self.stop == Some(Stop::Refused)) {
            Some(why) => Err(Failure::new(
                Remedy::None,
                format!("the model refused to go on: {}", text::head(why, 1000)),
            )),
            None => Ok(()),
        }
    }

    fn update_usage(&mut self, usage: &Value) {
        let Spent { usage: totals, long_cache_write, searches } = &mut self.spent;
        *searches = usage["server_tool_use"]["web_search_requests"].as_u64().unwrap_or(*searches);
        for (field, total) in [
            ("input_tokens", &mut totals.input),
            ("output_tokens", &mut totals.output),
            ("cache_read_input_tokens", &mut totals.cache_read),
            ("cache_creation_input_tokens", &mut totals.cache_write),
        ] {
            *total = usage[field].as_u64().unwrap_or(*total);
        }
        let long = usage["cache_creation"]["ephemeral_1h_input_tokens"].as_u64();
        *long_cache_write = long.unwrap_or(*long_cache_write);
    }

    fn cite(&mut self, index: u64, citation: &Value) {
        let Some(part) = self.parts.iter_mut().rfind(|part| part.index == index) else { return };
        self.size += citation.to_string().len();
        push(&mut part.block["citations"], citation.clone());
    }

    fn extend(&mut self, index: u64, delta: &Value, on_delta: OnDelta) {
        let (kind, field, channel) = match text_of(&delta["type"]) {
            "text_delta" => ("text", "text", Some(Channel::Text)),
            "thinking_delta" => ("thinking", "thinking", Some(Channel::Thinking)),
            "signature_delta" => ("thinking", "signature", None),
            "input_json_delta" => ("tool_use", "partial_json", None),
            "citations_delta" => return self.cite(index, &delta["citation"]),
            _ => return,
        };
        let piece = text_of(&delta[field]);
        let is_owner = |part: &Part| part.index == index && text_of(&part.block["type"]).ends_with(kind);
        // A gateway may not announce a block, or may announce one kind and then stream another.
        if channel.is_some() && !self.parts.iter().rev().any(is_owner) {
            self.begin(index, json!({ "type": kind }));
        }
        let Some(part) = self.parts.iter_mut().rfind(|part| is_owner(part)) else { return };
        self.size += piece.len();
        match kind {
            "tool_use" => part.arguments += piece,
            _ => append(&mut part.block[field], piece),
        }
        if let Some(channel) = channel {
            on_delta(channel, piece);
        }
    }
}

impl Decoder for Stream {
    fn event(&mut self, event: Value, on_delta: OnDelta) -> Result<bool, Failure> {
        let index = count_of(&event["index"]);
        match text_of(&event["type"]) {
            "message_start" => {
                // A gateway that retries on its own starts the message again.
                self.parts.clear();
                self.update_usage(&event["message"]["usage"]);
            }
            "content_block_start" if event["content_block"].is_object() => {
                self.begin(index, event["content_block"].clone());
                if event["content_block"]["type"] == search::USE {
                    announce(on_delta);
                }
            }
            "content_block_delta" => self.extend(index, &event["delta"], on_delta),
            "message_delta" => {
                self.update_usage(&event["usage"]);
                self.update_stop(&event["delta"])?;
            }
            "message_stop" => self.complete = true,
            _ => {}
        }
        Ok(self.complete)
    }

    fn whole(&mut self, body: Value, _: OnDelta) -> Result<(), Failure> {
        for (index, block) in (0..).zip(items_of(&body["content"])).filter(|(_, block)| block.is_object()) {
            self.begin(index, block.clone());
        }
        self.update_usage(&body["usage"]);
        self.complete = true;
        self.update_stop(&body)
    }

    fn size(&self) -> usize {
        self.size
    }

    fn spent(&self) -> Spent {
        self.spent
    }

    fn finish(self: Box<Self>) -> Result<Decoded, Failure> {
        if !self.complete {
            return Err(Failure::truncated_stream());
        }
        let mut blocks = Vec::new();
        let (mut native, mut citations, mut follows_citation) = (Vec::new(), Vec::new(), false);
        for Part { mut block, mut arguments, .. } in without_repeats(self.parts) {
            let field = |name: &str| text_of(&block[name]).to_owned();
            let replayable = match field("type").as_str() {
                "text" => {
                    // A cited passage is a block of its own, even in the middle of a sentence.
                    let is_cited = !items_of(&block["citations"]).is_empty();
                    match blocks.last_mut().filter(|_| is_cited || follows_citation) {
                        Some(Block::Text { text }) => *text += &field("text"),
                        _ => blocks.push(Block::Text { text: field("text") }),
                    }
                    follows_citation = is_cited;
                    citations.extend(sources(&block["citations"]));
                    !field("text").trim().is_empty()
                }
                search::USE if !arguments.is_empty() => {
                    block["input"] = argument_object(&arguments);
                    true
                }
                search::RESULT => {
                    blocks.push(Block::Search(search::ended_by(&block, &native)));
                    true
                }
                "thinking" => {
                    blocks.push(Block::Thinking { text: field("thinking") });
                    !field("signature").is_empty()
                }
                "tool_use" => {
                    let (id, name) = (field("id"), field("name"));
                    if arguments.is_empty() {
                        arguments = block.get("input").map_or("{}".into(), Value::to_string);
                    }
                    block["input"] = argument_object(&arguments);
                    blocks.push(Block::Call(ToolCall { id, name, arguments, ..ToolCall::default() }));
                    true
                }
                _ => true,
            };
            if replayable {
                native.push(block);
            }
        }
        blocks.extend(cited(citations));
        let native = Value::from(native);
        // The native form is stored only if it holds blocks that cannot be rebuilt, such as signed thinking.
        let opaque =
            items_of(&native).iter().any(|block| !matches!(text_of(&block["type"]), "text" | "tool_use"));
        Ok(Decoded {
            blocks,
            native: if opaque { native } else { Value::Null },
            spent: self.spent,
            stop: self.stop.unwrap_or(Stop::Finished),
        })
    }
}

/// Keeps one part for a call that was announced more than once, so that it does not run twice.
fn without_repeats(parts: Vec<Part>) -> Vec<Part> {
    let call = |part: &Part| {
        let [id, name] = ["id", "name"].map(|field| text_of(&part.block[field]).to_owned());
        let arguments = match &part.block["input"] {
            input @ Value::Object(_) if part.arguments.is_empty() => input.clone(),
            _ => meaning_of(&part.arguments),
        };
        (part.block["type"] == "tool_use").then_some(((id, name), arguments))
    };
    let none = json!({});
    let filled: HashSet<_> = parts
        .iter()
        .filter_map(call)
        .filter(|(_, arguments)| *arguments != none)
        .map(|(call, _)| call)
        .collect();
    let mut seen = HashSet::new();
    let is_kept = |part: &Part| {
        call(part).is_none_or(|(call, arguments)| {
            let is_placeholder = arguments == none && !call.0.is_empty() && filled.contains(&call);
            !is_placeholder && seen.insert((call, arguments))
        })
    };
    parts.into_iter().filter(is_kept).collect()
}
