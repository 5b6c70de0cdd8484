use serde_json::json;

use super::*;

fn failure(status: u16, headers: &[(&'static str, &str)], body: &str) -> Failure {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Failure::from_response(status, &headers, body)
}

/// The remedy for an error with that status, or for one inside a stream.
fn remedy(status: Option<u16>, error: Value) -> Remedy {
    let body = json!({ "error": error });
    status.map_or_else(|| Failure::in_stream(&body), |status| failure(status, &[], &body.to_string())).remedy
}

fn after(milliseconds: u64) -> Remedy {
    Remedy::Retry { after: Some(Duration::from_millis(milliseconds)) }
}

fn gemini(quota: &str, value: &str) -> Value {
    json!({ "code": 429, "message": "You exceeded your current quota", "details": [
        { "@type": "type.googleapis.com/google.rpc.QuotaFailure",
          "violations": [{ "quotaId": quota, "quotaValue": value }] },
        { "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "36.5s" },
    ] })
}

#[test]
fn headers_say_whether_and_when_to_retry() {
    let remedy = |status, headers| failure(status, headers, "").remedy;
    assert_eq!(remedy(529, &[]), Remedy::Retry { after: None });
    assert_eq!(remedy(429, &[("retry-after", "2")]), after(2000));
    assert_eq!(remedy(429, &[("retry-after", "2"), ("retry-after-ms", "250")]), after(250));
    assert_eq!(remedy(503, &[("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT")]), after(0));
    assert_eq!(remedy(500, &[("x-should-retry", "false")]), Remedy::None);
    assert_eq!(remedy(403, &[]), Remedy::None);
    assert!(matches!(remedy(429, &[("retry-after", "1e300")]), Remedy::AwaitReset { at: Some(_) }));
}

#[test]
fn each_error_gets_its_remedy() {
    let said = |code: &str, message: &str| json!({ "code": code, "message": message });
    let too_large = "Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested 9000";
    let cases = [
        (Some(429), gemini("RequestsPerMinutePerProject", "10"), after(36_500)),
        (Some(429), gemini("RequestsPerDayPerProject", "250"), Remedy::None),
        (Some(429), gemini("RequestsPerMinutePerProject", "0"), Remedy::None),
        (None, said("rate_limit_exceeded", "Please try again in 11.054s. Visit the docs"), after(11_054)),
        (None, said("slow_down", "Please try again in 20ms."), after(20)),
        (None, said("rate_limit_exceeded", "Try again in 35 seconds."), after(35_000)),
        (Some(429), said("rate_limit_exceeded", "Please try again in 1m2.5s"), after(62_500)),
        (Some(429), said("", "Too high an input token count this minute"), Remedy::Retry { after: None }),
        (Some(429), json!({ "type": "insufficient_quota" }), Remedy::None),
        (Some(429), said("1308", "Usage limit reached for 5 hour"), Remedy::None),
        (Some(429), said("subscription_sharing_workplace_individual_usage_limit_exceeded", ""), Remedy::None),
        (Some(413), said("rate_limit_exceeded", too_large), Remedy::None),
        (Some(429), said("rate_limit_exceeded", too_large), Remedy::None),
        (Some(413), said("", "Payload too large"), Remedy::Shrink),
        (None, said("subscription_sharing_user_not_eligible", ""), Remedy::None),
        (None, said("subscription_sharing_unsupported_capability", ""), Remedy::None),
        (None, said("subscription_sharing_usage_unavailable", ""), Remedy::Retry { after: None }),
        (None, said("subscription_sharing_route_not_supported", ""), Remedy::None),
        (None, said("chatpass_v2_scope_not_authorized", ""), Remedy::None),
        (Some(500), said("", r#"Ollama_chatException - invalid think value: "none""#), Remedy::Simplify),
        (
            Some(429),
            json!({ "details": [{ "retryDelay": "45.837906927s" }] }),
            Remedy::Retry { after: Some(Duration::new(45, 837_906_927)) },
        ),
        (None, said("bio_policy", ""), Remedy::None),
        (None, json!({ "type": "billing_error" }), Remedy::None),
        (None, json!({ "type": "overloaded_error" }), Remedy::Retry { after: None }),
        (None, json!({ "code": "403", "message": "no" }), Remedy::None),
        (None, said("invalid_image_format", ""), Remedy::DropImages),
        (None, said("image_parse_error", ""), Remedy::DropImages),
        (Some(400), said("", "Could not process image"), Remedy::DropImages),
        (Some(400), said("invalid_encrypted_content", ""), Remedy::DropReasoning),
        (Some(400), said("", "Corrupted thought signature."), Remedy::DropReasoning),
        (Some(400), said("", "Request contains an invalid argument."), Remedy::Simplify),
        (Some(400), said("", "Your credit balance is too low"), Remedy::None),
        (Some(500), said("", "Conversation roles must alternate"), Remedy::Simplify),
    ];
    for (status, error, expected) in cases {
        assert_eq!(remedy(status, error.clone()), expected, "{status:?} {error}");
    }
}

#[test]
fn an_overflow_is_known_in_every_providers_words() {
    for message in [
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "Please reduce the length of the messages or completion.",
        "The input (9 tokens) is longer than the model's context length (8 tokens).",
        "Trying to keep the first 9000 tokens when context the overflows.",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "The decoder prompt is longer than the maximum model length of 8192.",
        "Your request exceeded model token limit: 262144",
        "Prompt exceeds max length",
        "Input is too long for requested model.",
        "litellm.BadRequestError: Context window exceeded",
        "invalid params, context window exceeds limit (2013)",
        "Input length 9 exceeds the maximum allowed input length of 8 tokens.",
        "Range of input length should be [1, 129024]",
        "Your input exceeds the model's context window",
        "input length and `max_tokens` exceed context limit: 190000 + 64000 > 200000",
        "The input token count (9) exceeds the maximum number of tokens allowed (8).",
    ] {
        let passed_on = json!({ "message": "Provider returned error", "metadata": { "raw": message } });
        assert_eq!(remedy(Some(400), json!({ "message": message })), Remedy::Shrink, "{message}");
        assert_eq!(remedy(Some(400), passed_on), Remedy::Shrink, "{message}");
        assert_eq!(remedy(None, json!(message)), Remedy::Shrink, "{message}");
    }
}

#[test]
fn the_cause_is_found_wherever_the_server_put_it() {
    let raw = json!({ "error": { "message": "the cause" } }).to_string();
    let cases = [
        (json!({ "error": { "message": "the cause" } }), "the cause"),
        (json!([{ "error": { "message": "the\n cause" } }]), "the cause"),
        (json!({ "error": "the cause" }), "the cause"),
        (json!({ "message": "the cause", "type": "invalid_request_error" }), "the cause"),
        (json!({ "error": "Bad Request", "message": "the cause" }), "Bad Request: the cause"),
        (json!({ "errors": [{ "message": "the cause" }] }), "the cause"),
        (json!({ "error": { "message": raw } }), "the cause"),
        (json!({ "error": { "message": "Failed", "metadata": { "raw": raw } } }), "Failed: the cause"),
        (json!({ "error": { "message": "Not taken", "param": "top_k" } }), "Not taken: top_k"),
        (json!({ "detail": [{ "loc": ["body", "top_k"], "msg": "Not taken" }] }), "body.top_k: Not taken"),
        (json!({ "error": { "code": "no", "param": "p" } }), r#"{"error":{"code":"no","param":"p"}}"#),
        (json!({ "odd": 1 }), r#"{"odd":1}"#),
    ];
    for (body, cause) in cases {
        assert_eq!(failure(400, &[], &body.to_string()).message, format!("HTTP 400: {cause}"));
    }
    let page = "<!DOCTYPE html>\n<html><head><title>Bad gateway</title></head></html>";
    assert_eq!(failure(502, &[], page).message, "HTTP 502: Bad gateway");
    assert_eq!(failure(502, &[], "").message, "HTTP 502");
}

#[test]
fn a_final_error_says_what_to_do() {
    for (failure, advice) in [
        (failure(402, &[], "Insufficient Balance"), "add credit"),
        (failure(400, &[], "anthropic-workspace-id is required"), "set ANTHROPIC_WORKSPACE_ID"),
        (failure(404, &[], "404 page not found"), "`base_url`"),
        (failure(308, &[("location", "/v2")], ""), "moved to /v2 (rouse follows no redirect"),
        (failure(400, &[], "gemma does not support tools"), "a model that calls tools"),
    ] {
        assert!(failure.message.contains(advice), "{failure}");
    }
}

#[test]
fn a_long_error_is_not_cut_inside_a_key() {
    let body = json!({ "error": format!("{}sk-live-a1b2c3d4e5f6g7h8", "word ".repeat(198)) });
    assert_eq!(cause::describe(&body), "word ".repeat(198).trim_end());
}
