//! What a model's id says about the model, which also works for models that are newer than the catalog.

use crate::config::Thinking;

/// A model's id without what gateways and clouds put around it, as in `anthropic/claude-opus-5.5:nitro`,
/// `us.anthropic.claude-opus-5-5` or `claude-opus-5-5@default`.
pub fn bare_id(id: &str) -> &str {
    let id = id.rsplit('/').next().unwrap_or(id);
    let follows_maker =
        |(dot, _): &(usize, _)| id[..*dot].ends_with("anthropic") || id[..*dot].ends_with("openai");
    let id = id.match_indices('.').find(follows_maker).map_or(id, |(dot, _)| &id[dot + 1..]);
    id.split([':', '@']).next().unwrap_or(id)
}

/// A model's place in its family.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Generation<'a> {
    id: &'a str,
    pub version: (u32, u32),
}

impl<'a> Generation<'a> {
    /// `None` unless the id starts with `family`, such as `claude` or `gpt`.
    pub fn of(family: &str, id: &'a str) -> Option<Self> {
        let id = bare_id(id).strip_prefix(family)?;
        // A longer number begins a date.
        let parts = id.split(['-', '.']).take_while(|part| part.len() <= 2 || part.parse::<u32>().is_err());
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
    fn generations_are_read_from_ids() {
        let version = |family, id| Generation::of(family, id).map(|generation| generation.version);
        assert_eq!(version("claude", "claude-sonnet-4-20250514"), Some((4, 0)));
        assert_eq!(version("claude", "anthropic/claude-opus-5.5"), Some((5, 5)));
        assert_eq!(version("claude", "global.anthropic.claude-sonnet-5-5"), Some((5, 5)));
        assert_eq!(version("claude", "claude-opus-4-6@default"), Some((4, 6)));
        assert_eq!(version("gpt", "openai.gpt-6.1-sol"), Some((6, 1)));
        assert_eq!(version("gpt", "gpt-4o-mini"), Some((4, 0)));
        assert_eq!(version("gpt", "gpt-5-mini-2025-08-07"), Some((5, 0)));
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
