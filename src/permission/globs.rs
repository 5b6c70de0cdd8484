//! Finds the paths that a shell glob may expand to.

use std::{fs, path::Path};

use glob::{MatchOptions, Pattern};

/// Past this many matches, asking the user is quicker than checking each one.
const MOST_MATCHES: usize = 20_000;

/// Every path that bash could put in place of `pattern` in `dir`, and perhaps more, spelled as bash would.
/// Returns `None` if the matches cannot be told.
pub fn matches(pattern: &str, dir: &Path) -> Option<Vec<String>> {
    // What a class such as `[a-z]` matches depends on the locale.
    if pattern.contains('[') {
        return None;
    }
    let mut paths = vec![String::new()];
    for component in pattern.split_inclusive('/') {
        let name = component.trim_end_matches('/');
        let separator = &component[name.len()..];
        let mut longer = Vec::new();
        for path in &paths {
            for name in names(name, &dir.join(path))? {
                longer.push(format!("{path}{name}{separator}"));
            }
            if longer.len() > MOST_MATCHES {
                return None;
            }
        }
        paths = longer;
    }
    paths.retain(|path| fs::symlink_metadata(dir.join(path)).is_ok());
    Some(paths)
}

fn names(pattern: &str, dir: &Path) -> Option<Vec<String>> {
    if !pattern.contains(['*', '?']) {
        return Some(vec![pattern.to_owned()]);
    }
    // Before version 5.2, bash lets `.*` match `..`.
    if pattern.starts_with('.') {
        return None;
    }
    // `?` is widened to `*` because it matches a byte in some locales and a character in others. A run of
    // stars becomes one, as in bash, because `Pattern` gives `**` a meaning of its own.
    let mut wildcards: Vec<char> = pattern.replace('?', "*").chars().collect();
    wildcards.dedup_by(|a, b| *a == '*' && *b == '*');
    let pattern = Pattern::new(&String::from_iter(wildcards)).ok()?;
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let names = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names
        .filter(|name| pattern.matches_with(&name.to_string_lossy(), options))
        .map(|name| name.into_string().ok())
        .collect()
}
