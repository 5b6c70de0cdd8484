//! A package on disk: a clone in the settings' `packages/`, whose own git settings say what it is pinned to.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{
    config::{Config, Environment, paths, repository::HOOK_VARIABLES},
    git::Repo,
    library, text,
};

const COMMIT_KEY: &str = "rouse.commit";
const REV_KEY: &str = "rouse.rev";
const MOST_FILES_NAMED: usize = 5;

pub struct Packages {
    dir: PathBuf,
    env: Environment,
}

pub struct Package {
    pub dir: PathBuf,
    pub source: String,
    pub commit: String,
    /// What updates follow. Without it, they follow the source's default branch.
    pub rev: Option<String>,
    repo: Repo,
}

/// A package in a hidden directory, from which nothing is loaded. Dropping it deletes the directory.
pub struct Fetched {
    pub package: Package,
    destination: PathBuf,
    _staging: TempDir,
}

/// A source as git is given it. A local one is made absolute, so that an update finds it from anywhere.
pub fn locate(written: &str) -> Result<String> {
    match fs::canonicalize(written) {
        Ok(path) => path.to_str().map(str::to_owned).context("its path is not Unicode"),
        Err(_) => Ok(written.to_owned()),
    }
}

pub fn name_for(source: &str) -> Result<String> {
    let bare = source.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    let name = bare.rsplit(['/', ':']).next().unwrap_or_default().trim_start_matches('.');
    ensure!(!name.is_empty(), "cannot make a package's name of `{source}`");
    Ok(name.to_owned())
}

pub fn name_of(dir: &Path) -> String {
    dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Packages {
    pub fn new(config: &Config, env: &Environment) -> Result<Self> {
        // A confined job could have put a `git` into the project's own directories on the PATH.
        let mut env = env.outside(&paths::project_of(&std::env::current_dir()?, env.home().as_deref()));
        HOOK_VARIABLES.iter().for_each(|name| env.remove(name));
        Ok(Self { dir: library::packages_dir(config), env })
    }

    pub fn has(&self, name: &str) -> bool {
        !name.is_empty() && !name.starts_with('.') && !name.contains('/') && self.dir.join(name).exists()
    }

    pub async fn open(&self, name: &str) -> Result<Package> {
        ensure!(self.has(name), "there is no package `{name}`; `rouse extension list` lists them");
        let dir = self.dir.join(name);
        let repo = Repo::outside(&dir, &self.env);
        // Naming the file keeps git from answering for a repository above, such as one of dotfiles.
        let get = async |key| repo.git(["config", "--file", ".git/config", "--get", key]).text().await.ok();
        let (source, commit) = (get("remote.origin.url").await, get(COMMIT_KEY).await);
        let (source, commit) = source.zip(commit).with_context(|| {
            format!("{} did not come from `rouse extension add`, so it is yours to manage", dir.display())
        })?;
        Ok(Package { rev: get(REV_KEY).await, dir, source, commit, repo })
    }

    pub async fn fetch(&self, name: &str, source: &str, rev: Option<String>) -> Result<Fetched> {
        fs::create_dir_all(&self.dir).with_context(|| format!("cannot create {}", self.dir.display()))?;
        let staging = tempfile::Builder::new().prefix(".fetching").tempdir_in(&self.dir)?;
        // A local clone would share its objects' files with a repository that agents may work in.
        let clone =
            ["clone", "--quiet", "--no-local", "--no-checkout", "--origin=origin", "--", source, name];
        let cloned = Repo::outside(staging.path(), &self.env).git(clone).run().await;
        cloned.with_context(|| format!("cannot clone {}", without_credentials(source)))?;

        let dir = staging.path().join(name);
        let repo = Repo::outside(&dir, &self.env);
        let wanted = rev.as_deref().unwrap_or("HEAD");
        let find = async |name: String| {
            repo.git(["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])
                .text()
                .await
                .ok()
        };
        let commit = find(wanted.to_owned()).await.or(find(format!("origin/{wanted}")).await);
        let commit =
            commit.with_context(|| format!("{} has no commit `{wanted}`", without_credentials(source)))?;
        let package = Package { dir, source: source.to_owned(), commit, rev, repo };
        package.check_out(&package).await?;
        Ok(Fetched { package, destination: self.dir.join(name), _staging: staging })
    }
}

impl Package {
    /// Fails if the user has edited the clone, or committed or stashed in it.
    pub async fn check_unchanged(&self) -> Result<()> {
        let status = self.repo.git(["status", "--porcelain", "--untracked-files=normal"]).text().await?;
        // The source may have tags on commits that none of its branches has.
        let own = ["rev-list", "-1", "--exclude=refs/tags/*", "--all", "--not", "--remotes", &self.commit];
        let own = self.repo.git(own).text().await?;
        ensure!(
            status.is_empty() && own.is_empty(),
            "{} has changes of yours, so it is left as it is; undo them, or delete the directory",
            self.dir.display()
        );
        Ok(())
    }

    /// Moves the clone to the commit of `new`. That is done in place, so that the files which git ignores stay.
    pub async fn update(&self, new: &Self) -> Result<()> {
        self.check_unchanged().await?;
        let source = new.dir.to_str().context("its path is not Unicode")?;
        let updating = async {
            self.repo.git(["fetch", "--quiet", "--no-tags", "--", source, "HEAD"]).run().await?;
            self.check_out(new).await
        };
        updating.await.with_context(|| format!("cannot update {}", self.dir.display()))
    }

    /// Gives the clone the files and the pin of `wanted`.
    async fn check_out(&self, Self { commit, rev, .. }: &Self) -> Result<()> {
        self.repo.git(["checkout", "--quiet", "--detach", "--no-overwrite-ignore", commit]).run().await?;
        for (key, value) in [(COMMIT_KEY, Some(commit)), (REV_KEY, rev.as_ref())] {
            if let Some(value) = value {
                self.repo.git(["config", "--", key, value]).run().await?;
            }
        }
        Ok(())
    }

    /// The files that `git status` passes over: ignored ones, and those marked as unchanged in the index.
    async fn unwatched_files(&self) -> Result<Vec<String>> {
        let ignored = ["ls-files", "--others", "--ignored", "--exclude-standard", "--directory"];
        let ignored = self.repo.git(ignored).text().await?;
        let tracked = self.repo.git(["ls-files", "-v"]).text().await?;
        let marked = tracked.lines().filter(|line| !line.starts_with("H ")).filter_map(|line| line.get(2..));
        Ok(ignored.lines().chain(marked).map(str::to_owned).collect())
    }

    pub async fn remove(self) -> Result<()> {
        self.check_unchanged().await?;
        let unwatched = self.unwatched_files().await?;
        ensure!(
            unwatched.is_empty(),
            "{} has files that git ignores, such as {}, so it is left as it is; move them, or delete the directory",
            self.dir.display(),
            unwatched[..unwatched.len().min(MOST_FILES_NAMED)].join(", ")
        );
        fs::remove_dir_all(&self.dir).with_context(|| format!("cannot delete {}", self.dir.display()))
    }

    /// The newest of the commits that `old` lacks. There are none if the source no longer has that commit.
    pub async fn commits_since(&self, old: &Self) -> Vec<String> {
        let log =
            self.repo.git(["log", "-20", "--format=%h %s", &format!("{}..HEAD", old.commit)]).text().await;
        log.unwrap_or_default().lines().map(|line| text::headline(line, 100)).collect()
    }
}

impl Fetched {
    pub fn install(self) -> Result<()> {
        let moved = fs::rename(&self.package.dir, &self.destination);
        moved.with_context(|| format!("cannot write {}", self.destination.display()))
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, commit) = (name_of(&self.dir), text::head(&self.commit, 12));
        let rev = self.rev.as_ref().map(|rev| format!(" ({rev})")).unwrap_or_default();
        write!(f, "{name} at {commit}{rev}, from {}", without_credentials(&self.source))
    }
}

fn without_credentials(source: &str) -> String {
    match url::Url::parse(source) {
        Ok(mut url) if url.scheme().starts_with("http") => {
            let _ = url.set_password(None).and(url.set_username(""));
            url.into()
        }
        _ => source.to_owned(),
    }
}
