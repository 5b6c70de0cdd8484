//! A request before it is encoded, and the choices that all three encoders make alike.

use std::{borrow::Cow, ops::Range};

use serde_json::Value;

use super::search;
use crate::{
    config::{Dialect, Feature, Thinking},
    journal::{Reply, ToolCall},
    provider::{Content, Exchange, Model, Prompt, generation::openai_effort},
    storage::fingerprint,
};

const IMAGE_UNSEEN: &str = "[An image was left out here, because this model cannot see images.]";
/// The longest name of a tool that every provider accepts.
const LONGEST_NAME: usize = 64;

/// A prompt, and the form in which one model is to be sent it.
#[derive(Clone)]
pub struct Draft<'a> {
    pub model: &'a Model,
    pub prompt: Prompt<'a>,
    pub dialect: Dialect,
    /// An output limit that the provider has insisted on. It lowers the model's own.
    pub output_cap: Option<u64>,
}

/// A request without its conversation.
#[derive(PartialEq)]
pub struct Encoded {
    /// Relative to the provider's base URL.
    pub path: String,
    /// The value of `anthropic-beta`.
    pub beta: Option<&'static str>,
    pub fields: Value,
    /// The name of the list that holds the conversation, and the items that come before it there.
    pub list: &'static str,
    pub opening: Vec<Value>,
}

impl Encoded {
    pub fn output_limit(&self) -> Option<u64> {
        ["max_tokens", "max_completion_tokens", "max_output_tokens"]
            .iter()
            .find_map(|name| self.fields[name].as_u64())
    }

    pub fn is_streamed(&self) -> bool {
        self.fields["stream"] == true
    }
}

impl<'a> Draft<'a> {
    pub fn new(model: &'a Model, prompt: Prompt<'a>) -> Self {
        Self { model, prompt, dialect: model.provider.dialect.for_model(&model.id), output_cap: None }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.dialect.setting(feature).unwrap_or_else(|| feature.is_default_on(self.model.provider.api))
    }

    pub(super) fn offers_search(&self) -> bool {
        self.prompt.may_search && self.has(Feature::WebSearch)
    }

    /// Part of the conversation, without what this model cannot be sent.
    pub(super) fn exchanges(&self, parts: Range<usize>) -> Vec<Exchange<'a>> {
        let is_blind = !self.has(Feature::Images);
        let mut exchanges = self.prompt.conversation.exchanges(parts);
        for exchange in &mut exchanges {
            match exchange {
                Exchange::User(contents) => {
                    for content in
                        contents.iter_mut().filter(|content| is_blind && matches!(content, Content::Image(_)))
                    {
                        *content = Content::Text(IMAGE_UNSEEN.into());
                    }
                }
                Exchange::Model { native, results, .. } => {
                    native.take_if(|_| !self.has(Feature::ReasoningReplay));
                    // A server that is not offered the search may not know its blocks either.
                    native.take_if(|native| !self.offers_search() && search::is_in(native));
                    for result in results.iter_mut().filter(|_| is_blind) {
                        result.leave_out_image(IMAGE_UNSEEN);
                    }
                }
            }
        }
        exchanges
    }

    /// `limit`, lowered to the cap if there is one.
    pub(super) fn capped(&self, limit: Option<u64>) -> Option<u64> {
        limit.into_iter().chain(self.output_cap).min().filter(|_| self.has(Feature::OutputLimit))
    }

    /// The value of the field for the thinking level, on Chat and Responses.
    pub(super) fn effort(&self, level: Thinking) -> Option<String> {
        let level = if self.has(Feature::EffortsAboveHigh) { level } else { level.min(Thinking::High) };
        self.has(Feature::ReasoningEffort).then(|| openai_effort(&self.model.id, level))
    }

    pub(super) fn system_role(&self) -> &'static str {
        if self.has(Feature::DeveloperRole) { "developer" } else { "system" }
    }

    /// Claude's mark for the end of what to cache. An hour's cache costs more to write, so it is asked for only
    /// when the five-minute one may lapse, after which the whole prompt would be written again.
    pub(super) fn cache_mark(&self) -> Option<Value> {
        let mut mark = serde_json::json!({ "type": "ephemeral" });
        if self.prompt.may_pause && self.has(Feature::LongCache) {
            mark["ttl"] = "1h".into();
        }
        self.has(Feature::CacheControl).then_some(mark)
    }

    /// The id under which a call of `reply`, and the call's result, are sent.
    ///
    /// The model that made the call gets its own id back, because some ids carry meaning. Any other model gets
    /// one that every provider accepts.
    pub(super) fn call_id<'c>(&self, reply: &Reply, call: &'c ToolCall) -> Cow<'c, str> {
        let is_made_of = |others: &[u8]| {
            call.id.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
        };
        if self.has(Feature::ShortCallIds) {
            let is_short = call.id.len() == 9 && is_made_of(b"");
            return if is_short {
                call.id.as_str().into()
            } else {
                fingerprint(call.id.as_bytes())[..9].to_owned().into()
            };
        }
        if reply.model == self.model.name && self.has(Feature::OwnCallIds) {
            // Kimi reads a call's name from its id, `NAME:N`, and may count from zero in each reply. Any other
            // repeated id is sent as rouse's replacement, since servers refuse repeats even of their own making.
            let names_the_tool =
                |id: &&str| id.rsplit_once(':').is_some_and(|(name, _)| name.ends_with(&call.name));
            return call.wire_id.as_deref().filter(names_the_tool).unwrap_or(&call.id).into();
        }
        if call.id.len() <= 40 && is_made_of(b"_-") {
            return call.id.as_str().into();
        }
        format!("call_{}", fingerprint(call.id.as_bytes())).into()
    }

    /// The items of a reply's native form, in which those that `is_call` selects have their id in `id_field`.
    pub(super) fn replayed(
        &self,
        reply: &Reply,
        native: Option<&Value>,
        is_call: impl Fn(&Value) -> bool,
        id_field: &str,
    ) -> Option<Vec<Value>> {
        let mut items = native?.as_array()?.clone();
        for (item, call) in items.iter_mut().filter(|item| is_call(item)).zip(reply.calls()) {
            item[id_field] = self.call_id(reply, call).into();
            item["name"] = call_name(call).into();
        }
        Some(items)
    }
}

/// A call's name in a form that every provider accepts. A model can make up any name, and one that a provider
/// refuses would fail every later request.
pub(super) fn call_name(call: &ToolCall) -> String {
    let accepted = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if call.name.is_empty() {
        "unnamed".into()
    } else {
        call.name.chars().map(accepted).take(LONGEST_NAME).collect()
    }
}
