//! `rouse ls`, and the order and wording that it shares with the other lists.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::Path,
    process::ExitCode,
};

use anyhow::Result;
use jiff::Timestamp;

use super::{json, launch, output, print_stderr, styled, terminal};
use crate::{
    id::Id,
    rpc::{
        ClientKind, Row, Standing,
        request::{List, RecheckWorktrees},
    },
    text,
};

const WIDEST_NAME: usize = 28;

pub async fn show(all: bool, json: bool) -> Result<ExitCode> {
    let connection = launch::connect(ClientKind::Script).await?;
    if json {
        connection.call(RecheckWorktrees {}).await?;
    }
    let mut rows = connection.call(List {}).await?;
    if json {
        json::print(&rows.iter().map(json::Row::of).collect::<Vec<_>>())?;
        return Ok(ExitCode::SUCCESS);
    }
    let listed = rows.len();
    if !all {
        let wanted = live_or_unread(&rows);
        rows.retain(|row| wanted.contains(&row.id));
    }
    let mut table = vec![["ID", "NAME", "STATE", "AGE", "PROJECT", "TASK"].map(String::from)];
    table.extend(tree(&rows).into_iter().map(|(depth, row)| {
        let name = format!("{}{}", "  ".repeat(depth), text::headline(&row.name, WIDEST_NAME));
        let unread = if row.standing() == Standing::Unread { ", unread" } else { "" };
        let project = if depth == 0 { project_name(&row.project) } else { String::new() };
        let task = row.progress().filter(|_| row.state.is_over()).unwrap_or(&row.title);
        let title = text::headline(task, usize::MAX);
        [row.id.to_string(), name, state(row) + unread, age(row), project, title]
    }));
    output(&styled::table(&table, &[3], terminal::columns(io::stdout())))?;
    if rows.is_empty() && listed > 0 {
        print_stderr("Nothing is live or unread; --all lists what has ended.");
    }
    Ok(ExitCode::SUCCESS)
}

/// Those rows, and their owners.
fn live_or_unread(rows: &[Row]) -> HashSet<Id> {
    let owners: HashMap<&Id, &Id> =
        rows.iter().filter_map(|row| Some((&row.id, row.owner.as_ref()?))).collect();
    let is_live = |row: &Row| !row.state.is_over() || row.progress().is_some();
    let wanted = rows.iter().filter(|row| is_live(row) || row.standing() == Standing::Unread);
    wanted
        .flat_map(|row| std::iter::successors(Some(&row.id), |id| owners.get(id).copied()))
        .cloned()
        .collect()
}

/// The rows by project, each followed by its work, with how many owners it has above it.
pub fn tree(rows: &[Row]) -> Vec<(usize, &Row)> {
    let listed: HashSet<&Id> = rows.iter().map(|row| &row.id).collect();
    let mut by_owner: HashMap<Option<&Id>, Vec<&Row>> = HashMap::new();
    for row in rows {
        by_owner.entry(row.owner.as_ref().filter(|owner| listed.contains(owner))).or_default().push(row);
    }
    let mut top_level = by_owner.remove(&None).unwrap_or_default();
    top_level.sort_by_key(|row| &row.project);
    let mut pending: Vec<_> = top_level.into_iter().rev().map(|row| (0, row)).collect();
    let mut tree = Vec::new();
    while let Some((depth, row)) = pending.pop() {
        tree.push((depth, row));
        let work = by_owner.remove(&Some(&row.id)).unwrap_or_default();
        pending.extend(work.into_iter().rev().map(|row| (depth + 1, row)));
    }
    tree
}

pub fn project_name(project: &Path) -> String {
    text::headline(&project.file_name().unwrap_or(project.as_os_str()).to_string_lossy(), WIDEST_NAME)
}

pub fn state(row: &Row) -> String {
    match row.job().and_then(|job| job.code) {
        Some(code) if code != 0 => format!("{} {code}", row.state),
        _ => row.state.to_string(),
    }
}

fn age(row: &Row) -> String {
    match Timestamp::now().duration_since(row.started).as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}
