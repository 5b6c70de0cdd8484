//! The usage figures that providers send along with their replies.

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{
    provider::error::header,
    rpc::{CODEX, Limits, Window},
};

const PLAN_WINDOWS: [&str; 2] = ["primary", "secondary"];
const COUNTED: [(&str, &str); 4] =
    [("requests", "req"), ("tokens", "tok"), ("input-tokens", "in"), ("output-tokens", "out")];

pub fn from_headers(provider: &str, headers: &HeaderMap) -> impl Iterator<Item = Limits> {
    let number =
        |name: String| header(headers, &name)?.parse::<f64>().ok().filter(|number| number.is_finite());
    let plan = PLAN_WINDOWS.iter().filter_map(|which| {
        let field = |field| number(format!("x-codex-{which}-{field}"));
        let window = Window::of_length(
            field("window-minutes").map(|n| n as u64),
            field("used-percent")?,
            field("reset-at").map(|n| n as i64),
        );
        (window.minutes.is_some() || window.resets_at.is_some()).then_some(window)
    });
    let rate = COUNTED.iter().filter_map(|(counted, label)| {
        let field = |field| {
            let names =
                [format!("anthropic-ratelimit-{counted}-{field}"), format!("x-ratelimit-{field}-{counted}")];
            names.iter().find_map(|name| header(headers, name))
        };
        let [limit, remaining] = ["limit", "remaining"].map(|name| field(name)?.parse::<f64>().ok());
        let used_percent = 100.0 * (1.0 - remaining? / limit.filter(|limit| *limit > 0.0)?);
        Some(Window {
            label: (*label).to_owned(),
            minutes: None,
            used_percent,
            resets_at: field("reset").and_then(reset_time),
        })
    });
    [Limits::new(CODEX, plan.collect()), Limits::new(provider, rate.collect())]
        .into_iter()
        .filter(|limits| !limits.windows.is_empty())
}

/// Anthropic gives a time, and OpenAI a duration such as `6m0s`.
fn reset_time(text: &str) -> Option<i64> {
    let from_now = || {
        Some(Timestamp::now().as_second() + humantime::parse_duration(text).ok()?.as_secs_f64().ceil() as i64)
    };
    text.parse::<Timestamp>().ok().map(Timestamp::as_second).or_else(from_now)
}

pub fn from_event(event: &Value) -> Option<Limits> {
    let windows = PLAN_WINDOWS.iter().filter_map(|which| {
        let window = &event["rate_limits"][which];
        Some(Window::of_length(
            window["window_minutes"].as_u64(),
            window["used_percent"].as_f64()?,
            window["reset_at"].as_i64(),
        ))
    });
    (event["type"] == "codex.rate_limits").then(|| Limits::new(CODEX, windows.collect()))
}
