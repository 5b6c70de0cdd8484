//! Completing an `@path` mention.

use std::path::Path;

use ignore::WalkBuilder;

use crate::config::{Environment, paths};

const MOST_SEARCHED: usize = 100_000;
const MOST_COMPLETIONS: usize = 100;

/// Searches everything below `cwd`, or lists one directory for a path that leads elsewhere.
pub fn complete(query: &str, cwd: &Path, env: &Environment) -> Vec<String> {
    let elsewhere = ["/", "~/", "./", "../"].iter().any(|start| query.starts_with(start));
    let written = query.rfind('/').filter(|_| elsewhere).map_or("", |slash| &query[..=slash]);
    let root = paths::expand(written, cwd, env);
    let mut walk = WalkBuilder::new(&root);
    walk.hidden(false).require_git(false).max_depth(elsewhere.then_some(1));
    let entries = walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten().skip(1);

    let query = query.to_lowercase();
    let ranked = entries.take(MOST_SEARCHED).filter_map(|entry| {
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        let path = format!("{written}{}{slash}", entry.path().strip_prefix(&root).ok()?.to_str()?);
        let lower = path.to_lowercase();
        let mut letters = lower.chars();
        let scattered = query.chars().all(|wanted| letters.any(|letter| letter == wanted));
        let rank =
            [lower.starts_with(&query), lower.contains(&query), scattered].iter().position(|holds| *holds)?;
        Some((rank, entry.depth(), path))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_unstable();
    ranked.into_iter().take(MOST_COMPLETIONS).map(|(_, _, path)| path).collect()
}
