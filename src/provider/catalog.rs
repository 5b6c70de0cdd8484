//! What is known about models: sizes, prices, and which thinking levels they accept.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

use crate::{config::Thinking, journal::Usage};

#[derive(Debug, Deserialize)]
pub struct Facts {
    pub context: u64,
    pub output: u64,
    pub reasoning: bool,
    pub cost: Prices,
}

/// Dollars per million tokens.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

static CATALOG: LazyLock<BTreeMap<String, Facts>> =
    LazyLock::new(|| serde_json::from_str(include_str!("catalog.json")).expect("a test parses the catalog"));

/// Every `provider/model` in the catalog.
pub fn known_models() -> impl Iterator<Item = &'static str> {
    CATALOG.keys().map(String::as_str)
}

/// Looks a model up under any provider, and under the spellings that gateways use.
pub fn facts(id: &str) -> Option<&'static Facts> {
    let plain = |id: &str| without_provider(id).replace('.', "-");
    let wanted = plain(id);
    CATALOG.iter().find(|(known, _)| plain(known) == wanted).map(|(_, facts)| facts)
}

fn without_provider(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

impl Prices {
    pub fn of(&self, usage: &Usage) -> f64 {
        let priced = [
            (usage.input, self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read),
            (usage.cache_write, self.cache_write.max(self.input)),
        ];
        priced.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }
}

/// A model's generation, parsed from the model's id, so that models newer than the catalog work too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Generation<'a> {
    id: &'a str,
    pub version: (u32, u32),
}

impl<'a> Generation<'a> {
    /// `None` unless the id starts with `family`, such as `claude` or `gpt`.
    pub fn of(family: &str, id: &'a str) -> Option<Self> {
        let id = without_provider(id).strip_prefix(family)?;
        // Longer numbers are dates.
        let parts = id.split(['-', '.']).filter(|part| part.len() <= 2);
        let mut numbers = parts.filter_map(|part| part.trim_end_matches('o').parse().ok());
        Some(Self { id, version: (numbers.next()?, numbers.next().unwrap_or(0)) })
    }

    /// True if the id names this variant of the family, such as `opus`.
    pub fn is(&self, variant: &str) -> bool {
        self.id.contains(variant)
    }
}

/// The value of OpenAI's `effort` field for `level`, or for the nearest level that the model accepts.
pub fn openai_effort(id: &str, level: Thinking) -> String {
    let gpt = Generation::of("gpt", id);
    let since = |version| gpt.is_some_and(|gpt| gpt.version >= version);
    let always_thinks = since((6, 1)) && gpt.is_some_and(|gpt| gpt.is("sol") || gpt.is("astra"));
    match level {
        Thinking::Off if always_thinks => Thinking::Low.to_string(),
        Thinking::Off => "none".into(),
        Thinking::Minimal if since((5, 5)) => Thinking::Low.to_string(),
        Thinking::Max if gpt.is_some() && !since((5, 6)) => Thinking::Xhigh.to_string(),
        level => level.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateways_spelling_finds_the_model() {
        assert_eq!(facts("anthropic/claude-opus-5.5").unwrap().context, 1_000_000);
        assert!(facts("something-else").is_none());
    }

    #[test]
    fn generations_are_read_from_ids() {
        let version = |family, id| Generation::of(family, id).map(|generation| generation.version);
        assert_eq!(version("claude", "claude-sonnet-4-20250514"), Some((4, 0)));
        assert_eq!(version("claude", "anthropic/claude-opus-5.5"), Some((5, 5)));
        assert_eq!(version("gpt", "gpt-4o-mini"), Some((4, 0)));
        assert_eq!(version("gpt", "qwen3"), None);
    }

    #[test]
    fn an_unsupported_level_becomes_the_nearest() {
        assert_eq!(openai_effort("gpt-6.2-sol", Thinking::Off), "low");
        assert_eq!(openai_effort("gpt-6-luna", Thinking::Off), "none");
        assert_eq!(openai_effort("gpt-5.5", Thinking::Minimal), "low");
        assert_eq!(openai_effort("gpt-5.5", Thinking::Max), "xhigh");
    }
}
