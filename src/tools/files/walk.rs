//! Walking a directory past what git ignores.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::{DirEntry, WalkBuilder, gitignore::Gitignore};

use crate::{
    agent::Call,
    config::{paths, repository},
};

/// Walks for one agent. As in git, a `.gitignore` above the top of the repository counts for nothing. Where
/// there is no repository, the same goes for one above the project.
pub struct Walker {
    /// The project, or the worktree that the agent works in.
    pub top: PathBuf,
    home: Option<PathBuf>,
}

impl Walker {
    pub fn of(call: &Call) -> Self {
        let header = &call.agent.header;
        let top = header.checkout().to_owned();
        Self { top, home: call.agent_env.variables.home() }
    }

    /// Everything below `root` that is not ignored or in a virtual environment, in order. Symlinks are not
    /// followed.
    pub fn walk(&self, root: &Path) -> Result<impl Iterator<Item = DirEntry> + use<>> {
        root.metadata().with_context(|| format!("Cannot search {}", root.display()))?;
        let real = paths::resolve(root);
        let project = paths::project_of(&real, self.home.as_deref());
        let is_in_repository = repository::work_tree_top(&real) == Some(&project);
        // `WalkBuilder` can stop climbing only at a repository's top, so elsewhere the rules of the
        // directories above the root are applied here.
        let above = real.ancestors().skip(1).filter(|dir| !is_in_repository && dir.starts_with(&self.top));
        let rules: Vec<Gitignore> = above.map(|dir| Gitignore::new(dir.join(".gitignore")).0).collect();
        let start = root.to_owned();
        let is_ignored_above = move |entry: &DirEntry| {
            let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
            let path = || real.join(entry.path().strip_prefix(&start).unwrap_or(entry.path()));
            let mut verdicts = rules.iter().map(|rules| rules.matched(path(), is_dir));
            verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
        };
        let mut walk = WalkBuilder::new(root);
        walk.hidden(false)
            .require_git(is_in_repository)
            .parents(is_in_repository)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(move |entry| {
                entry.file_name() != ".git" && !is_installed_for_python(entry) && !is_ignored_above(entry)
            });
        Ok(walk.build().flatten())
    }
}

/// Whether this is a directory that Python fills in a virtual environment. Only since Python 3.13 does an
/// environment ignore itself, and before that its thousands of files would crowd out the project's.
fn is_installed_for_python(entry: &DirEntry) -> bool {
    ["bin", "include", "lib", "lib64", "share"].iter().any(|name| entry.file_name() == *name)
        && entry.depth() > 1
        && entry.path().with_file_name("pyvenv.cfg").is_file()
}
