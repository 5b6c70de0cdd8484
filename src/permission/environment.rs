//! Keeps the user's environment variables from changing what a command does once it has been judged.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::{reading::only_reads, readonly::is_listed};
use crate::config::{Environment, paths::resolve};

/// Variables that change what a glob matches, what a word means, or which files a search opens.
/// `POSIXLY_CORRECT` is not among them, because a command is judged both with and without it.
const OPTIONS: [&str; 5] = ["BASHOPTS", "GLOBIGNORE", "GREP_OPTIONS", "RIPGREP_CONFIG_PATH", "SHELLOPTS"];

/// Removes the variables that the verdict on `line` took no account of. Call it for a line that runs unasked.
///
/// A granted command keeps `BASH_ENV` and most exported functions, since it may need them to find its tools.
pub fn neutralize(env: &mut Environment, line: &str) {
    let only_reads = only_reads(line);
    let is_removed = |name: &str| match name.strip_prefix("BASH_FUNC_") {
        Some(function) => only_reads || is_listed(function.trim_end_matches(['%', '(', ')'])),
        None => OPTIONS.contains(&name) || (only_reads && name == "BASH_ENV"),
    };
    let names = env.iter().filter_map(|(name, _)| name.to_str());
    for name in names.filter(|name| is_removed(name)).map(str::to_owned).collect::<Vec<_>>() {
        env.remove(&name);
    }
}

/// The file that a shell in `dir` runs for a name without a slash, after following symlinks.
pub fn find_program(name: &str, dir: &Path, env: &Environment) -> Option<PathBuf> {
    candidates(name, dir, env).next().map(|file| resolve(&file))
}

/// The executable files of that name on the `PATH`, in order. An empty or relative entry starts at `dir`.
pub fn candidates(name: &str, dir: &Path, env: &Environment) -> impl Iterator<Item = PathBuf> {
    let path = env.iter().find(|(name, _)| *name == "PATH").map(|(_, path)| path).unwrap_or_default();
    std::env::split_paths(path)
        .map(move |entry| match (entry.strip_prefix("~"), env.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest).join(name),
            _ => dir.join(entry).join(name),
        })
        .filter(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())
}
