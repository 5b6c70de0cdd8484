//! Where extensions, skills, prompts and presets are found.
//!
//! An item in a trusted project hides the user's item of the same name, that hides a package's, and a package's
//! hides another agent's.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use crate::config::{Config, MCP_FILE, paths::PROJECT_DIR};

/// Where one kind of item is kept.
pub struct Kind {
    /// The name of rouse's own directory, followed by other agents' names for it.
    pub folders: &'static [&'static str],
    /// Other agents' directories in a project.
    in_project: &'static [&'static str],
    in_home: &'static [&'static str],
    /// The name of the file that makes a directory one item. `None` if each file is an item.
    pub manifest: Option<&'static str>,
    pub extensions: &'static [&'static str],
}

pub const SKILLS: Kind = Kind {
    folders: &["skills", "skill"],
    in_project: &[".agents/skills", ".claude/skills", ".codex/skills", ".opencode/skills", ".pi/skills"],
    in_home: &[
        ".agents/skills",
        ".claude/skills",
        ".codex/skills",
        ".config/opencode/skills",
        ".pi/agent/skills",
    ],
    manifest: Some("SKILL.md"),
    extensions: &["md"],
};

pub const PROMPTS: Kind = Kind {
    folders: &["prompts", "commands", "command"],
    in_project: &[".claude/commands", ".opencode/commands", ".opencode/command", ".pi/prompts"],
    in_home: &[
        ".claude/commands",
        ".codex/prompts",
        ".config/opencode/commands",
        ".config/opencode/command",
        ".pi/agent/prompts",
    ],
    manifest: None,
    extensions: &["md"],
};

pub const PRESETS: Kind = Kind {
    folders: &["agents", "agent"],
    in_project: &[".claude/agents", ".codex/agents", ".opencode/agents", ".opencode/agent", ".pi/agents"],
    in_home: &[
        ".claude/agents",
        ".codex/agents",
        ".config/opencode/agents",
        ".config/opencode/agent",
        ".pi/agent/agents",
    ],
    manifest: None,
    extensions: &["md", "toml"],
};

impl Kind {
    /// The directories to search, in order of precedence.
    pub fn dirs(&self, config: &Config) -> Vec<PathBuf> {
        let below = |root: &Option<PathBuf>, dirs: &[&str]| -> Vec<PathBuf> {
            root.iter().flat_map(|root| dirs.iter().map(|dir| root.join(dir))).collect()
        };
        let mut dirs = own_dirs(config, self.folders[0]);
        let after_project = dirs.len() - 1;
        dirs.splice(after_project..after_project, below(&config.project, self.in_project));
        dirs.extend(packages(config).iter().flat_map(|package| self.in_package(package)));
        dirs.extend(below(&config.home, self.in_home));
        dirs
    }

    /// The directories to search in a package, which may be one item as a whole.
    pub fn in_package(&self, package: &Path) -> Vec<PathBuf> {
        let is_item = self.manifest.is_some_and(|manifest| package.join(manifest).is_file());
        let folders = self.folders.iter().map(|folder| package.join(folder));
        is_item.then(|| package.to_owned()).into_iter().chain(folders).collect()
    }
}

pub fn packages_dir(config: &Config) -> PathBuf {
    config.dir.join("packages")
}

/// The directory of each package, by name.
pub fn packages(config: &Config) -> Vec<PathBuf> {
    entries(&packages_dir(config)).into_iter().filter(|path| path.is_dir()).collect()
}

/// A sentence that says where items are looked for. Of other agents' directories it names those that exist.
pub fn searched(config: &Config) -> String {
    let own = config.project.iter().map(|project| project.join(PROJECT_DIR)).chain([config.dir.clone()]);
    let own: Vec<PathBuf> = own.chain(packages(config)).collect();
    let mut others: Vec<_> = [SKILLS, PROMPTS, PRESETS].iter().flat_map(|kind| kind.dirs(config)).collect();
    others.retain(|dir| dir.is_dir() && !own.iter().any(|own| dir.starts_with(own)));
    let list = |dirs: &[PathBuf]| dirs.iter().map(|dir| dir.to_string_lossy()).collect::<Vec<_>>().join(", ");
    let others = if others.is_empty() { String::new() } else { format!("; and in {}", list(&others)) };
    format!("Looked in extensions/, skills/, prompts/ and agents/ of {}{others}.", list(&own))
}

/// The trusted project's directory of this name, if there is such a project, and then the user's.
pub fn own_dirs(config: &Config, name: &str) -> Vec<PathBuf> {
    let own = config.project.as_ref().map(|project| project.join(PROJECT_DIR));
    own.iter().chain([&config.dir]).map(|dir| dir.join(name)).collect()
}

/// The extensions to load, each a Lua file or a directory with an `init.lua`. The user's extensions come
/// first, so that the project's extensions can override what they register.
pub fn extensions(config: &Config) -> Vec<PathBuf> {
    let (mut names, mut all) = (HashSet::new(), Vec::new());
    let own = own_dirs(config, "extensions").into_iter().map(|dir| extensions_in(&dir));
    for found in own.chain(packages(config).iter().map(|package| extensions_in_package(package))) {
        let unhidden: Vec<_> = found
            .into_iter()
            .filter(|path| !names.contains(&path.file_stem().map(OsStr::to_owned)))
            .collect();
        names.extend(unhidden.iter().map(|path| path.file_stem().map(OsStr::to_owned)));
        all.splice(..0, unhidden);
    }
    all
}

/// The extensions, and each directory in which a new file would become one. Any of them may be a link into a project.
pub fn sources_of_code(config: &Config) -> Vec<PathBuf> {
    let packages = packages(config).into_iter().flat_map(|package| [package.join("extensions"), package]);
    let dirs = own_dirs(config, "extensions").into_iter().chain([config.dir.clone(), packages_dir(config)]);
    dirs.chain(packages).chain(extensions(config)).collect()
}

fn extensions_in(dir: &Path) -> Vec<PathBuf> {
    entries(dir)
        .into_iter()
        .filter(|path| has_extension(path, "lua") || path.join("init.lua").is_file())
        .collect()
}

/// A package with an `init.lua` is an extension itself.
pub(super) fn extensions_in_package(package: &Path) -> Vec<PathBuf> {
    let whole = package.join("init.lua").is_file().then(|| package.to_owned());
    whole.into_iter().chain(extensions_in(&package.join("extensions"))).collect()
}

/// A note that names the project's files and directories that are not loaded because the project is not trusted.
pub fn untrusted_note(config: &Config, project: &Path) -> Option<String> {
    let is_untrusted = config.project.is_none() && config.home.as_deref() != Some(project);
    let shared = [SKILLS, PROMPTS, PRESETS].into_iter().flat_map(|kind| kind.in_project).copied();
    let dirs = [PROJECT_DIR, MCP_FILE].into_iter().chain(shared);
    let dirs: Vec<_> = dirs.filter(|dir| is_untrusted && project.join(dir).exists()).collect();
    let how = "until the user trusts it, with /trust or --trust";
    (!dirs.is_empty()).then(|| format!("This project's {} will not load {how}.", dirs.join(" and ")))
}

/// The sorted entries of a directory, without hidden files such as an editor's swap files.
fn entries(dir: &Path) -> Vec<PathBuf> {
    let visible = fs::read_dir(dir).into_iter().flatten().flatten();
    let visible = visible.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(super) fn has_extension(file: &Path, wanted: &str) -> bool {
    file.extension().is_some_and(|end| end.eq_ignore_ascii_case(wanted))
}
