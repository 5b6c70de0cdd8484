//! The part of a job's policy that follows from its project: what stays read-only inside it.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use tokio::task::block_in_place;

use super::{
    grants::{Grant, Grants},
    made::{Made, UsersFiles},
    places::Places,
    precious::is_build_output,
};
use crate::{
    agent::{Agent, Call},
    config::{
        MCP_FILE,
        paths::{PROJECT_DIR, resolve},
        repository::{own_git_dir, shared_git_dir},
    },
    id::Id,
    library::trust,
    provider::AgentEnv,
    sandbox,
    sandbox::{Access, Policy, Scope},
    secrets::{KnownSecrets, Survey},
    text, worktree,
};

/// What a job that may commit still cannot write in a git directory, because it makes git run programs or look
/// elsewhere.
const STEERS_GIT: [&str; 5] = ["commondir", "config", "config.worktree", "gitdir", "hooks"];
/// These hold further git directories.
const HOLDS_OTHERS: [&str; 2] = ["modules", "worktrees"];

/// The files that git loads or runs in each project. Asking git for them would double the time that a command
/// takes to start.
#[derive(Default)]
pub struct GitFiles(Mutex<HashMap<PathBuf, Listed>>);

struct Listed {
    /// The environment in which git was asked. Each message brings a new one.
    agent_env: Weak<AgentEnv>,
    files: Vec<PathBuf>,
    stamps: Vec<Option<(i64, i64)>>,
}

pub struct Confinement<'a> {
    pub agent: &'a Agent,
    pub agent_env: &'a Arc<AgentEnv>,
    pub places: &'a Places<'a>,
    pub grants: &'a Grants,
    pub secrets: &'a KnownSecrets,
    pub git_files: &'a GitFiles,
    pub users_files: &'a UsersFiles,
    /// rouse's own, from which the next job's worker is started.
    pub executable: &'a Path,
}

/// The policy before anything inside the project is guarded.
pub fn outline(scope: Scope, agent: &Agent, AgentEnv { config, variables, .. }: &AgentEnv) -> Result<Policy> {
    let project = &agent.header.project;
    sandbox::policy_for(scope, project, agent.header.worktree().unwrap_or(project), config, variables)
}

/// Says which files a search must pass over. `None` if the mode has no sandbox.
pub async fn hiding_policy(Call { agent, agent_env, .. }: &Call) -> Result<Option<Policy>> {
    let confines = agent.mode(&agent_env.config).await.confines;
    confines.then(|| block_in_place(|| outline(Scope::Nothing, agent, agent_env))).transpose()
}

impl Confinement<'_> {
    /// The job may write the git directories of the work trees whose tops are `repositories`.
    pub fn policy(&self, scope: Scope, repositories: &[PathBuf], line: &str) -> Result<Policy> {
        let mut policy = outline(scope, self.agent, self.agent_env)?;
        policy.granted = self.granted()?.into_iter().filter_map(Grant::into_host).collect();
        let mentioned = line.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(Id::parse);
        let logs = mentioned.filter(&self.places.owns).map(|job| self.agent_env.config.state.job_log(&job));
        for file in logs.chain(worktree::excludes_file(self.agent)) {
            policy.set(file, Access::Read);
        }
        if scope != Scope::Nothing {
            self.guard_repositories(&mut policy);
            for top in repositories {
                open_repository(&mut policy, top);
            }
            self.guard_settings(&mut policy)?;
        }
        Ok(policy)
    }

    pub fn granted(&self) -> Result<Vec<Grant>> {
        self.grants.of(&self.agent.header.project)
    }

    /// Whether the work tree at `top` is one of the user's in the project, as opposed to one that the agent made.
    pub fn guards_repository(&self, top: &Path) -> bool {
        let project = &self.places.project;
        top == project
            || (top.starts_with(project)
                && !Made::by(self.agent, self.users_files, self.secrets).gave_birth_to(&top.join(".git")))
    }

    /// Also makes the secret files read-only, since no checkpoint holds them.
    fn guard_repositories(&self, policy: &mut Policy) {
        let top = &self.places.project;
        policy.guard_or_watch(&top.join(".git"));
        for dir in [own_git_dir(top), shared_git_dir(top)].into_iter().flatten() {
            policy.guard(&dir);
        }
        // Git would enter a repository that a job made in the place of a submodule which is not checked out.
        for dir in submodules(top) {
            let dot_git = dir.join(".git");
            policy.guard(if dot_git.exists() { &dot_git } else { &dir });
        }
        let added = sandbox::added_dirs(
            &self.agent_env.config,
            &self.agent.header.project,
            &self.agent_env.variables,
        );
        for dir in added.iter().filter(|dir| dir.is_dir()) {
            policy.guard(&dir.join(".git"));
        }
        // A worktree begins with nothing but what git has.
        if self.agent.header.worktree().is_some() {
            return;
        }
        let Survey { repositories, secrets, .. } = self.secrets.survey(top, &self.agent.header.cwd);
        if repositories.is_empty() && secrets.is_empty() {
            return;
        }
        let made = Made::by(self.agent, self.users_files, self.secrets);
        // A build must be able to replace the clones that it has made.
        let is_built = |path: &Path| path.ancestors().take_while(|dir| dir != top).any(is_build_output);
        for dot_git in
            repositories.iter().filter(|dot_git| !made.gave_birth_to(dot_git) && !is_built(dot_git))
        {
            policy.guard(dot_git);
        }
        for file in secrets.iter().filter(|file| !made.includes(file)) {
            self.users_files.add(file);
            policy.protect(file);
        }
    }

    fn guard_settings(&self, policy: &mut Policy) -> Result<()> {
        let (top, config) = (&self.places.project, &self.agent_env.config);
        let settings = top.join(PROJECT_DIR);
        // Whatever a job put there would be loaded without a question. Git does not show an empty directory.
        if settings.symlink_metadata().is_err()
            && (config.project.is_some() || trust::is_trusted(&config.state, top)?)
        {
            fs::create_dir_all(&settings).with_context(|| format!("cannot make {}", settings.display()))?;
        }
        for path in
            [settings, top.join(MCP_FILE), self.executable.to_owned()].iter().chain(&self.places.settings)
        {
            policy.guard(path);
        }
        for file in self.files_of_git()? {
            policy.guard_or_watch(&file);
        }
        Ok(())
    }

    fn files_of_git(&self) -> Result<Vec<PathBuf>> {
        let (top, agent_env) = (&self.places.project, Arc::downgrade(self.agent_env));
        let stamps = |files: &[PathBuf]| -> Vec<_> {
            let changed =
                |file: &PathBuf| fs::metadata(file).ok().map(|found| (found.ctime(), found.ctime_nsec()));
            files.iter().chain([&top.join(".git/config")]).map(changed).collect()
        };
        let is_current =
            |listed: &&Listed| listed.agent_env.ptr_eq(&agent_env) && listed.stamps == stamps(&listed.files);
        if let Some(listed) = self.git_files.0.lock().get(top).filter(is_current) {
            return Ok(listed.files.clone());
        }
        let mut files = self.places.git_setup(top).map_err(|problem| anyhow!(problem))?.files.clone();
        files.sort_unstable();
        files.dedup();
        let mut known = self.git_files.0.lock();
        known.retain(|_, listed| listed.agent_env.strong_count() > 0);
        known.insert(top.clone(), Listed { agent_env, stamps: stamps(&files), files: files.clone() });
        Ok(files)
    }
}

fn open_repository(policy: &mut Policy, top: &Path) {
    let Some((own, shared)) = own_git_dir(top).zip(shared_git_dir(top).map(|dir| resolve(&dir))) else {
        return;
    };
    for dir in [&shared, &own] {
        policy.set(dir.clone(), Access::Write);
        for name in STEERS_GIT {
            policy.guard_or_watch(&dir.join(name));
        }
        for name in HOLDS_OTHERS {
            policy.guard(&dir.join(name));
        }
    }
    // These belong to the user's own checkout.
    for name in ["HEAD", "index"].into_iter().filter(|_| own != shared) {
        policy.guard(&shared.join(name));
    }
}

fn submodules(top: &Path) -> Vec<PathBuf> {
    let file = top.join(".gitmodules");
    // Opening a named pipe would block.
    let listing = file.is_file().then(|| text::read(&file).ok()).flatten().unwrap_or_default();
    let settings = listing.lines().filter_map(|line| line.split_once('='));
    let paths = settings.filter(|(key, _)| key.trim() == "path");
    paths.map(|(_, path)| top.join(path.trim().trim_matches('"'))).filter(|dir| dir != top).collect()
}
