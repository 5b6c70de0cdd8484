//! Everything in the state directory that can be freed, with its size and its project.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use crate::{
    config::{paths, paths::StateDir},
    id::Id,
    job::JobDir,
    journal::saved,
    rpc::{Footprint, Projects},
    storage::{entries, size_on_disk},
};

pub struct Inventory {
    /// By top-level agent.
    pub conversations: BTreeMap<Id, Conversation>,
    pub logs: Vec<Log>,
    pub worktrees: Vec<Worktree>,
    pub stores: Vec<Store>,
}

/// What is known of anything in the inventory.
#[derive(Clone, Default)]
pub struct Facts {
    pub project: Option<PathBuf>,
    pub bytes: u64,
    pub changed: Timestamp,
}

/// The journals of a top-level agent and of its children.
#[derive(Default)]
pub struct Conversation {
    pub facts: Facts,
    pub children: Vec<Id>,
    /// Why the journal's header cannot be read.
    pub problem: Option<String>,
}

pub struct Log {
    pub facts: Facts,
    pub job: Id,
    pub name: String,
    pub conversation: Option<Id>,
    pub has_ended: bool,
}

pub struct Worktree {
    pub facts: Facts,
    pub agent: Id,
    pub name: String,
    pub conversation: Option<Id>,
    /// The worktree and its starting point.
    pub dirs: Vec<PathBuf>,
}

/// A project's checkpoints.
pub struct Store {
    pub facts: Facts,
    pub dir: PathBuf,
}

impl Inventory {
    pub fn take(state: &StateDir) -> Self {
        let mut conversations: BTreeMap<Id, Conversation> = BTreeMap::new();
        // Each agent's conversation and name.
        let mut agents: HashMap<Id, (Id, String)> = HashMap::new();
        for (id, file) in named_by_id(&state.journals()) {
            let header = saved::header(&file);
            let parent = header.as_ref().ok().and_then(|header| Some(header.child.as_ref()?.parent.clone()));
            let root = parent.clone().unwrap_or(id.clone());
            let conversation = conversations.entry(root.clone()).or_default();
            conversation.children.extend(parent.map(|_| id.clone()));
            conversation.facts.add(&file);
            match header {
                Ok(header) => {
                    conversation.facts.project = Some(header.project);
                    agents.insert(id, (root, header.name));
                }
                Err(error) => conversation.problem = Some(format!("{error:#}")),
            }
        }

        let logs = named_by_id(&state.jobs()).map(|(job, dir)| {
            let (mut facts, dir) = (Facts::default(), JobDir(dir));
            facts.add(&dir.0);
            let record = dir.load_record().ok();
            facts.project = record.as_ref().map(|record| record.project.clone());
            let owner = record.as_ref().and_then(|record| agents.get(record.owner.as_ref()?));
            Log {
                facts,
                has_ended: dir.exit().exists() && !state.job_socket(&job).exists(),
                job,
                name: record.map(|record| record.name).unwrap_or_default(),
                conversation: owner.map(|(root, _)| root.clone()),
            }
        });
        let logs: Vec<Log> = logs.collect();

        let mut worktrees: BTreeMap<Id, Worktree> = BTreeMap::new();
        for (agent, dir) in named_by_id(&state.worktrees()) {
            let worktree = worktrees.entry(agent.clone()).or_insert_with(|| {
                let (conversation, name) = agents.get(&agent).cloned().unzip();
                let owner = conversation.as_ref().map(|root| conversations[root].facts.clone());
                let facts = Facts { bytes: 0, ..owner.unwrap_or_default() };
                Worktree { facts, agent, name: name.unwrap_or_default(), conversation, dirs: Vec::new() }
            });
            worktree.facts.add(&dir);
            worktree.dirs.push(dir);
        }

        let known = conversations.values().map(|it| &it.facts).chain(logs.iter().map(|it| &it.facts));
        let projects: HashMap<PathBuf, &PathBuf> =
            known.filter_map(|facts| facts.project.as_ref()).map(|it| (state.checkpoints(it), it)).collect();
        let stores = entries(&state.checkpoint_stores()).filter(|dir| dir.is_dir()).map(|dir| {
            let mut facts = Facts { project: projects.get(&dir).copied().cloned(), ..Facts::default() };
            facts.add(&dir);
            Store { facts, dir }
        });
        let stores = stores.collect();
        Self { conversations, logs, worktrees: worktrees.into_values().collect(), stores }
    }

    /// Largest first. `wanted` must come from [`Self::resolve`].
    pub fn footprints(&self, wanted: &Projects) -> Vec<Footprint> {
        let mut by_project: BTreeMap<Option<PathBuf>, Footprint> = BTreeMap::new();
        let mut add = |facts: &Facts, column: fn(&mut Footprint) -> &mut u64| {
            *column(by_project.entry(facts.project.clone()).or_default()) += facts.bytes;
        };
        self.conversations.values().for_each(|it| add(&it.facts, |sum| &mut sum.conversations));
        self.logs.iter().for_each(|it| add(&it.facts, |sum| &mut sum.logs));
        self.stores.iter().for_each(|it| add(&it.facts, |sum| &mut sum.checkpoints));
        self.worktrees.iter().for_each(|it| add(&it.facts, |sum| &mut sum.worktrees));

        let mut footprints: Vec<Footprint> = (by_project.into_iter())
            .filter(|(project, _)| includes(wanted, project.as_deref()))
            .map(|(project, sums)| Footprint { is_gone: is_gone(project.as_deref()), project, ..sums })
            .collect();
        footprints.sort_by_key(|footprint| std::cmp::Reverse(footprint.total()));
        footprints
    }

    /// Replaces a directory with its project. A directory that is gone, or that has been a project itself,
    /// stands for no repository above it.
    pub fn resolve(&self, projects: &Projects, home: Option<&Path>) -> Projects {
        let Projects::Of(dir) = projects else { return projects.clone() };
        let dir = paths::resolve(dir);
        let was_project = self.conversations.values().any(|it| it.facts.project.as_ref() == Some(&dir));
        Projects::Of(if was_project || !dir.exists() { dir } else { paths::project_of(&dir, home) })
    }
}

impl Facts {
    fn add(&mut self, path: &Path) {
        let modified = path.symlink_metadata().and_then(|found| found.modified()).ok();
        let modified = modified.and_then(|time| Timestamp::try_from(time).ok());
        self.changed = self.changed.max(modified.unwrap_or_else(Timestamp::now));
        self.bytes += size_on_disk(path);
    }
}

/// `projects` must come from [`Inventory::resolve`].
pub fn includes(projects: &Projects, project: Option<&Path>) -> bool {
    match projects {
        Projects::All => true,
        Projects::Gone => is_gone(project),
        Projects::Of(wanted) => project == Some(wanted),
    }
}

/// A directory that merely cannot be looked at is not gone.
pub fn is_gone(project: Option<&Path>) -> bool {
    project.is_none_or(|dir| matches!(dir.try_exists(), Ok(false)))
}

fn named_by_id(dir: &Path) -> impl Iterator<Item = (Id, PathBuf)> + use<> {
    entries(dir).filter_map(|path| Some((Id::parse(path.file_stem()?.to_str()?)?, path)))
}
