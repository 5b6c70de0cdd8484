//! `rouse usage`.

use std::{io, process::ExitCode};

use anyhow::Result;

use super::{json, launch, list, output, styled, terminal};
use crate::{
    journal::Usage,
    rpc::{
        ClientKind, DayTotal, Row, Window,
        request::{List, ReadTotals, ReadUsage},
    },
    text,
};

const BAR: usize = 20;

pub async fn show(json: bool) -> Result<ExitCode> {
    let connection = launch::connect(ClientKind::Script).await?;
    let report = connection.call(ReadUsage {}).await?;
    let rows = connection.call(List {}).await?;
    let totals = connection.call(ReadTotals {}).await?;
    if json {
        json::print(&json::UsageReport::of(&report, &rows, &totals))?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut lines = Vec::new();
    for limits in &report.limits {
        let plan = limits.plan.as_ref().map(|plan| format!(" ({plan})")).unwrap_or_default();
        lines.push(format!("{}{plan}{}", limits.source, if limits.stale { ", stale" } else { "" }));
        lines.extend(limits.windows.iter().map(bar));
    }
    lines.extend(report.codex_problem.map(|problem| format!("No figures from Codex: {problem}")));
    lines.extend([String::new(), by_agent(&rows), String::new(), by_day(&totals)]);
    output(&text::sanitize_for_terminal(&lines.join("\n")))?;
    Ok(ExitCode::SUCCESS)
}

fn by_agent(rows: &[Row]) -> String {
    let lines = list::tree(rows).into_iter().filter_map(|(depth, row)| {
        let label = format!("{}{}: {}", "  ".repeat(depth), row.name, text::headline(&row.title, 30));
        Some(line(row.id.to_string(), row.agent()?.usage, label))
    });
    table(["ID", "AGENT"], lines)
}

fn by_day(totals: &[DayTotal]) -> String {
    let mut lines = Vec::new();
    for projects in totals.chunk_by(|a, b| a.day == b.day) {
        let mut sum = Usage::default();
        for (index, total) in projects.iter().enumerate() {
            let day = if index == 0 { total.day.clone() } else { String::new() };
            lines.push(line(day, total.usage, total.project.display().to_string()));
            sum += total.usage;
        }
        lines.extend((projects.len() > 1).then(|| line(String::new(), sum, "all".to_owned())));
    }
    table(["DAY", "PROJECT"], lines.into_iter())
}

fn line(key: String, usage: Usage, label: String) -> [String; 5] {
    let cache = format!("{:.0}%", 100.0 * usage.cache_hit_rate());
    [key, usage.tokens().to_string(), cache, format!("${:.3}", usage.cost), label]
}

fn table([key, label]: [&str; 2], lines: impl Iterator<Item = [String; 5]>) -> String {
    let heading = [key, "TOKENS", "CACHE", "COST", label].map(String::from);
    let lines: Vec<_> = [heading].into_iter().chain(lines).collect();
    styled::table(&lines, &[1, 2, 3], terminal::columns(io::stdout()))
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
