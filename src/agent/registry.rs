//! The agents that the host holds in memory: creating, loading and unloading them.

use std::{collections::HashMap, fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use parking_lot::{Mutex, ReentrantMutex};
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Agent, Core, Family, Hook, LocalModels, Tool, WorkHandle, batch};
use crate::{
    config,
    config::paths::StateDir,
    id::{Id, Kind},
    journal,
    journal::{Body, ChildHeader, Entry, Header, Journal, Settings},
    rpc::{Detail, Event, Observer},
    sandbox::Probe,
};

const SHORTEST_UNLOAD_DELAY: Duration = Duration::from_millis(100);

/// Supplies every agent's tools and hooks, which are defined in higher layers.
pub trait ToolProvider: Send + Sync {
    fn tools(&self, agent: &Agent) -> Vec<Arc<dyn Tool>>;

    /// Lists of names. A tool is active only if each of the lists has it.
    fn active_tools(&self, agent: &Agent) -> Vec<Vec<String>>;

    /// The hooks, in the order in which they run. `after_call` runs them in reverse.
    fn hooks(&self) -> &[Arc<dyn Hook>];

    /// Resumes watching a job that was running when its owner was last in memory.
    fn adopt(&self, handle: WorkHandle);
}

pub struct Agents {
    pub(super) state: StateDir,
    pub(super) observer: Arc<dyn Observer>,
    pub(super) tool_provider: Arc<dyn ToolProvider>,
    pub(super) local: Arc<dyn LocalModels>,
    pub probe: Probe,
    pub(super) turns: TaskTracker,
    /// Cancelled when the host is about to exit.
    pub(super) suspending: CancellationToken,
    loaded: Mutex<HashMap<Id, Arc<Agent>>>,
    /// Keyed by top-level agent. A family outlives the unloading of its agents, because its environment is
    /// not in any journal and could not be restored.
    families: Mutex<HashMap<Id, Arc<Family>>>,
    /// Keeps a journal from being opened twice. The lock is reentrant because loading an agent loads its
    /// parent and its running children.
    loading: ReentrantMutex<()>,
}

impl Agents {
    pub fn new(
        state: StateDir,
        observer: Arc<dyn Observer>,
        tool_provider: Arc<dyn ToolProvider>,
        local: Arc<dyn LocalModels>,
        probe: Probe,
    ) -> Arc<Self> {
        Arc::new(Self {
            probe,
            state,
            observer,
            tool_provider,
            local,
            turns: TaskTracker::new(),
            suspending: CancellationToken::new(),
            loaded: Mutex::default(),
            families: Mutex::default(),
            loading: ReentrantMutex::default(),
        })
    }

    pub fn create(
        self: &Arc<Self>,
        cwd: PathBuf,
        project: PathBuf,
        editor: bool,
        has_worktree: bool,
        settings: Settings,
    ) -> Result<Arc<Agent>> {
        let name = project.file_name().map_or("agent".into(), |name| name.to_string_lossy().into_owned());
        let header = new_header(name, cwd, project, editor);
        self.start(if has_worktree { self.in_worktree(header)? } else { header }, settings, None)
    }

    /// Moves a new top-level agent into a worktree of its own, which is made before its first turn.
    fn in_worktree(&self, header: Header) -> Result<Header> {
        let dir = self.state.worktree(&header.id);
        let cwd = dir.iter().chain(header.cwd.strip_prefix(&header.project)?).collect();
        Ok(Header { cwd, root_worktree: Some(dir), ..header })
    }

    /// The child belongs to its parent's project wherever `cwd` lies, so choosing a `cwd` gains no
    /// permissions.
    pub fn create_child(
        self: &Arc<Self>,
        parent: &Arc<Agent>,
        id: Id,
        name: String,
        cwd: PathBuf,
        child: ChildHeader,
        settings: Settings,
    ) -> Result<Arc<Agent>> {
        let header = new_header(name, cwd, parent.header.project.clone(), parent.header.editor);
        let root_worktree = parent.header.root_worktree.clone();
        self.start(Header { id, child: Some(child), root_worktree, ..header }, settings, Some(parent.clone()))
    }

    pub(super) fn create_fork(self: &Arc<Self>, source: &Agent, past: Vec<Arc<Entry>>) -> Result<Arc<Agent>> {
        let Header { name, project, editor, root_worktree, .. } = source.header.clone();
        let header = new_header(name, source.header.cwd_in_project(), project, editor);
        let header = if root_worktree.is_some() { self.in_worktree(header)? } else { header };
        let mut journal = Journal::create(self.state.journal(&header.id), &header, past)?;
        journal.commit(Body::Forked { from: source.id().clone() })?;
        self.admit(header, journal, source.settings(), None)
    }

    fn start(
        self: &Arc<Self>,
        header: Header,
        settings: Settings,
        parent: Option<Arc<Agent>>,
    ) -> Result<Arc<Agent>> {
        let journal = Journal::create(self.state.journal(&header.id), &header, Vec::new())?;
        self.admit(header, journal, settings, parent)
    }

    fn admit(
        self: &Arc<Self>,
        header: Header,
        mut journal: Journal,
        settings: Settings,
        parent: Option<Arc<Agent>>,
    ) -> Result<Arc<Agent>> {
        journal.commit(Body::Settings(settings))?;
        let agent = self.assemble(header, journal, parent);
        self.loaded.lock().insert(agent.id().clone(), agent.clone());
        Ok(agent)
    }

    fn assemble(
        self: &Arc<Self>,
        header: Header,
        journal: Journal,
        parent: Option<Arc<Agent>>,
    ) -> Arc<Agent> {
        let core = Core::replay(header.id.clone(), journal, self.state.clone(), self.observer.clone());
        let family = match &parent {
            Some(parent) => parent.family.clone(),
            None => {
                let family = self.families.lock().entry(header.id.clone()).or_default().clone();
                family.approval.send_replace(core.settings.approval);
                family
            }
        };
        let changed = watch::Sender::new(());
        Arc::new_cyclic(|itself| Agent {
            itself: itself.clone(),
            header,
            parent,
            agents: self.clone(),
            family,
            core: Mutex::new(core),
            changed,
        })
    }

    pub fn get(&self, id: &Id) -> Option<Arc<Agent>> {
        self.loaded.lock().get(id).cloned()
    }

    pub fn loaded(&self) -> Vec<Arc<Agent>> {
        self.loaded.lock().values().cloned().collect()
    }

    /// Returns the agent. If it is not in memory, it is loaded from its journal along with its running work.
    pub fn load(self: &Arc<Self>, id: &Id) -> Result<Arc<Agent>> {
        match self.get(id) {
            Some(agent) => Ok(agent),
            None => tokio::task::block_in_place(|| self.load_from_journal(id)),
        }
    }

    fn load_from_journal(self: &Arc<Self>, id: &Id) -> Result<Arc<Agent>> {
        let _loading = self.loading.lock();
        let (header, journal) = Journal::open(self.state.journal(id))?;
        let parent = header.child.as_ref().map(|child| self.load(&child.parent)).transpose()?;
        if let Some(agent) = self.get(id) {
            return Ok(agent);
        }

        let agent = self.assemble(header, journal, parent);
        let assignment = agent.parent.as_ref().and_then(|parent| parent.claim(&parent.core.lock(), id));
        let mut core = agent.core.lock();
        // A child gets its instructions in its first turn, so one without them was still queued. Its parent is
        // being loaded too, and releases it below.
        core.held = assignment.is_some() && core.instructions.is_none();
        agent.accept(&mut core, assignment);
        batch::close_open_calls(&mut core);
        // The functions that would have read these children's answers ended with the last host.
        core.ledger.end_quietly(|work| work.is_private);
        let running: Vec<WorkHandle> =
            core.ledger.running().filter_map(|work| agent.claim(&core, &work.id)).collect();
        drop(core);
        self.loaded.lock().insert(id.clone(), agent.clone());

        let mut children_by_call: HashMap<String, Vec<Arc<Agent>>> = HashMap::new();
        for handle in running {
            match handle.work.id.kind() {
                Kind::Job => self.tool_provider.adopt(handle),
                Kind::Function => handle.report_lost("the host exited while it ran"),
                Kind::Agent => match self.load(&handle.work.id) {
                    Ok(child) => {
                        let call = child.header.child.as_ref().map(|child| child.call.clone());
                        children_by_call.entry(call.unwrap_or_default()).or_default().push(child);
                    }
                    Err(error) => handle.report_lost(&format!("{error:#}")),
                },
            }
        }
        for children in children_by_call.into_values() {
            if children.iter().any(|child| child.core.lock().held) {
                agent.release_in_turn(children);
            }
        }
        agent.update(|_| ());
        agent.report_lost_timers();
        Ok(agent)
    }

    /// Has a new agent unloaded even if it never gets a task, as after a slash command alone.
    pub fn unload_if_unused(self: &Arc<Self>, agent: &Arc<Agent>) {
        let task = agent.core.lock().task.started;
        self.unload_later(agent, task);
    }

    /// Unloads the agent once it has been finished for `agents.reap_after` and nothing else refers to it.
    /// `task` is the start time of the task that has just ended.
    pub(super) fn unload_later(self: &Arc<Self>, agent: &Arc<Agent>, task: Timestamp) {
        let default = || config::Agents::default().reap_after;
        let Some(delay) = agent.env().map_or_else(default, |agent_env| agent_env.config.agents.reap_after)
        else {
            return;
        };
        let (agents, agent) = (self.clone(), Arc::downgrade(agent));
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(delay.max(SHORTEST_UNLOAD_DELAY)).await;
                // Entries that could not be written exist only in memory, so unloading would lose them.
                if agent.upgrade().is_some_and(|agent| agent.core.lock().journal.flush().is_err()) {
                    continue;
                }
                // Stop if the agent has started another task. The end of that task schedules its own unload.
                let is_idle =
                    |agent: &Arc<Agent>| agent.core.lock().task.started == task && agent.state().is_over();
                let Some(idle) = agent.upgrade().filter(is_idle) else { break };
                if agents.unload(idle).await {
                    break;
                }
            }
        });
    }

    async fn unload(&self, agent: Arc<Agent>) -> bool {
        // `self.loaded` and this function hold one reference each. Any other belongs to a client, to running
        // work or to a loaded child.
        let is_in_use = || Arc::strong_count(&agent) > 2;
        if is_in_use() {
            return false;
        }
        for hook in self.tool_provider.hooks() {
            hook.release(&agent).await;
        }
        let is_listed = agent.core.lock().published.is_some();
        let mut row = agent.row();
        let mut loaded = self.loaded.lock();
        if is_in_use() {
            return false;
        }
        loaded.remove(&row.id);
        if let (Detail::Agent(detail), true) = (&mut row.detail, is_listed) {
            detail.loaded = false;
            self.observer.publish(Event::Row { row });
        }
        true
    }

    /// Deletes the journals of a top-level agent and its children. Fails, and deletes none, if any of them is
    /// in use or was written after `unchanged_since`.
    pub async fn delete(&self, root: &Id, children: &[Id], unchanged_since: Timestamp) -> Result<()> {
        // A loaded child refers to its parent, so the children go first.
        let family = || children.iter().chain([root]);
        for id in family() {
            let Some(agent) = self.get(id) else { continue };
            agent.flush_journal()?;
            ensure!(self.unload(agent).await, "it is in use");
        }
        let _loading = self.loading.lock();
        for id in family() {
            let modified = self.state.journal(id).metadata().and_then(|found| found.modified()).ok();
            let is_unchanged =
                modified.and_then(|time| Timestamp::try_from(time).ok()) <= Some(unchanged_since);
            ensure!(self.get(id).is_none() && is_unchanged, "it is in use");
        }
        for id in family() {
            let journal = self.state.journal(id);
            if journal.exists() {
                fs::remove_file(&journal).with_context(|| format!("cannot delete {}", journal.display()))?;
            }
            self.observer.publish(Event::Forgotten { id: id.clone() });
        }
        self.families.lock().remove(root);
        Ok(())
    }

    /// Drops the environment of each conversation that is neither in memory nor listed, because environments
    /// hold API keys. A client supplies an environment again when it resumes the conversation.
    pub fn forget_environments(&self, is_listed: impl Fn(&Id) -> bool) {
        // Each loaded agent holds a reference to its family.
        self.families.lock().retain(|id, family| Arc::strong_count(family) > 1 || is_listed(id));
    }

    /// Starts a task that an exiting host waits for, as for a turn, so that it can record how it ended. The task
    /// must end when the agents are suspended.
    pub fn spawn_awaited(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.turns.spawn(task);
    }

    /// Stops every turn once its running tool calls have their results. The next host continues the turns.
    pub async fn suspend(&self) {
        self.suspending.cancel();
        self.turns.close();
        self.turns.wait().await;
    }

    pub fn any_turn_running(&self) -> bool {
        !self.turns.is_empty()
    }
}

fn new_header(name: String, cwd: PathBuf, project: PathBuf, editor: bool) -> Header {
    Header {
        version: journal::FORMAT,
        id: Id::random(Kind::Agent),
        name,
        created: Timestamp::now(),
        cwd,
        project,
        editor,
        child: None,
        root_worktree: None,
    }
}
