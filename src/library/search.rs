//! Where extensions, skills, prompts and presets are found.
//!
//! An item in a trusted project hides the user's item of the same name.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::config::{Config, paths::PROJECT_DIR};

/// The skill directories that rouse shares with other coding agents, in the home directory and in projects.
const SHARED_SKILLS: [&str; 2] = [".agents/skills", ".claude/skills"];

fn dirs(config: &Config, name: &str) -> Vec<PathBuf> {
    let own = config.project.as_ref().map(|project| project.join(PROJECT_DIR));
    own.iter().chain([&config.dir]).map(|dir| dir.join(name)).collect()
}

pub fn skill_dirs(config: &Config) -> Vec<PathBuf> {
    let shared = |root: &Option<PathBuf>| {
        root.iter().flat_map(|root| SHARED_SKILLS.map(|dir| root.join(dir))).collect()
    };
    [shared(&config.project), dirs(config, "skills"), shared(&config.home)].concat()
}

/// The extensions to load, each a Lua file or a directory with an `init.lua`. The user's extensions come
/// first, so that the project's extensions can override what they register.
pub fn extensions(config: &Config) -> Vec<PathBuf> {
    let (mut names, mut all) = (HashSet::new(), Vec::new());
    for dir in dirs(config, "extensions") {
        let found = entries(&dir)
            .into_iter()
            .filter(|path| has_extension(path, "lua") || path.join("init.lua").is_file());
        let unhidden: Vec<_> =
            found.filter(|path| !names.contains(&path.file_stem().map(OsStr::to_owned))).collect();
        names.extend(unhidden.iter().map(|path| path.file_stem().map(OsStr::to_owned)));
        all.splice(..0, unhidden);
    }
    all
}

/// A note that names the project's directories that are not loaded because the project is not trusted.
pub fn untrusted_note(config: &Config, project: &Path) -> Option<String> {
    let is_untrusted = config.project.is_none() && config.home.as_deref() != Some(project);
    let dirs = [PROJECT_DIR].into_iter().chain(SHARED_SKILLS);
    let dirs: Vec<_> = dirs.filter(|dir| is_untrusted && project.join(dir).is_dir()).collect();
    let how = "until the user trusts it, with /trust or --trust";
    (!dirs.is_empty()).then(|| format!("This project's {} will not load {how}.", dirs.join(" and ")))
}

/// The Markdown files in the project's and the user's directory called `name`.
pub(super) fn documents(config: &Config, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    dirs(config, name).into_iter().flat_map(|dir| entries(&dir)).filter(|file| has_extension(file, "md"))
}

/// The sorted entries of a directory, without hidden files such as an editor's swap files.
pub(super) fn entries(dir: &Path) -> Vec<PathBuf> {
    let visible = fs::read_dir(dir).into_iter().flatten().flatten();
    let visible = visible.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn has_extension(file: &Path, wanted: &str) -> bool {
    file.extension().is_some_and(|end| end.eq_ignore_ascii_case(wanted))
}

/// Reads `files`, and keeps the first item of each name. A broken file gives an error that names the file.
pub(super) fn read_all<T>(
    files: impl Iterator<Item = PathBuf>,
    read: impl Fn(&Path) -> Result<T>,
    name: impl Fn(&T) -> &str,
) -> Vec<Result<T>> {
    let mut names = HashSet::new();
    let all = files.map(|file| read(&file).with_context(|| file.display().to_string()));
    all.filter(|item| item.as_ref().map_or(true, |item| names.insert(name(item).to_lowercase()))).collect()
}

/// Replaces whitespace with hyphens, so that the name can be typed as a slash command.
pub(super) fn one_word(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join("-")
}
