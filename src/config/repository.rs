//! Finds the top of a git work tree by git's own rules, without running git.
//!
//! The rules are those of `setup.c` in git's source. Environment variables and `safe.directory` are not
//! consulted, so a repository that git accepts only through one of them is not found.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use rustix::fs::{Access, access};

/// A git hook that runs rouse has these set, and they would point every git command at the hook's repository.
pub const HOOK_VARIABLES: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];
/// Git refuses a `.git` file that is larger. The other files read here are far smaller.
const LARGEST_FILE: u64 = 1 << 20;
const SHORTEST_OBJECT_ID: usize = 40;
const NEWEST_FORMAT: u32 = 1;

/// The top of the work tree that holds `dir`, which must be free of symlinks.
pub fn work_tree_top(dir: &Path) -> Option<&Path> {
    top_for_user(dir, rustix::process::geteuid().as_raw())
}

/// The git directory with the configuration and hooks of the work tree whose top is `top`.
pub fn shared_git_dir(top: &Path) -> Option<PathBuf> {
    common_dir(&own_git_dir(top)?)
}

/// The git directory with the index and `HEAD` of the work tree whose top is `top`.
pub fn own_git_dir(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.is_file() { follow_git_file(&dot_git) } else { dot_git.canonicalize().ok() }
}

/// The branch that the work tree at `top` has checked out. A reftable repository has only a placeholder to read.
pub fn branch(top: &Path) -> Option<String> {
    let head = read(&own_git_dir(top)?.join("HEAD"))?;
    let name = head.strip_prefix(b"ref: refs/heads/")?.trim_ascii_end();
    (name != b".invalid").then(|| name.to_str_lossy().into_owned())
}

fn top_for_user(start: &Path, user: u32) -> Option<&Path> {
    let mut devices =
        start.ancestors().filter_map(|dir| Some((dir, fs::metadata(dir).ok()?.dev()))).peekable();
    let first_device = devices.peek()?.1;
    for (dir, _) in devices.take_while(|(_, device)| *device == first_device) {
        let dot_git = dir.join(".git");
        let git_dir = if dot_git.is_file() {
            // Git gives up at a broken `.git` file, although it passes over a broken `.git` directory.
            follow_git_file(&dot_git)?
        } else if is_git_dir(&dot_git) {
            dot_git.clone()
        } else if is_git_dir(dir) && !dir.iter().any(|name| name == ".git") {
            // A bare repository has no work tree. Git says the same inside `.git`, but there the search goes
            // on: if `.git/hooks` became a project of its own, writes to it would no longer ask.
            return None;
        } else {
            continue;
        };
        let is_owned = |path: &Path| fs::symlink_metadata(path).is_ok_and(|file| file.uid() == user);
        let is_accepted =
            [dir, &dot_git, &git_dir].into_iter().all(is_owned) && has_work_tree_at(&git_dir, dir);
        return is_accepted.then_some(dir);
    }
    None
}

/// Whether `dir` is itself the top of a work tree.
pub fn is_repository(dir: &Path) -> bool {
    work_tree_top(dir) == Some(dir)
}

/// The git directory that a `gitdir: PATH` file names, as in a linked worktree or a submodule.
fn follow_git_file(file: &Path) -> Option<PathBuf> {
    let content = read(file)?;
    let git_dir = file.parent()?.join(as_path(content.strip_prefix(b"gitdir: ")?)?);
    git_dir.canonicalize().ok().filter(|dir| is_git_dir(dir))
}

/// Whether git would take `dir` for a repository's own directory, whatever its name.
///
/// A reftable repository passes too, because git gives it a placeholder `HEAD` and `refs` for this test.
pub fn is_git_dir(dir: &Path) -> bool {
    let can_enter = |path: PathBuf| access(path, Access::EXEC_OK).is_ok();
    is_valid_head(&dir.join("HEAD"))
        && common_dir(dir)
            .is_some_and(|common| can_enter(common.join("objects")) && can_enter(common.join("refs")))
}

fn is_valid_head(head: &Path) -> bool {
    if let Ok(target) = fs::read_link(head) {
        return target.as_os_str().as_bytes().starts_with(b"refs/");
    }
    let Some(content) = read(head) else { return false };
    match content.strip_prefix(b"ref:") {
        Some(name) => name.trim_ascii_start().starts_with(b"refs/"),
        None => content.get(..SHORTEST_OBJECT_ID).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit)),
    }
}

/// The directory with the objects, refs and configuration, which a linked worktree shares with the main one.
fn common_dir(git_dir: &Path) -> Option<PathBuf> {
    let pointer = git_dir.join("commondir");
    if pointer.exists() { Some(git_dir.join(as_path(&read(&pointer)?)?)) } else { Some(git_dir.to_owned()) }
}

/// Whether the repository's configuration leaves `dir` as the work tree.
///
/// Git follows a `core.worktree` that names some other directory. That repository is refused here, because
/// an unpacked archive could otherwise make the whole disk the project.
fn has_work_tree_at(git_dir: &Path, dir: &Path) -> bool {
    let Some(common) = common_dir(git_dir) else { return false };
    let mut settings = read_settings(&common.join("config"));
    let format = settings.get("core.repositoryformatversion").and_then(|version| version.parse::<u32>().ok());
    if format > Some(NEWEST_FORMAT) {
        return false;
    }
    if is_true(settings.get("extensions.worktreeconfig")) {
        settings.extend(read_settings(&git_dir.join("config.worktree")));
    } else if common != git_dir {
        // The shared `core.bare` and `core.worktree` describe only the main worktree.
        return true;
    }
    let leads_here = |path: &String| git_dir.join(path).canonicalize().is_ok_and(|path| path == dir);
    !is_true(settings.get("core.bare")) && settings.get("core.worktree").is_none_or(leads_here)
}

/// The values in a git configuration file by `section.key`, in lower case. Only the layout that git itself
/// writes is understood: one section header or one setting on each line.
fn read_settings(file: &Path) -> BTreeMap<String, String> {
    let content = read(file).unwrap_or_default();
    let mut settings = BTreeMap::new();
    let mut section = String::new();
    for line in content.to_str_lossy().lines().map(str::trim) {
        if let Some((name, _)) = line.strip_prefix('[').and_then(|header| header.split_once(']')) {
            section = name.to_owned();
            continue;
        }
        let (key, value) = line.split_once('=').unwrap_or((line, "true"));
        let value = match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => value.split(['#', ';']).next().map(str::trim),
        };
        settings
            .insert(format!("{section}.{}", key.trim()).to_lowercase(), value.unwrap_or_default().to_owned());
    }
    settings
}

fn is_true(value: Option<&String>) -> bool {
    value.is_some_and(|value| ["true", "yes", "on", "1"].contains(&value.to_lowercase().as_str()))
}

/// Reads only a small regular file, since opening a named pipe would block.
fn read(file: &Path) -> Option<Vec<u8>> {
    fs::metadata(file).ok().filter(|file| file.is_file() && file.len() <= LARGEST_FILE)?;
    fs::read(file).ok()
}

fn as_path(line: &[u8]) -> Option<&Path> {
    let path = line.trim_end_with(|c| c == '\n' || c == '\r');
    (!path.is_empty()).then(|| Path::new(OsStr::from_bytes(path)))
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Output};

    use tempfile::TempDir;

    use super::*;

    const HELPERS: &str = "
        repo() { git init -q \"$1\"; git -C \"$1\" -c user.name=a -c user.email=a@b commit -q --allow-empty -m a; }
        fake() { mkdir -p $1/.git/objects $1/.git/refs; printf \"$2\" > $1/.git/HEAD; }";

    /// A temporary directory that a script has filled. Searches start in its `a/b`.
    struct Layout {
        _dir: TempDir,
        root: PathBuf,
    }

    impl Layout {
        fn new(script: &str) -> Self {
            let dir = tempfile::tempdir().unwrap();
            let layout = Self { root: dir.path().canonicalize().unwrap(), _dir: dir };
            let made = layout.bash(&format!("{HELPERS}\n{script}\nmkdir -p a/b"));
            assert!(made.status.success(), "{script}: {made:?}");
            layout
        }

        fn bash(&self, script: &str) -> Output {
            let mut bash = Command::new("bash");
            bash.args(["-ec", script]).current_dir(&self.root).env_clear();
            bash.env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
            bash.output().unwrap()
        }

        fn top_by_git(&self, variables: &str) -> Option<PathBuf> {
            let ran = self.bash(&format!("cd a/b; {variables} git rev-parse --show-toplevel"));
            as_path(&ran.stdout).map(Path::to_owned)
        }
    }

    #[test]
    fn the_top_is_the_one_that_git_reports() {
        for (script, top) in [
            ("", None),
            ("git init -q a", Some("a")),
            ("repo a; repo a/b", Some("a/b")),
            ("repo a; git -C a checkout -q --detach", Some("a")),
            ("git init -q --object-format=sha256 a", Some("a")),
            ("mkdir -p a/.git", None),
            ("repo a; mkdir -p a/b/.git", Some("a")),
            ("repo a; mkdir a/b; mkfifo a/b/.git", Some("a")),
            ("repo a; rm a/.git/HEAD", None),
            ("repo a; rm -r a/.git/refs", None),
            ("repo a; rm -rf a/.git/objects", None),
            ("fake a 'ref:\\t refs/heads/x'", Some("a")),
            ("fake a 'ref: heads/x'", None),
            ("fake a ''", None),
            ("fake a 0123abc", None),
            ("fake a ''; ln -sf refs/heads/x a/.git/HEAD", Some("a")),
            ("fake a 'ref: refs/heads/x'; mv a/.git/HEAD a/.git/H; ln -s H a/.git/HEAD", None),
            // The placeholders of a reftable repository, written by hand because git before 2.45 cannot.
            (
                "fake a 'ref: refs/heads/.invalid\\n'; mkdir a/.git/reftable; touch a/.git/refs/heads",
                Some("a"),
            ),
            ("repo r; mkdir a; ln -s ../r/.git a/.git", Some("a")),
            ("git init -q --separate-git-dir store a", Some("a")),
            ("repo r; mkdir a; printf 'gitdir: ../r/.git\\r\\n' > a/.git", Some("a")),
            ("repo r; mkdir a; echo 'gitdir:../r/.git' > a/.git", None),
            ("repo r; mkdir a; echo 'gitdir: ../r/.git ' > a/.git", None),
            ("repo a; mkdir a/b; touch a/b/.git", None),
            ("repo a; mkdir a/b; echo 'gitdir: gone' > a/b/.git", None),
            ("repo r; git -C r worktree add -q ../a", Some("a")),
            ("repo r; git -C r worktree add -q ../a; rm -r r/.git/worktrees", None),
            ("repo r; git -C r worktree add -q ../a; echo gone > r/.git/worktrees/a/commondir", None),
            ("repo r; git clone -q --bare r bare; git -C bare worktree add -q ../a", Some("a")),
            ("repo r; repo a; git -C a -c protocol.file.allow=always submodule -q add $PWD/r b", Some("a/b")),
            ("repo .; git init -q --bare a", None),
            ("repo a; git -C a config core.bare true", None),
            ("git init -q --bare a/.bare; echo 'gitdir: .bare' > a/.git", None),
            (
                "repo a; cd a; git config extensions.worktreeConfig on; git config --worktree core.bare yes; cd ..",
                None,
            ),
            ("repo a; git -C a config core.repositoryFormatVersion 2", None),
        ] {
            let layout = Layout::new(script);
            let top = top.map(|top| layout.root.join(top));
            assert_eq!(layout.top_by_git(""), top, "git, after: {script}");
            assert_eq!(work_tree_top(&layout.root.join("a/b")), top.as_deref(), "after: {script}");
        }
    }

    #[test]
    fn a_repository_of_another_user_is_refused() {
        let layout = Layout::new("repo a");
        assert_eq!(layout.top_by_git("GIT_TEST_ASSUME_DIFFERENT_OWNER=1"), None);
        assert_eq!(top_for_user(&layout.root.join("a/b"), rustix::process::geteuid().as_raw() + 1), None);
    }

    #[test]
    fn a_repository_cannot_claim_a_wider_work_tree() {
        let layout = Layout::new("repo a; git -C a config core.worktree $PWD");
        assert_eq!(work_tree_top(&layout.root.join("a/b")), None);
    }

    #[test]
    fn the_git_directory_belongs_to_its_work_tree() {
        let layout = Layout::new("repo a");
        assert_eq!(work_tree_top(&layout.root.join("a/.git/refs")), Some(layout.root.join("a").as_path()));
    }
}
