//! What the formats' web searches share.

use std::collections::HashSet;

use serde_json::Value;

use crate::{
    journal::{Block, Source},
    provider::{
        OnDelta,
        lenient::{items_of, text_of},
    },
    rpc::Channel,
};

/// In dollars, at both Anthropic and OpenAI. The catalog has no such price.
pub const PRICE: f64 = 0.01;

/// Shows that a search has begun, since nothing else is streamed while it runs.
pub fn announce(on_delta: OnDelta) {
    on_delta(Channel::Thinking, "\nSearching the web");
}

/// The pages in a list of results or citations.
pub fn sources(list: &Value) -> impl Iterator<Item = Source> {
    let source = |item: &Value| {
        Some(Source { url: item["url"].as_str()?.into(), title: text_of(&item["title"]).into() })
    };
    items_of(list).iter().filter_map(source)
}

/// The block that names each cited page once, if there is any.
pub fn cited(citations: impl IntoIterator<Item = Source>) -> Option<Block> {
    let mut seen = HashSet::new();
    let sources: Vec<Source> =
        citations.into_iter().filter(|source| seen.insert(source.url.clone())).collect();
    (!sources.is_empty()).then_some(Block::Cited { sources })
}

/// Whether a reply's native form holds any part of a search.
pub fn is_in(native: &Value) -> bool {
    let kinds = ["server_tool_use", "web_search_tool_result", "web_search_call"];
    items_of(native).iter().any(|item| kinds.contains(&text_of(&item["type"])))
}
