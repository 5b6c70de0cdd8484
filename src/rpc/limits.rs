//! How much of a plan or of a rate limit is used.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::journal::Usage;

/// The source whose figures are a ChatGPT plan's.
pub const CODEX: &str = "Codex";

/// One source's figures. An empty `windows` means that the source no longer has any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// [`CODEX`], or a provider's name.
    pub source: String,
    pub plan: Option<String>,
    /// Shortest first.
    pub windows: Vec<Window>,
    /// Unix time.
    pub read_at: i64,
    /// True if a later attempt to read the figures failed.
    pub stale: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// The window's length, such as `5h`, or else what the window counts.
    pub label: String,
    pub minutes: Option<u64>,
    pub used_percent: f64,
    /// Unix time.
    pub resets_at: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UsageReport {
    pub limits: Vec<Limits>,
    /// Why Codex gave no figures.
    pub codex_problem: Option<String>,
}

/// What the agents of one project used on one day.
#[derive(Debug, Serialize, Deserialize)]
pub struct DayTotal {
    /// As `2026-01-31`, in the host's time zone.
    pub day: String,
    pub project: PathBuf,
    pub usage: Usage,
}

impl Limits {
    pub fn new(source: &str, mut windows: Vec<Window>) -> Self {
        windows.sort_by_key(|window| window.minutes.unwrap_or(u64::MAX));
        Self {
            source: source.to_owned(),
            plan: None,
            windows,
            read_at: jiff::Timestamp::now().as_second(),
            stale: false,
        }
    }
}

impl Window {
    /// A window that is labelled by its length. Its position would not do, because some plans list the weekly
    /// window first.
    pub fn of_length(minutes: Option<u64>, used_percent: f64, resets_at: Option<i64>) -> Self {
        let minutes = minutes.filter(|minutes| *minutes > 0);
        let label = match minutes {
            None => "plan".to_owned(),
            Some(minutes) if minutes % 1440 == 0 => format!("{}d", minutes / 1440),
            Some(minutes) if minutes % 60 == 0 => format!("{}h", minutes / 60),
            Some(minutes) => format!("{minutes}m"),
        };
        Self { label, minutes, used_percent, resets_at: resets_at.filter(|at| *at > 0) }
    }
}
