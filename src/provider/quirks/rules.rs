//! Which changes to a request may answer which objection.
//!
//! A pattern may be loose. A fix is tried only if it changes the request, and kept only if it changes the answer.

use regex::bytes::RegexBuilder;

use self::Change::{CapOutput, OmitLevel, Set};
use crate::{
    config::{Feature, Feature::*, Thinking},
    provider::Remedy,
};

/// An output limit below this leaves no room for a useful reply.
const SMALLEST_CAP: u64 = 1024;
const OUTPUT_LIMIT: &str = "max_(completion_|output_|new_)?tokens|maxoutputtokens";
/// The objection is to the level that was sent, and not to thinking as such.
const BAD_LEVEL: &str = concat!(
    "(effort|think|reasoning).*(value|level|one of|should be|mandatory|disabled|minimal|xhigh|none)",
    "|(value|level|variant).*(effort|think|reasoning)"
);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Set(&'static [(Feature, bool)]),
    /// Say nothing about thinking at the level of this request.
    OmitLevel,
    CapOutput(u64),
}

#[derive(Clone, Copy)]
pub struct Fix {
    pub change: Change,
    /// False if the cause lies in this conversation or in the account's balance, and not in the model.
    pub lasts: bool,
    /// Completes "requests now …".
    pub effect: &'static str,
}

/// A pattern of an objection, the change that it calls for, and that change's effect.
type Rule = (&'static str, Change, &'static str);

const BLIND: Rule = (
    concat!(
        "variant `image|image_url is only supported|support (image|vision|multimodal)|not a (multimodal|vision)",
        "|(images?|image inputs?|vision) (is |are )?not (supported|enabled)|content must be a string"
    ),
    Set(&[(Images, false)]),
    "hold a line of text in place of each image",
);
/// The objection is to one image, which must not make the model blind in every other conversation.
const BAD_IMAGE: &str = "format|media.type|mime|size|dimension|too (many|large)";

/// The more particular patterns come first.
#[rustfmt::skip]
const OPTIONS: &[Rule] = &[
    ("web.search|server.tool", Set(&[(WebSearch, false)]), "offer no web search"),
    (r"reasoning.summar|thinking.*\bdisplay", Set(&[(ReasoningSummary, false)]), "ask for no summary of its thinking"),
    ("block_binding|thinking-binding|anthropic-beta|beta flag", Set(&[(ThinkingBinding, false)]), "use no beta feature"),
    (r"\binclude\b", Set(&[(EncryptedReasoning, false)]), "ask for no encrypted reasoning"),
    (r"\bttl\b", Set(&[(LongCache, false)]), "use only the five-minute cache"),
    ("cache_control|prompt caching", Set(&[(CacheControl, false)]), "mark nothing for the cache"),
    (r"prompt_cache_key|\bstore\b", Set(&[(CacheKey, false)]), "have no cache key"),
    ("stream_options|include_usage", Set(&[(StreamOptions, false)]), "ask for no token counts"),
    ("tool_stream", Set(&[(ToolStream, false)]), "do not ask for calls to be streamed"),
    (r"verified to stream|(not |un)support\w*.{0,20}\bstream|\bstream(ing)?\b.{0,20}(not |un)support",
        Set(&[(Stream, false)]), "ask for the reply in one piece"),
    ("max_completion_tokens", Set(&[(MaxCompletionTokens, true)]), "name the output limit `max_completion_tokens`"),
    ("max_completion_tokens", Set(&[(MaxCompletionTokens, false)]), "name the output limit `max_tokens`"),
    (OUTPUT_LIMIT, Set(&[(OutputLimit, false)]), "set no output limit"),
    ("tokens per min", Set(&[(OutputLimit, false)]), "set no output limit"),
    (r"\bcustom\b|\blark\b|tools.*\btype\b", Set(&[(CustomTools, false)]), "declare every tool as a function"),
    (r"\btools\b|\binclude\b", Set(&[(WebSearch, false)]), "offer no web search"),
    ("additional_tools", Set(&[(ToolsInInput, false)]), "list the tools outside the input"),
    ("developer|unexpected message role", Set(&[(DeveloperRole, false)]), "give the system prompt the role `system`"),
    (r"system.{0,20} not (allowed|supported)|not support .system", Set(&[(DeveloperRole, true)]),
        "give the system prompt the role `developer`"),
    ("role .user. after role .tool|must alternate|successive|consecutive", Set(&[(AlternateRoles, true)]),
        "have the user and the model take strict turns"),
    (r"ids?\b.*(length (of )?9\b|\bnine\b|\b9 (letters|char|alpha))", Set(&[(ShortCallIds, true)]),
        "give each call an id of nine letters or digits"),
    (r"(call|tool_use).*ids?\b", Set(&[(OwnCallIds, false)]), "give each call a plain id"),
    ("reasoning_content.*(missing|required|passed back)|missing.*reasoning_content",
        Set(&[(AlwaysReasoningContent, true)]), "have `reasoning_content` in each of its messages"),
    ("missing.*thought.signature", Set(&[(CallSignature, true)]), "sign other models' calls with a placeholder"),
    (r"reasoning_(content|details|text)|extra_content|(messages|assistant|property).*\breasoning\b",
        Set(&[(ReasoningReplay, false), (AlwaysReasoningContent, false), (CallSignature, false)]),
        "leave out its earlier reasoning"),
    (r"\bcontent\b.*(null|none|required|string)|(null|missing).*\bcontent\b", Set(&[(NullContent, false)]),
        "give a message with no text an empty one"),
    ("clear_thinking", Set(&[(KeepThinking, false)]), "do not ask it to keep its earlier thinking"),
    ("chat_template_kwargs|enable_thinking", Set(&[(EnableThinking, false)]), "do not switch thinking on or off"),
    ("adaptive", Set(&[(AdaptiveThinking, true)]), "give thinking a level, and not a budget"),
    ("adaptive", Set(&[(AdaptiveThinking, false)]), "give thinking a budget, and not a level"),
    (BAD_LEVEL, Set(&[(EffortsAboveHigh, false)]), "ask for thinking no higher than `high`"),
    (BAD_LEVEL, OmitLevel, "leave out this thinking level"),
    (r"effort|output_config|support (thinking|reasoning)|\breasoning\b", Set(&[(ReasoningEffort, false)]),
        "have no thinking level"),
    (r"\bthinking\b|\breasoning\b", Set(&[(ThinkingType, false), (ReasoningEnabled, false)]),
        "do not switch thinking on or off"),
    ("effort|think|reasoning", OmitLevel, "leave out this thinking level"),
];

/// An objection to the reasoning in the history names thinking too, but is no reason to stop the model thinking.
#[rustfmt::skip]
const HISTORY: &[Rule] = &[
    ("encrypted.content.*not supported", Set(&[(EncryptedReasoning, false)]), "ask for no encrypted reasoning"),
    ("items are not persisted", Set(&[(ReasoningReplay, false)]), "leave out its earlier reasoning"),
];

/// The fixes to try, in order, for a request that had this thinking level and this output limit.
pub fn fixes(
    objection: &str,
    remedy: Remedy,
    level: Option<Thinking>,
    output_limit: Option<u64>,
) -> Vec<Fix> {
    let says = |pattern: &str| {
        let pattern = RegexBuilder::new(pattern).unicode(false).build().expect("the patterns are valid");
        pattern.is_match(objection.as_bytes())
    };
    let matching = |rules: &[Rule]| -> Vec<Fix> {
        let rules = rules.iter().filter(|(pattern, ..)| says(pattern));
        rules.map(|&(_, change, effect)| Fix { change, lasts: true, effect }).collect()
    };
    let passing = |change, effect| Fix { change, lasts: false, effect };
    if let Some((_, rest)) = objection.split_once("can only afford") {
        // The prompt has to be paid for as well, and a little more of it with each request.
        // A request that sets no limit is reckoned at the model's own.
        let limit = output_limit.unwrap_or(u64::MAX);
        let affordable = rest.split_whitespace().next().and_then(|number| largest_number(number, limit));
        let effect = "have a lower output limit, because the account's balance covers no more";
        return Vec::from_iter(affordable.map(|tokens| passing(CapOutput(tokens / 10 * 9), effect)));
    }
    match remedy {
        // Some servers count the whole output limit against the window, however short the reply will be.
        Remedy::Shrink if says(OUTPUT_LIMIT) || says("in the (completion|output)") => {
            vec![passing(Set(&[(OutputLimit, false)]), "set no output limit, to fit its context window")]
        }
        Remedy::Shrink => Vec::new(),
        Remedy::DropReasoning if level.is_some() && says("must start with a thinking block") => {
            vec![passing(OmitLevel, "ask for no thinking, which it cannot begin in the middle of a turn")]
        }
        Remedy::DropReasoning => matching(HISTORY),
        _ => {
            let effect = "have a lower output limit";
            let cap = output_limit
                .filter(|_| says(OUTPUT_LIMIT))
                .and_then(|limit| largest_number(objection, limit));
            let cap = cap.map(|tokens| Fix { change: CapOutput(tokens), lasts: true, effect });
            let blind = if says(BAD_IMAGE) { Vec::new() } else { matching(&[BLIND]) };
            cap.into_iter().chain(blind).chain(matching(OPTIONS)).collect()
        }
    }
}

/// The largest number below `limit` that is a word of its own, and so no part of a date or a model's id.
fn largest_number(text: &str, limit: u64) -> Option<u64> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    let numbers = words.filter_map(|word| word.trim_end_matches('.').parse().ok());
    numbers.filter(|number| (SMALLEST_CAP..limit).contains(number)).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn each_objection_is_answered_first_by_the_right_change() {
        let cases = [
            ("no endpoints found that support image input", Some(Set(&[(Images, false)]))),
            ("this model does not support image format webp", None),
            ("system.0.cache_control.ttl: extra inputs are not permitted", Some(Set(&[(LongCache, false)]))),
            ("unexpected value(s) for the `anthropic-beta` header", Some(Set(&[(ThinkingBinding, false)]))),
            ("unknown role: developer", Some(Set(&[(DeveloperRole, false)]))),
            ("invalid value: 'custom'. supported values are: 'function'", Some(Set(&[(CustomTools, false)]))),
            ("tool call ids should be alphanumeric strings with length 9!", Some(Set(&[(ShortCallIds, true)]))),
            ("tool_use.id: string should match pattern '^[a-za-z0-9_-]+$'", Some(Set(&[(OwnCallIds, false)]))),
            ("invalid max_tokens value, the valid range is [1, 8192]", Some(CapOutput(8192))),
            ("max_tokens is not supported by gpt-4o-2024-08-06", Some(Set(&[(OutputLimit, false)]))),
            ("reasoning is mandatory and cannot be disabled", Some(Set(&[(EffortsAboveHigh, false)]))),
            ("the upstream server had a bad day", None),
        ];
        for (objection, expected) in cases {
            let fixes = fixes(objection, Remedy::Simplify, Some(Thinking::Low), Some(32_000));
            assert_eq!(fixes.first().map(|fix| fix.change), expected, "{objection}");
        }
    }

    #[test]
    fn a_small_balance_lowers_the_limit_of_a_request_that_set_none() {
        let fixes =
            fixes("you requested up to 65536 tokens, but can only afford 15000.", Remedy::None, None, None);
        assert_eq!(fixes.first().map(|fix| fix.change), Some(CapOutput(13_500)));
    }

    #[test]
    fn an_objection_to_the_conversation_teaches_nothing_about_the_model() {
        for (objection, remedy, expected) in [
            ("invalid `signature` in `thinking` block", Remedy::DropReasoning, None),
            ("a final message must start with a thinking block", Remedy::DropReasoning, Some(OmitLevel)),
            ("the maximum context length is 8192 tokens", Remedy::Shrink, None),
            ("you requested 9000 (4000 in the output)", Remedy::Shrink, Some(Set(&[(OutputLimit, false)]))),
        ] {
            let fixes = fixes(objection, remedy, Some(Thinking::Low), Some(32_000));
            assert!(fixes.iter().all(|fix| !fix.lasts));
            assert_eq!(fixes.first().map(|fix| fix.change), expected, "{objection}");
        }
    }
}
