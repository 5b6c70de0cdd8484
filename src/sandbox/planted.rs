//! Deals with the files that git would load or run, if they appeared while a job ran. On Linux no mount can guard
//! a name that does not exist.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use crate::{config::repository::is_git_dir, storage, text};

/// Added to a file's name, so that git ignores the file.
const DISARMED: &str = ".made-by-agent";

/// A line that `git init`, `git clone` or naming the author writes. None of these makes git run a program.
static PLAIN_SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let sections = r#"\[(core|extensions|pull|user|(branch|remote) "[\w./-]*")\]"#;
    let keys = "bare|email|fetch|filemode|ignorecase|logallrefupdates|merge|name|objectformat|precomposeunicode|\
        rebase|refstorage|remote|repositoryformatversion|symlinks|url";
    Regex::new(&format!(r"^\s*({sections}|({keys}) = [^\\]*)?$")).expect("the pattern is valid")
});

/// Returns the files that the user must hear of, by their present names. Those in a git directory are renamed.
pub fn disarm(absent: &Path) -> Vec<PathBuf> {
    let Ok(found) = absent.symlink_metadata() else { return Vec::new() };
    if absent.ends_with(".git") && found.is_dir() {
        let parts = active_parts(absent).into_iter().map(|file| rename(&file));
        parts.chain(keep_plain_settings(&absent.join("config"))).collect()
    } else if absent.ends_with(".git")
        || absent.parent().is_some_and(|dir| is_git_dir(dir) || dir.ends_with(".git"))
    {
        vec![rename(absent)]
    } else {
        vec![absent.to_owned()]
    }
}

/// What a new repository holds beyond a plain one, which many tools make when they start a project.
fn active_parts(git_dir: &Path) -> Vec<PathBuf> {
    let hooks = git_dir.join("hooks");
    let has_only_samples = !hooks.is_symlink()
        && fs::read_dir(&hooks)
            .is_ok_and(|files| files.flatten().all(|it| it.path().extension() == Some("sample".as_ref())));
    let others = ["commondir", "config.worktree", "modules"].map(|name| git_dir.join(name));
    others
        .into_iter()
        .chain((!has_only_samples).then_some(hooks))
        .filter(|it| it.symlink_metadata().is_ok())
        .collect()
}

/// Sets a new repository's settings aside unless they are all plain, and returns their new name. The plain ones
/// stay in force, since it may be the user who made the repository meanwhile.
fn keep_plain_settings(config: &Path) -> Option<PathBuf> {
    let settings = config.symlink_metadata().ok()?.is_file().then(|| text::read(config).ok()).flatten();
    let lines = || settings.iter().flat_map(|settings| settings.lines());
    if settings.is_some() && lines().all(|line| PLAIN_SETTING.is_match(line)) {
        return None;
    }
    let renamed = rename(config);
    let (mut plain, mut is_plain_section) = (String::new(), false);
    for line in lines() {
        if line.trim_start().starts_with('[') {
            is_plain_section = PLAIN_SETTING.is_match(line);
        }
        if is_plain_section && PLAIN_SETTING.is_match(line) {
            plain.extend([line, "\n"]);
        }
    }
    let _ = storage::save(config, plain.as_bytes());
    Some(renamed)
}

/// Returns the new name, or the old one if renaming fails.
fn rename(file: &Path) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(format!("{DISARMED}-{:08x}", fastrand::u32(..)));
    fs::rename(file, &name).map_or_else(|_| file.to_owned(), |()| name.into())
}
