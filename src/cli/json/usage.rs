//! `rouse usage --json`.

use std::path::Path;

use serde::Serialize;

use super::Usage;
use crate::{id::Id, rpc};

#[derive(Serialize)]
pub struct UsageReport<'a> {
    limits: Vec<Limits<'a>>,
    codex_problem: Option<&'a str>,
    agents: Vec<AgentUsage<'a>>,
    totals: Vec<DayTotal<'a>>,
}

#[derive(Serialize)]
struct DayTotal<'a> {
    day: &'a str,
    project: &'a Path,
    usage: Usage,
}

#[derive(Serialize)]
struct Limits<'a> {
    source: &'a str,
    plan: Option<&'a str>,
    windows: Vec<Window<'a>>,
    read_at: i64,
    stale: bool,
}

#[derive(Serialize)]
struct Window<'a> {
    label: &'a str,
    minutes: Option<u64>,
    used_percent: f64,
    resets_at: Option<i64>,
}

#[derive(Serialize)]
struct AgentUsage<'a> {
    id: &'a Id,
    name: &'a str,
    owner: Option<&'a Id>,
    usage: Usage,
    cache_hit_rate: f64,
}

impl<'a> UsageReport<'a> {
    pub fn of(report: &'a rpc::UsageReport, rows: &'a [rpc::Row], totals: &'a [rpc::DayTotal]) -> Self {
        let window = |window: &'a rpc::Window| Window {
            label: &window.label,
            minutes: window.minutes,
            used_percent: window.used_percent,
            resets_at: window.resets_at,
        };
        let limits = report.limits.iter().map(|limits| Limits {
            source: &limits.source,
            plan: limits.plan.as_deref(),
            windows: limits.windows.iter().map(window).collect(),
            read_at: limits.read_at,
            stale: limits.stale,
        });
        let agents = rows.iter().filter_map(|row| {
            let (usage, owner) = (row.agent()?.usage, row.owner.as_ref());
            Some(AgentUsage {
                id: &row.id,
                name: &row.name,
                owner,
                usage: Usage::of(usage),
                cache_hit_rate: usage.cache_hit_rate(),
            })
        });
        Self {
            limits: limits.collect(),
            codex_problem: report.codex_problem.as_deref(),
            agents: agents.collect(),
            totals: (totals.iter())
                .map(|total| DayTotal {
                    day: &total.day,
                    project: &total.project,
                    usage: Usage::of(total.usage),
                })
                .collect(),
        }
    }
}
