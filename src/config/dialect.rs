//! How a server departs from the standard form of its API: the `dialect` table of a provider.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    Chat,
    Responses,
    Messages,
}

/// A feature that the table does not name has the default of the provider's API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dialect {
    /// Fields to merge into every request. A refusal never removes them.
    pub extra_body: Map<String, Value>,
    /// Exceptions for the models whose id contains the key, in any letter case. The longest key wins.
    models: BTreeMap<String, Dialect>,
    #[serde(flatten)]
    features: BTreeMap<Feature, bool>,
}

/// Something about a request that one server needs and another refuses.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Feature {
    /// The thinking level is sent, in the field that the API has for it.
    ReasoningEffort,
    /// `xhigh` and `max` are sent as they are, and not as `high`.
    EffortsAboveHigh,
    /// Chat: the level goes in `reasoning.effort`, and not in `reasoning_effort`.
    ReasoningObject,
    /// Chat and Messages: `thinking.type` turns thinking on or off.
    ThinkingType,
    /// Chat: `reasoning.enabled` turns thinking on or off.
    ReasoningEnabled,
    /// Chat: `chat_template_kwargs.enable_thinking` turns thinking on or off.
    EnableThinking,
    /// Chat: `thinking.clear_thinking` is false, so that the model is shown its earlier thinking.
    KeepThinking,
    /// Messages: the model is given a level, and not a budget of tokens. Unless set, this follows from its id.
    AdaptiveThinking,
    /// Messages: `thinking.block_binding` is sent to the models that sign their history.
    ThinkingBinding,
    /// Responses and Messages: a readable summary of the thinking is asked for.
    ReasoningSummary,
    /// Responses: `include` asks for the encrypted reasoning.
    EncryptedReasoning,
    /// A model is sent its earlier reasoning, in the form in which it gave it.
    ReasoningReplay,
    /// Chat: every assistant message has `reasoning_content`.
    AlwaysReasoningContent,
    /// Chat: a reply's first call has a thought signature, even if another model made the call.
    CallSignature,

    /// The reply is streamed.
    Stream,
    /// Chat: `stream_options` asks for token counts.
    StreamOptions,
    /// Chat: `tool_stream` asks for calls to be streamed too.
    ToolStream,
    /// Chat and Responses: the output limit is sent.
    OutputLimit,
    /// Chat: the output limit is named `max_completion_tokens`, and not `max_tokens`.
    MaxCompletionTokens,

    /// Chat and Responses: `prompt_cache_key` is sent. On Chat, `store: false` goes with it.
    CacheKey,
    /// Chat and Messages: `cache_control` marks what to cache.
    CacheControl,
    /// `cache_control` asks for an hour when the next request may be late.
    LongCache,

    /// Images are sent. Otherwise a line of text stands in for each.
    Images,
    /// Chat and Responses: the system prompt has the role `developer`.
    DeveloperRole,
    /// Chat: the user and the model take strict turns, and no user message follows a tool result.
    AlternateRoles,
    /// Chat: a message that holds only calls has the content `null`, and not `""`.
    NullContent,
    /// A model is sent the ids that it gave its calls, whatever their form.
    OwnCallIds,
    /// Every call id is nine letters or digits.
    ShortCallIds,
    /// Responses: the tools go in an `additional_tools` item of the input.
    ToolsInInput,
    /// Responses: from GPT-5 on, a tool that has a grammar takes raw text, and not JSON.
    CustomTools,
    /// Responses and Messages: the provider's own search is offered, if the settings turn searching on.
    WebSearch,
    /// Messages: the request has the form of Vertex AI's `rawPredict`, with the model in the URL.
    RawPredict,
}

impl Dialect {
    /// Applies the settings of `over`, which win over these.
    pub fn overlay(&mut self, over: &Self) {
        for (feature, is_on) in &over.features {
            self.set(*feature, *is_on);
        }
        self.extra_body.extend(over.extra_body.clone());
        for (key, exceptions) in &over.models {
            self.models.entry(key.clone()).or_default().overlay(exceptions);
        }
    }

    /// The dialect with the exceptions for one model applied.
    pub fn for_model(&self, id: &str) -> Self {
        let id = id.to_lowercase();
        let mut matching: Vec<_> =
            self.models.iter().filter(|(key, _)| id.contains(&key.to_lowercase())).collect();
        matching.sort_by_key(|(key, _)| key.len());
        let mut dialect = self.clone();
        for (_, exceptions) in matching {
            dialect.overlay(exceptions);
        }
        dialect
    }

    /// `None` unless the feature is named.
    pub fn setting(&self, feature: Feature) -> Option<bool> {
        self.features.get(&feature).copied()
    }

    pub fn set(&mut self, feature: Feature, is_on: bool) {
        self.features.insert(feature, is_on);
    }
}

impl Feature {
    pub fn is_default_on(self, api: Api) -> bool {
        match self {
            Self::ReasoningEffort
            | Self::ThinkingBinding
            | Self::ReasoningSummary
            | Self::CustomTools
            | Self::EncryptedReasoning
            | Self::ReasoningReplay
            | Self::Stream
            | Self::StreamOptions
            | Self::OutputLimit
            | Self::LongCache
            | Self::Images
            | Self::NullContent
            | Self::OwnCallIds => true,
            Self::EffortsAboveHigh | Self::WebSearch => api != Api::Chat,
            Self::ThinkingType | Self::CacheControl => api == Api::Messages,
            Self::CacheKey | Self::DeveloperRole => api == Api::Responses,
            Self::ReasoningObject
            | Self::ReasoningEnabled
            | Self::EnableThinking
            | Self::KeepThinking
            | Self::AdaptiveThinking
            | Self::AlwaysReasoningContent
            | Self::CallSignature
            | Self::ToolStream
            | Self::MaxCompletionTokens
            | Self::AlternateRoles
            | Self::ShortCallIds
            | Self::ToolsInInput
            | Self::RawPredict => false,
        }
    }
}
