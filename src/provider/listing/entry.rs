//! One model in a server's list. No standard covers more than its id, so each fact has several places.

use serde_json::Value;

use crate::{
    config::Thinking,
    provider::{
        facts::{self, Facts, Prices},
        lenient::items_of,
    },
};

/// Words in the ids of models that cannot hold a conversation.
const NOT_FOR_CHAT: &[&str] =
    &["embed", "whisper", "tts", "dall-e", "moderation", "transcribe", "realtime", "image", "audio"];
/// The size that a model is served with comes before the largest that it could have.
const CONTEXT: &[&str] = &[
    "/loaded_instances/0/config/context_length", // LM Studio
    "/meta/n_ctx",                               // llama.cpp
    "/max_model_len",                            // vLLM
    "/max_input_tokens",                         // Anthropic, LiteLLM
    "/context_length",                           // OpenRouter, Together, Fireworks, Moonshot
    "/context_window",                           // ChatGPT, Groq
    "/max_context_length",                       // Mistral, LM Studio
];
const OUTPUT: &[&str] = &[
    "/max_output_tokens",                  // LiteLLM
    "/max_tokens",                         // Anthropic
    "/max_completion_tokens",              // Groq
    "/top_provider/max_completion_tokens", // OpenRouter
];
/// Each is a list of kinds of input, or a flag.
const IMAGES: &[&str] = &[
    "/input_modalities",                   // ChatGPT
    "/architecture/input_modalities",      // OpenRouter
    "/capabilities/image_input/supported", // Anthropic
    "/capabilities/vision",                // Mistral, LM Studio
];

pub struct Entry {
    pub id: String,
    pub facts: Facts,
    /// False for a model that is hidden, or that cannot hold a conversation.
    pub is_offered: bool,
}

impl Entry {
    pub fn read(entry: &Value) -> Option<Self> {
        let id = ["id", "slug", "key"].iter().find_map(|field| entry[field].as_str())?;
        let id = id.strip_prefix("models/").unwrap_or(id);
        let size = |places: &[&str]| places.iter().find_map(|place| facts::size(entry.pointer(place)?));
        let images = IMAGES.iter().find_map(|place| match entry.pointer(place)? {
            Value::Array(kinds) => Some(kinds.iter().any(|kind| kind == "image")),
            flag => flag.as_bool(),
        });
        let facts = Facts {
            context: size(CONTEXT),
            output: size(OUTPUT),
            levels: levels(entry),
            images,
            cost: prices(&entry["pricing"]),
            // Ollama gives the namespace of a model's name as its owner.
            is_ollama: entry["owned_by"] == "library",
        };
        let is_shown = entry["visibility"].as_str().is_none_or(|visibility| visibility == "list");
        let is_offered = is_shown && NOT_FOR_CHAT.iter().all(|word| !id.contains(word));
        Some(Self { id: id.to_owned(), facts, is_offered })
    }
}

/// What a list says about the model `id`. A list from Ollama says at least that, whatever tag `id` leaves out.
pub fn find(entries: Vec<Entry>, id: &str) -> Option<Facts> {
    let is_ollama = entries.iter().any(|entry| entry.facts.is_ollama);
    let facts = entries.into_iter().find(|entry| entry.id == id).map(|entry| entry.facts);
    if is_ollama { Some(Facts { is_ollama, ..facts.unwrap_or_default() }) } else { facts }
}

fn levels(entry: &Value) -> Option<Vec<Thinking>> {
    // ChatGPT.
    let listed =
        items_of(&entry["supported_reasoning_levels"]).iter().filter_map(|level| level["effort"].as_str());
    // Anthropic.
    let efforts = entry["capabilities"]["effort"].as_object().into_iter().flatten();
    let supported = efforts.filter(|(_, effort)| effort["supported"] == true).map(|(name, _)| name.as_str());
    let levels = facts::levels(listed.chain(supported));
    // OpenRouter.
    let parameters = entry["supported_parameters"].as_array();
    let takes_none = parameters
        .is_some_and(|names| !names.iter().any(|name| name == "reasoning" || name == "reasoning_effort"));
    (takes_none || !levels.is_empty()).then_some(levels)
}

/// OpenRouter gives dollars per token as strings, and Together dollars per million tokens as numbers.
fn prices(pricing: &Value) -> Option<Prices> {
    let price = |per_token: &str, per_million: &str| {
        let per_token = pricing[per_token].as_str().and_then(|price| price.parse::<f64>().ok());
        // Rounding takes out the error that multiplying adds. A router's price is -1, since it varies.
        let price = per_token.map(|price| (price * 1e12).round() / 1e6).or(pricing[per_million].as_f64());
        price.filter(|price| price.is_finite() && *price >= 0.0)
    };
    let input = price("prompt", "input")?;
    Some(Prices {
        input,
        output: price("completion", "output")?,
        cache_read: price("input_cache_read", "cached_input").unwrap_or(input),
        cache_write: price("input_cache_write", "cache_write").unwrap_or(input),
        ..Prices::default()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_servers_fields_are_read() {
        let (yes, no) = (json!({ "supported": true }), json!({ "supported": false }));
        let cases = [
            (
                json!({ "id": "m", "max_input_tokens": 200000, "max_tokens": 64000, "capabilities": {
                    "image_input": yes, "effort": { "supported": true, "high": yes, "low": yes, "max": no } } }),
                json!({ "context": 200000, "output": 64000, "images": true, "levels": ["low", "high"] }),
            ),
            (
                json!({ "id": "m", "context_length": 8192, "top_provider": { "max_completion_tokens": null },
                    "architecture": { "input_modalities": ["text"] }, "supported_parameters": ["tools"],
                    "pricing": { "prompt": "0.0000003", "completion": "0.000015", "input_cache_read": "0" } }),
                json!({ "context": 8192, "images": false, "levels": [],
                    "cost": { "input": 0.3, "output": 15, "cache_read": 0, "cache_write": 0.3 } }),
            ),
            (
                json!({ "slug": "m", "context_window": 272000,
                    "supported_reasoning_levels": [{ "effort": "none" }, { "effort": "max" }, { "effort": "ultra" }] }),
                json!({ "context": 272000, "levels": ["off", "max"] }),
            ),
            (
                json!({ "key": "m", "max_context_length": 262144, "capabilities": { "vision": true },
                    "loaded_instances": [{ "config": { "context_length": 4096 } }] }),
                json!({ "context": 4096, "images": true }),
            ),
            (json!({ "id": "m", "max_model_len": 32768 }), json!({ "context": 32768 })),
            (
                json!({ "id": "models/m", "meta": { "n_ctx": 8192, "n_ctx_train": 40960 } }),
                json!({ "context": 8192 }),
            ),
            (
                json!({ "id": "m", "context_length": 0, "pricing": { "prompt": "-1", "completion": "-1" } }),
                json!({}),
            ),
        ];
        for (entry, facts) in cases {
            let found = find(Entry::read(&entry).into_iter().collect(), "m");
            assert_eq!(found, Some(serde_json::from_value(facts).unwrap()), "{entry}");
        }
    }
}
