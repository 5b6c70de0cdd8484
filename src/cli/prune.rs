//! `rouse prune`.

use std::{
    collections::BTreeMap, io, io::IsTerminal, path, path::PathBuf, process::ExitCode, time::Duration,
};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::{ArgGroup, Args};

use super::{json, launch, one_of, output, print_stderr, setup};
use crate::{
    id::Id,
    rpc::{
        ClientKind, Footprint, Projects, Prunable, PruneChoice, Pruning, Stored,
        request::{MeasureState, PlanPruning, Prune},
    },
    text,
};

const WIDEST_TITLE: usize = 50;

#[derive(Args)]
#[command(group(ArgGroup::new("freeing").args(["kinds", "discard"]).multiple(true)))]
pub struct Options {
    /// What to free. With none, sizes are shown and nothing changes
    #[arg(value_name = "KIND", value_parser = one_of::<Stored>())]
    kinds: Vec<Stored>,
    /// Only the project of this directory, which need not exist any more
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Only projects whose directory no longer exists
    #[arg(long, conflicts_with = "project")]
    gone: bool,
    /// Only what has not changed for this long, such as 30d
    #[arg(long, value_name = "AGE", requires = "kinds", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// Remove this agent's worktree even if its work was not applied
    #[arg(long, value_name = "ID", value_parser = |id: &str| Id::try_from(id.to_owned()))]
    discard: Vec<Id>,
    /// Do not ask first
    #[arg(long, short, requires = "freeing")]
    yes: bool,
    /// Print JSON, and never ask
    #[arg(long)]
    json: bool,
}

pub async fn run(
    Options { kinds, project, gone, older_than, discard, yes, json }: Options,
) -> Result<ExitCode> {
    let projects = match project {
        Some(dir) => Projects::Of(path::absolute(dir)?),
        None if gone => Projects::Gone,
        None => Projects::All,
    };
    let connection = launch::connect(ClientKind::Script).await?;
    if kinds.is_empty() && discard.is_empty() {
        let footprints = connection.call(MeasureState { projects }).await?;
        if json {
            json::print(&footprints.iter().map(json::Footprint::of).collect::<Vec<_>>())?;
        } else {
            print(&table(&footprints))?;
            print_stderr("\nNothing was changed. `rouse prune --help` says how to free these.");
        }
        return Ok(ExitCode::SUCCESS);
    }

    let choice = PruneChoice { kinds, projects, older_than, discard };
    let planned = connection.call(PlanPruning { choice: choice.clone() }).await?;
    if json {
        let listed = planned.freed.len();
        let pruning =
            if yes { connection.call(Prune { choice, agreed: planned.freed }).await? } else { planned };
        json::print(&json::Pruning::of(&pruning, yes))?;
        return Ok(if pruning.freed.len() == listed { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }

    print(&[listing(&planned.freed), reasons(&planned.kept)].concat())?;
    if planned.freed.is_empty() {
        output("There is nothing to free.")?;
        return Ok(ExitCode::SUCCESS);
    }
    if !yes {
        ensure!(io::stdin().is_terminal(), "nothing was changed; add --yes to free what is listed");
        let answer =
            setup::ask(&format!("Delete these for good, up to {}? (y/N)", total(&planned.freed)), "")?;
        ensure!(["y", "yes"].contains(&answer.to_lowercase().as_str()), "nothing was changed");
    }
    let Pruning { freed, mut kept } = connection.call(Prune { choice, agreed: planned.freed }).await?;
    kept.retain(|(item, _)| {
        !planned.kept.iter().any(|(told, _)| (told.kind, &told.id) == (item.kind, &item.id))
    });
    print(&[reasons(&kept), vec![format!("Freed {}.", total(&freed))]].concat())?;
    Ok(if kept.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn table(footprints: &[Footprint]) -> Vec<String> {
    let line = |[conversations, logs, checkpoints, worktrees]: [String; 4], project: &str| {
        format!("{conversations:>13}  {logs:>10}  {checkpoints:>11}  {worktrees:>10}  {project}")
    };
    let columns = |it: &Footprint| [it.conversations, it.logs, it.checkpoints, it.worktrees];
    let mut lines =
        vec![line(["CONVERSATIONS", "LOGS", "CHECKPOINTS", "WORKTREES"].map(Into::into), "PROJECT")];
    for footprint in footprints {
        let gone = if footprint.is_gone && footprint.project.is_some() { " (gone)" } else { "" };
        lines.push(line(columns(footprint).map(size), &(project_name(&footprint.project) + gone)));
    }
    let sums = [0, 1, 2, 3].map(|column| footprints.iter().map(|it| columns(it)[column]).sum());
    lines.push(line(sums.map(size), &format!("{} in all", size(sums.iter().sum()))));
    lines
}

/// By project. Logs are many and alike, so they are only counted.
fn listing(items: &[Prunable]) -> Vec<String> {
    let mut by_project: BTreeMap<&Option<PathBuf>, Vec<&Prunable>> = BTreeMap::new();
    for item in items {
        by_project.entry(&item.project).or_default().push(item);
    }
    let mut lines = Vec::new();
    for (project, items) in by_project {
        lines.push(format!("To free in {}:", project_name(project)));
        let (logs, others): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| item.kind == Stored::Logs);
        for item in others {
            let bound = if item.kind == Stored::Checkpoints { "≤ " } else { "" };
            lines.push(format!("{:>13}  {}", format!("{bound}{}", size(item.bytes)), name(item)));
            lines.extend(item.losses.iter().map(|loss| format!("{:>13}    loses {}", "", loss.name)));
        }
        if !logs.is_empty() {
            let bytes = logs.iter().map(|log| log.bytes).sum();
            lines.push(format!("{:>13}  the logs of {}", size(bytes), text::count(logs.len(), "job")));
        }
    }
    lines
}

fn reasons(kept: &[(Prunable, String)]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut logs: BTreeMap<&str, usize> = BTreeMap::new();
    for (item, reason) in kept {
        if item.kind == Stored::Logs {
            *logs.entry(reason).or_default() += 1;
            continue;
        }
        lines.push(format!("Keeping {}: {reason}", name(item)));
        if !item.losses.is_empty() {
            lines.push(format!("  Only there: {}", text::list(item.losses.iter().map(|loss| &loss.name))));
        }
    }
    lines.extend(
        logs.iter().map(|(reason, count)| format!("Keeping {}: {reason}", text::count(*count, "log"))),
    );
    lines
}

fn name(Prunable { kind, id, title, .. }: &Prunable) -> String {
    let title = text::headline(title, WIDEST_TITLE);
    let quoted = if title.is_empty() { String::new() } else { format!(" \"{title}\"") };
    match kind {
        Stored::Worktrees => format!("the worktree of {id}{quoted}"),
        Stored::Conversations => format!("the conversation {id}{quoted}"),
        Stored::Logs => format!("the log of {id}{quoted}"),
        Stored::Checkpoints => format!("the checkpoints {title}"),
    }
}

fn project_name(project: &Option<PathBuf>) -> String {
    project.as_ref().map_or("(no known project)".into(), |dir| dir.display().to_string())
}

fn total(items: &[Prunable]) -> String {
    size(items.iter().map(|item| item.bytes).sum())
}

fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

fn print(lines: &[String]) -> io::Result<()> {
    lines.iter().try_for_each(|line| output(&text::sanitize_for_terminal(line)))
}
