//! `rouse usage`.

use std::process::ExitCode;

use anyhow::Result;

use super::{json, launch, output};
use crate::{
    rpc::{
        ClientKind, Window,
        request::{List, ReadUsage},
    },
    text,
};

const BAR: usize = 20;

pub async fn show(json: bool) -> Result<ExitCode> {
    let connection = launch::connect(ClientKind::Script).await?;
    let report = connection.call(ReadUsage {}).await?;
    let rows = connection.call(List {}).await?;
    if json {
        json::print(&json::UsageReport::of(&report, &rows))?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut lines = Vec::new();
    for limits in &report.limits {
        let plan = limits.plan.as_ref().map(|plan| format!(" ({plan})")).unwrap_or_default();
        lines.push(format!("{}{plan}{}", limits.source, if limits.stale { ", stale" } else { "" }));
        lines.extend(limits.windows.iter().map(bar));
    }
    lines.extend(report.codex_problem.map(|problem| format!("No figures from Codex: {problem}")));
    lines.push(format!("\n{:<7}  {:>10}  {:>5}  {:>8}  AGENT", "ID", "TOKENS", "CACHE", "COST"));
    let agents = rows.iter().filter_map(|row| Some((row, row.agent()?.usage)));
    lines.extend(agents.map(|(row, usage)| {
        let (cache, cost) = (100.0 * usage.cache_hit_rate(), format!("${:.3}", usage.cost));
        let indent = if row.owner.is_some() { "  " } else { "" };
        format!(
            "{}  {:>10}  {cache:>4.0}%  {cost:>8}  {indent}{}: {}",
            row.id,
            usage.tokens(),
            row.name,
            text::headline(&row.title, 30)
        )
    }));
    output(&text::sanitize_for_terminal(&lines.join("\n")))?;
    Ok(ExitCode::SUCCESS)
}

fn bar(window: &Window) -> String {
    let filled = (window.used_percent.clamp(0.0, 100.0) / 100.0 * BAR as f64).round() as usize;
    let resets = window.resets_at.map(|at| format!("  resets {}", text::local_time(at))).unwrap_or_default();
    format!(
        "  {:<4} {}{} {:>3.0}%{resets}",
        window.label,
        "█".repeat(filled),
        "░".repeat(BAR - filled),
        window.used_percent
    )
}
