//! Why a request failed, and what could make the next request succeed.

use std::time::Duration;

use jiff::{Timestamp, fmt::rfc2822};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::text;

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "exceeds the available context size",
    "exceeds the context window",
    "exceeds the limit of",
    "input token count",
    "maximum context length",
    "prompt is too long",
    "prompt too long",
    "request_too_large",
];
const FOREIGN_REASONING: &[&str] = &[
    "invalid_encrypted_content",
    "encrypted content",
    "encrypted reasoning",
    "invalid signature",
    "invalid `signature`",
];
const PLAN_LIMIT: &[&str] = &["usage_limit_reached", "subscription_sharing_usage_limit_exceeded"];
/// Errors that are final although they come with a retryable status, or with no status.
const FINAL: &[&str] =
    &["insufficient_quota", "invalid_request_error", "invalid_prompt", "authentication_error"];

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub message: String,
    pub remedy: Remedy,
}

#[derive(Debug, PartialEq)]
pub enum Remedy {
    /// Try again, no sooner than the provider asked.
    Retry {
        after: Option<Duration>,
    },
    /// Shorten the conversation, which exceeds the model's context window.
    Shrink,
    /// Leave out earlier reasoning, which this model or account cannot read.
    DropReasoning,
    /// Refresh the access token, if the provider uses one.
    Reauthorize,
    /// Wait until the plan's usage limit resets, at this Unix time if the provider gave one.
    AwaitReset {
        at: Option<i64>,
    },
    None,
}

impl Failure {
    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self { message: message.into(), remedy: Remedy::Retry { after: None } }
    }

    pub(super) fn truncated_stream() -> Self {
        Self::transient("the stream ended before the reply was complete")
    }

    /// Classifies an error event that arrived after a successful HTTP status.
    pub(super) fn in_stream(event: &Value) -> Self {
        let status = event["error"]["code"].as_u64().and_then(|code| code.try_into().ok());
        Self::classify(status, &HeaderMap::new(), event)
    }

    pub(super) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let body = serde_json::from_str(body).unwrap_or_else(|_| text::headline(body, 300).into());
        Self::classify(Some(status), headers, &body)
    }

    fn classify(status: Option<u16>, headers: &HeaderMap, body: &Value) -> Self {
        // Gemini wraps its errors in an array.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").unwrap_or(body);
        let whole = error.to_string();
        let reason = error.as_str().or(error["message"].as_str()).unwrap_or(&whole);
        let reason = text::head(reason, 1000);
        let whole = whole.to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| whole.contains(phrase));

        if mentions(PLAN_LIMIT) {
            return Self::plan_limit(error);
        }
        let retry = Remedy::Retry { after: retry_after(headers) };
        let remedy = match (status, header(headers, "x-should-retry")) {
            (Some(401), _) => Remedy::Reauthorize,
            (Some(413), _) => Remedy::Shrink,
            (Some(400 | 404) | None, _) if mentions(FOREIGN_REASONING) => Remedy::DropReasoning,
            (status, _) if status != Some(429) && mentions(OVERFLOW) => Remedy::Shrink,
            (_, Some("true")) => retry,
            (_, Some("false")) => Remedy::None,
            (Some(429) | None, _) if mentions(FINAL) => Remedy::None,
            (Some(408 | 409 | 429 | 500..) | None, _) => retry,
            (Some(_), _) => Remedy::None,
        };
        let message = status.map_or(reason.to_owned(), |status| format!("HTTP {status}: {reason}"));
        Self { message, remedy }
    }

    fn plan_limit(error: &Value) -> Self {
        let from_now = |seconds| Timestamp::now().as_second().saturating_add(seconds);
        let at = error["resets_at"].as_i64().or(error["resets_in_seconds"].as_i64().map(from_now));
        let resets = at.map(|at| format!("; it resets {}", text::local_time(at)));
        let message = format!("the plan's usage limit is reached{}", resets.unwrap_or_default());
        Self { message, remedy: Remedy::AwaitReset { at } }
    }
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name| header(headers, name)?.parse::<f64>().ok();
    let until_date = || {
        let date = rfc2822::parse(header(headers, "retry-after")?).ok()?;
        Some(date.timestamp().duration_since(Timestamp::now()).as_secs_f64())
    };
    let seconds =
        number("retry-after-ms").map(|ms| ms / 1000.0).or(number("retry-after")).or_else(until_date)?;
    Duration::try_from_secs_f64(seconds.clamp(0.0, 24.0 * 60.0 * 60.0)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remedy(status: u16, headers: &[(&'static str, &str)], body: &str) -> Remedy {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Failure::from_response(status, &headers, body).remedy
    }

    #[test]
    fn each_error_gets_its_remedy() {
        let after = |ms| Remedy::Retry { after: Some(Duration::from_millis(ms)) };
        assert_eq!(remedy(529, &[], "<html>"), Remedy::Retry { after: None });
        assert_eq!(remedy(429, &[("retry-after", "2")], ""), after(2000));
        assert_eq!(remedy(429, &[("retry-after", "2"), ("retry-after-ms", "250")], ""), after(250));
        assert_eq!(remedy(503, &[("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT")], ""), after(0));
        assert_eq!(remedy(500, &[("x-should-retry", "false")], ""), Remedy::None);
        assert_eq!(remedy(429, &[], r#"{"error":{"type":"insufficient_quota"}}"#), Remedy::None);
        assert_eq!(remedy(403, &[], ""), Remedy::None);
        assert_eq!(
            remedy(400, &[], r#"[{"error":{"message":"The input token count is high"}}]"#),
            Remedy::Shrink
        );
        assert_eq!(
            remedy(400, &[], r#"{"error":{"code":"invalid_encrypted_content"}}"#),
            Remedy::DropReasoning
        );
    }
}
