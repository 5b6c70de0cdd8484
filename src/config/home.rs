//! Finds the files that tools keep in the user's home.

use std::path::{Path, PathBuf};

use super::Environment;

/// Variables that move a directory of the home, with the path that they replace.
const MOVED: [(&str, &str); 9] = [
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("XDG_CACHE_HOME", ".cache"),
    ("CARGO_HOME", ".cargo"),
    ("CODEX_HOME", ".codex"),
    ("CLAUDE_CONFIG_DIR", ".claude"),
    ("GRADLE_USER_HOME", ".gradle"),
    ("HF_HOME", ".cache/huggingface"),
];

/// A path in the home, and where one of the user's variables has moved it.
pub fn in_home<'a>(path: &'a str, env: &'a Environment) -> impl Iterator<Item = PathBuf> + 'a {
    let moved = MOVED.iter().filter_map(move |(variable, usual)| {
        let rest = Path::new(path).strip_prefix(usual).ok()?;
        Some(Path::new(env.get(variable)?).components().chain(rest.components()).collect())
    });
    let usual = env.get("HOME").map(|home| Path::new(home).join(path));
    usual.into_iter().chain(moved).filter(|path: &PathBuf| path.is_absolute())
}
