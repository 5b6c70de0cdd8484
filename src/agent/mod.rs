//! One conversation with a model: its inbox, its loop and the work it owns.
//!
//! All of an agent's state is behind one lock and changes through [`Agent::update`], which then acts on the
//! new state: it starts a turn, publishes the agent's row, or reports to the parent. To rule out deadlocks, a
//! child may lock its parent while holding its own lock, but a parent never does the reverse.

mod batch;
mod breakdown;
mod budget;
mod changes;
mod checklist;
mod command;
mod compaction;
mod connect;
mod context;
mod core;
mod export;
mod handle;
mod hook;
mod ledger;
mod local;
mod meter;
mod mode;
mod model;
mod notes;
mod notify;
mod plan;
mod prompt;
mod question;
mod recap;
mod registry;
mod repeats;
mod request;
mod retype;
mod schedule;
mod subdirectories;
mod summary;
#[cfg(test)]
mod tests;
mod timer;
mod tool;
mod transcript;
mod tree;
mod turn;
mod work;
mod worktree;

use std::{
    collections::BTreeSet,
    mem,
    path::PathBuf,
    sync::{Arc, Weak},
};

use anyhow::{Result, ensure};
pub use context::{Context, PlainMessage};
use futures::{StreamExt, stream};
pub use handle::WorkHandle;
pub use hook::{Hook, HookEvent};
pub use local::{Lease, LocalModels, OnProgress};
pub use mode::Mode;
use parking_lot::Mutex;
pub use plan::{CallPlan, Effect, argument_text};
pub use question::{Asked, Attendance};
pub use registry::{Agents, ToolProvider};
pub use request::Voice;
use tokio::sync::watch;
pub use tool::{Call, Clearance, Tool};

use self::core::Core;
use crate::{
    config::{Approval, Environment, paths, process::Umask},
    id::{EntryId, Id},
    journal::{Body, Delivery, Halt, Header, Message, Role, Settings, State},
    provider::AgentEnv,
    rpc::{Event, Row},
};

pub struct Agent {
    pub header: Header,
    itself: Weak<Agent>,
    parent: Option<Arc<Agent>>,
    agents: Arc<Agents>,
    family: Arc<Family>,
    core: Mutex<Core>,
    /// Signalled after every [`Agent::update`].
    changed: watch::Sender<()>,
}

/// What a top-level agent shares with its children.
#[derive(Default)]
struct Family {
    approval: watch::Sender<Approval>,
    /// `None` after a restart of the host, until a client supplies an environment.
    agent_env: watch::Sender<Option<Arc<AgentEnv>>>,
    /// Has one receiver for each [`Attendance`].
    attendance: watch::Sender<()>,
    /// Held by the agent that is asking the user whether to go on past the budget.
    asking_for_budget: tokio::sync::Mutex<()>,
}

/// Who sends a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Person,
    /// The agent's parent, an extension, or an agent's job.
    Program,
}

impl Agent {
    pub fn id(&self) -> &Id {
        &self.header.id
    }

    pub fn agents(&self) -> &Arc<Agents> {
        &self.agents
    }

    /// The agent's parent if it has one, and otherwise the agent itself.
    pub fn root(&self) -> Arc<Agent> {
        self.parent.clone().or_else(|| self.itself.upgrade()).expect("an agent lives in an Arc")
    }

    pub fn settings(&self) -> Settings {
        Settings { approval: self.approval(), ..self.core.lock().settings.clone() }
    }

    /// The approval mode, which a top-level agent shares with all its children.
    pub fn approval(&self) -> Approval {
        *self.family.approval.borrow()
    }

    pub fn env(&self) -> Option<Arc<AgentEnv>> {
        self.family.agent_env.borrow().clone()
    }

    /// The umask for the files that the host makes on this agent's behalf.
    pub fn umask(&self) -> Umask {
        self.env().map(|agent_env| agent_env.variables.umask()).unwrap_or_default()
    }

    /// Fails if the agent's project has been moved or deleted, since its work would make the directory anew.
    pub fn check_project(&self) -> Result<()> {
        let project = &self.header.project;
        ensure!(
            project.is_dir(),
            "this conversation's project, {}, no longer exists; move it back, or start a new conversation",
            project.display()
        );
        Ok(())
    }

    pub async fn await_env(&self) -> Arc<AgentEnv> {
        let mut agent_env = self.family.agent_env.subscribe();
        let supplied = agent_env.wait_for(Option::is_some).await;
        supplied.ok().and_then(|supplied| supplied.clone()).expect("the agent holds the sender")
    }

    /// Sets the environment of the whole family. Turns that were waiting for an environment then start.
    pub fn supply(self: &Arc<Self>, agent_env: Arc<AgentEnv>) {
        self.family.agent_env.send_replace(Some(agent_env));
        self.refresh_family();
    }

    /// Reads the project's configuration afresh, using the variables in `env`.
    pub fn load_env(&self, env: Environment) -> Result<Arc<AgentEnv>> {
        AgentEnv::for_project(env, &self.header.project, self.root().settings().trust)
    }

    /// Rebuilds the family's system prompts from the current skills, presets and instruction files, and returns
    /// the warnings about those files.
    pub fn renew_instructions(&self, agent_env: &AgentEnv) -> BTreeSet<String> {
        let mut warnings = BTreeSet::new();
        for member in self.members().filter(|member| !member.state().is_over() || member.parent.is_none()) {
            let prompt = prompt::build(&member.header, agent_env, member.presumed_mode());
            let text = prompt.text.into();
            if member.core.lock().instructions.as_ref().is_some_and(|old| *old != text) {
                member.update(|core| core.record(Body::Instructions { text }));
            }
            warnings.extend(prompt.warnings);
        }
        warnings
    }

    /// Whether the system prompt names any MCP server. Going by the prompt, and not by the settings of the
    /// moment, keeps the tools the same for as long as the prompt is.
    pub fn has_mcp_servers(&self) -> bool {
        let told = self.core.lock().instructions.as_ref().map(|text| text.contains(prompt::MCP_HEADING));
        told.unwrap_or_else(|| self.env().is_some_and(|env| env.config.mcp.usable().next().is_some()))
    }

    fn refresh_family(&self) {
        // An agent has no title until its first message, and should not be listed before then.
        for member in self.members().filter(|member| member.core.lock().title.is_some()) {
            member.update(|_| ());
        }
    }

    fn members(&self) -> impl Iterator<Item = Arc<Agent>> {
        self.agents.loaded().into_iter().filter(|agent| Arc::ptr_eq(&agent.family, &self.family))
    }

    /// A path as the model wrote it, made absolute.
    pub fn locate(&self, written: &str) -> PathBuf {
        self.as_commands_see(self.locate_for_user(written))
    }

    /// A path as the user or an extension wrote it, made absolute.
    pub fn locate_for_user(&self, written: &str) -> PathBuf {
        match self.env() {
            Some(agent_env) => paths::expand(written, &self.header.cwd, &agent_env.variables),
            None => self.header.cwd.join(written),
        }
    }

    /// The name that lists show.
    pub fn name(&self) -> String {
        summary::name(self, &self.core.lock()).to_owned()
    }

    pub fn leaf(&self) -> EntryId {
        self.core.lock().journal.leaf().unwrap_or_default()
    }

    /// When the conversation or its work last changed.
    pub fn last_change(&self) -> jiff::Timestamp {
        self.core.lock().last_change
    }

    pub fn row(&self) -> Row {
        summary::row(self, &self.core.lock())
    }

    /// Passes the transcript after `since` to `deliver`. The agent stays locked meanwhile, so that a client
    /// which subscribes inside `deliver` misses no event and gets none twice.
    pub fn transcript(&self, since: Option<EntryId>, deliver: impl FnOnce(Event)) {
        let core = self.core.lock();
        let entries = core.transcript().since(since);
        deliver(Event::Transcript { row: summary::row(self, &core), entries, live: core.live.clone() });
    }

    /// The current task's turns, recent tool calls and answer so far.
    pub fn progress(&self) -> String {
        summary::progress(self, &self.core.lock())
    }

    /// The last thing that the model said in this task.
    pub fn answer_so_far(&self) -> String {
        self.core.lock().task.answer.clone()
    }

    pub fn configure(self: &Arc<Self>, settings: Settings) -> Result<()> {
        let approval = settings.approval;
        if settings != self.settings() {
            self.update(|core| core.commit(Body::Settings(settings)))?;
        }
        if approval == self.approval() {
            return Ok(());
        }
        // The family shares one mode. It is stored in the top-level agent's journal, and restored from there.
        if let Some(parent) = &self.parent {
            return parent.configure(Settings { approval, ..parent.settings() });
        }
        self.family.approval.send_replace(approval);
        self.refresh_family();
        Ok(())
    }

    pub fn rename(self: &Arc<Self>, name: String) -> Result<()> {
        ensure!(self.parent.is_none(), "a child keeps the name that its parent knows it by");
        self.update(|core| core.commit(Body::Named { name, is_default: false })).map(drop)
    }

    /// Keeps a new agent out of the lists until it has something to do or to ask, or until [`Self::list`].
    pub fn await_first_message(&self) {
        self.core.lock().is_unlisted = true;
    }

    pub fn list(self: &Arc<Self>) {
        self.update(|core| core.is_unlisted = false);
    }

    /// Gives a top-level agent that has no name the one that `make` finds for its title, if it has one yet.
    pub fn name_by_default(self: &Arc<Self>, make: impl FnOnce(Option<&str>) -> String) {
        let mut core = self.core.lock();
        if self.parent.is_some() || core.name.is_some() {
            return;
        }
        let name = make(core.title.as_deref());
        core.record(Body::Named { name, is_default: true });
        drop(core);
        self.refresh_family();
    }

    /// Queues a message, which is in the journal by the time this returns.
    pub fn send(self: &Arc<Self>, mut message: Message, delivery: Delivery, sender: Sender) -> Result<()> {
        self.update(|core| {
            // An answer cannot wait for the end of a turn that is waiting for the answer.
            let is_answer =
                sender == Sender::Person && core.questions.iter().any(|(asked, _)| asked.is_open());
            let delivery = if is_answer { Delivery::Steer } else { delivery };
            if self.parent.is_some() && (core.is_between_tasks() || delivery == Delivery::FollowUp) {
                message.attachments.push(prompt::child_reminder());
            }
            let past_parent = self.parent.is_some() && sender == Sender::Person;
            let queued = core.commit(Body::Queued { message, delivery, past_parent })?;
            if delivery == Delivery::Steer && sender == Sender::Person {
                core.last_person_steer = queued;
            }
            // Under the same lock, so that the turn sees both the message and the new budget, or neither.
            match (sender, &self.parent) {
                (Sender::Person, Some(parent)) => parent.update(budget::renew),
                (Sender::Person, None) => budget::renew(core),
                (Sender::Program, _) => {}
            }
            Ok(())
        })
    }

    /// Pauses the agent, leaving its background work running. Returns the queued messages that were
    /// withdrawn.
    pub fn stop(self: &Arc<Self>) -> Vec<String> {
        self.update(|core| {
            let unseen = core.queued_messages().map(|message| self.retyped(message)).collect();
            core.ledger.end_quietly(|work| work.role == Role::Shared);
            if core.loop_stop.is_none()
                && let Some(compaction) = &core.compaction
            {
                compaction.cancel();
            } else if !core.queue.is_empty() || (!core.state().is_over() && core.halt.is_none()) {
                core.interrupt(Halt::Paused);
            }
            unseen
        })
    }

    /// Like [`Self::stop`]. A child's parent hears of it with its next request, and is not woken.
    pub fn stop_for_user(self: &Arc<Self>) -> Vec<String> {
        let is_paused = || self.core.lock().halt == Some(Halt::Paused);
        let was_paused = is_paused();
        let unseen = self.stop();
        if let Some(parent) = self.parent.as_ref().filter(|_| !was_paused && is_paused()) {
            parent.notify_model(format!(
                "The user paused agent \"{}\" ({}).\nThey may be about to steer it, so leave it to them.",
                self.header.name,
                self.id()
            ));
        }
        unseen
    }

    /// Starts to end the agent and all its work. Await [`Self::over`] to know when they have ended.
    pub fn kill(self: &Arc<Self>, sender: Sender) {
        self.update(|core| {
            core.task.is_killed_by_user |= sender == Sender::Person;
            core.kill();
        });
    }

    pub fn fail(self: &Arc<Self>, error: String) {
        self.update(|core| {
            if !core.is_between_tasks() {
                core.interrupt(Halt::Failed { error });
            }
        });
    }

    /// Keeps a child from starting a turn until [`Self::release_in_turn`] reaches it.
    pub fn hold(self: &Arc<Self>) {
        self.core.lock().held = true;
    }

    /// Lets the children of one call start in order, with at most `agents.parallel` of them unfinished at a
    /// time. A task of its own does so, because the children go on after the call has returned.
    pub fn release_in_turn(self: &Arc<Self>, children: Vec<Arc<Agent>>) {
        let parent = self.clone();
        tokio::spawn(async move {
            let parallel = parent.await_env().await.config.agents.parallel.get();
            let run = |child: Arc<Agent>| async move {
                child.update(|core| core.held = false);
                child.over().await;
            };
            stream::iter(children).for_each_concurrent(parallel, run).await;
        });
    }

    pub async fn over(&self) {
        self.until(|core| core.state().is_over()).await;
    }

    async fn until(&self, reached: impl Fn(&Core) -> bool) {
        let mut changed = self.changed.subscribe();
        while !reached(&self.core.lock()) {
            changed.changed().await.expect("the agent holds the sender");
        }
    }

    /// Applies `change`, acts on the new state and publishes it, all without releasing the lock.
    fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Core) -> T) -> T {
        let mut core = self.core.lock();
        let result = change(&mut core);
        core.end_unwanted_work();
        if core.loop_stop.is_none() && core.wants_turn() && !core.held {
            core.loop_stop = turn::begin(self);
        }

        let row = summary::row(self, &core);
        let state = row.state;
        let before = core.published.as_ref().map(|last| last.state);
        if state.is_over() && before.is_none_or(|before| !before.is_over()) {
            self.agents.unload_later(self, core.task.started);
            if state == State::Done && before.is_some() {
                core.hook_events.push(HookEvent::Done);
            }
        }
        // A parent's row is published before its child's when the task starts, and after it when the task
        // ends. Clients therefore never see a finished parent with a working child.
        if !state.is_over() && !core.is_between_tasks() {
            self.take_assignment(&mut core);
        }
        if !state.is_over() || !core.questions.is_empty() {
            core.is_unlisted = false;
        }
        if !core.is_unlisted && core.published.as_ref() != Some(&row) {
            if let Some(before) = core.published.replace(row.clone()) {
                notify::on_change(self, &before, &row);
            }
            self.agents.observer.publish(Event::Row { row });
        }
        if state.is_over() {
            self.finish_assignment(&mut core, state);
        }
        for event in mem::take(&mut core.hook_events) {
            for hook in self.agents.tool_provider.hooks() {
                hook.observe(self, &event);
            }
        }
        drop(core);
        self.changed.send_replace(());
        result
    }

    pub fn state(&self) -> State {
        self.core.lock().state()
    }
}
