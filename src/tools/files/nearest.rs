//! What to offer a model whose path or text was not found, so that it need not search before it tries again.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use tokio::task::spawn_blocking;

use super::{display_path, walk::Walker};
use crate::{agent::Call, config::paths, text, tools::ToolServices};

/// How many of the project's files are compared with a missing path.
const MOST_COMPARED: usize = 20_000;
const MOST_OFFERED: usize = 3;
/// The least share of their letters that two names must have in common.
const LEAST_LIKENESS: f64 = 0.6;
const LONGEST_TEXT: usize = 4000;

/// Fails, naming the nearest paths, if there is nothing at `written` on disk or in a modified buffer.
pub async fn require(call: &Call, services: &ToolServices, written: &str) -> Result<()> {
    let path = call.agent.locate(written);
    // Any other failure, such as a lack of permission, is left for the tool to report.
    if path.try_exists().unwrap_or(true) {
        return Ok(());
    }
    let path = paths::resolve(&path);
    if services.files.editors.modified().contains(&path) {
        return Ok(());
    }
    let (walker, cwd) = (Walker::of(call), call.agent.header.cwd.clone());
    let found = spawn_blocking(move || similar_paths(&path, &walker)).await?;
    let names = found.iter().map(|path| display_path(path, &cwd) + if path.is_dir() { "/" } else { "" });
    match text::list(names) {
        none if none.is_empty() => bail!("{written} does not exist."),
        names => bail!("{written} does not exist. The nearest that do: {names}"),
    }
}

/// The paths most like `missing`, or else the subdirectory in which it stops existing. All are in the project,
/// because a name anywhere else would need approval.
fn similar_paths(missing: &Path, walker: &Walker) -> Vec<PathBuf> {
    let dir = missing.ancestors().find(|dir| dir.exists()).filter(|dir| dir.starts_with(&walker.top));
    // The neighbours are listed apart, since they may be ignored, or lie beyond the end of the walk.
    let neighbours = dir.into_iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let others = walker.walk(&walker.top).into_iter().flatten().skip(1).map(ignore::DirEntry::into_path);
    let candidates = neighbours.take(MOST_COMPARED).chain(others.take(MOST_COMPARED));

    let mut scored: Vec<(f64, PathBuf)> =
        candidates.filter_map(|path| Some((path_likeness(missing, &path, &walker.top)?, path))).collect();
    scored.sort_by(|(a, first), (b, second)| b.total_cmp(a).then_with(|| first.cmp(second)));
    scored.dedup();
    if scored.is_empty() {
        return dir.filter(|dir| *dir != walker.top).map(Path::to_owned).into_iter().collect();
    }
    scored.into_iter().take(MOST_OFFERED).map(|(_, path)| path).collect()
}

/// `None` unless the names are alike. The rest of the paths decides among such names.
fn path_likeness(missing: &Path, other: &Path, top: &Path) -> Option<f64> {
    let stems = likeness(missing.file_stem()?, other.file_stem()?);
    let whole = || {
        let [a, b] = [missing, other].map(|path| path.strip_prefix(top).unwrap_or(path).as_os_str());
        likeness(a, b)
    };
    (stems >= LEAST_LIKENESS).then(|| stems + whole())
}

fn likeness(a: &OsStr, b: &OsStr) -> f64 {
    let [a, b] = [a, b].map(|name| text::head(&name.to_string_lossy(), 255).to_lowercase());
    strsim::normalized_damerau_levenshtein(&a, &b)
}

/// A sentence with the lines of `file` that are most like `wanted`, placed by the best match for its longest
/// line.
pub fn lines(file: &str, wanted: &str) -> String {
    const NOTHING: &str = "Nothing in the file is like it; read the file again.";
    const LEAST_LIKENESS: f64 = 0.2;
    let lines: Vec<&str> = file.lines().collect();
    let wanted: Vec<&str> = wanted.lines().map(str::trim).collect();
    let Some((offset, anchor)) = wanted.iter().enumerate().max_by_key(|(_, line)| line.len()) else {
        return NOTHING.to_owned();
    };
    let clipped = |line| text::head(str::trim(line), 200);
    let candidates: Vec<&str> = lines.iter().map(|line| clipped(line)).collect();
    let scores: Vec<f64> =
        candidates.iter().map(|line| strsim::sorensen_dice(clipped(anchor), line)).collect();
    let best = scores.iter().copied().fold(LEAST_LIKENESS, f64::max);
    let starts = (0..lines.len()).filter(|at| scores[*at] == best).map(|at| at.saturating_sub(offset));
    let length = wanted.len();
    let window = |start: usize| start..lines.len().min(start + length);
    let wanted = wanted.join("\n");
    let missing = |start: &usize| {
        text::LineDiff::of(wanted.as_bytes(), candidates[window(*start)].join("\n").as_bytes()).removed()
    };
    let Some(start) = starts.take(50).min_by_key(missing) else {
        return NOTHING.to_owned();
    };
    let shown: String = window(start).map(|at| format!("\n{}\t{}", at + 1, lines[at])).collect();
    format!("The nearest text, with line numbers:{}", text::head(&shown, LONGEST_TEXT))
}
