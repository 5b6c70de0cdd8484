//! An agent's state. The durable part is computed from the journal alone, so a restart of the host loses none
//! of it.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    mem,
    sync::Arc,
};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{HookEvent, WorkHandle, context::Context, ledger::Ledger, meter::Meter, transcript::Transcript};
use crate::{
    config::{Approval, paths::StateDir},
    id::{EntryId, Id},
    journal::{
        Block, Body, Delivery, Entry, Halt, Journal, Message, Reply, Role, Settings, State, Stop, ToolCall,
        Usage, Work, WorktreeState,
    },
    rpc::{Answer, Channel, Event, Handover, Observer, Question, Retry, Row, Segment},
    text,
};

const RECENT_CALLS: usize = 8;

pub struct Core {
    id: Id,
    state_dir: StateDir,
    observer: Arc<dyn Observer>,
    pub journal: Journal,

    // Rebuilt from the journal.
    pub settings: Settings,
    /// The last approval mode other than `plan`.
    pub before_plan: Option<Approval>,
    pub instructions: Option<Arc<str>>,
    pub queue: Vec<(EntryId, Delivery)>,
    pub ledger: Ledger,
    pub halt: Option<Halt>,
    /// True if the conversation ends in a message, notice or tool call that the model has yet to answer.
    pub owes_reply: bool,
    /// The last reply's calls that have no result yet.
    pub open_calls: Vec<ToolCall>,
    pub call_ids: HashSet<String>,
    pub title: Option<String>,
    /// A top-level agent's name, from its first message on.
    pub name: Option<String>,
    pub worktree: WorktreeState,
    pub task: Task,
    pub usage: Usage,
    /// Used only in a top-level agent, where it counts for the children too.
    pub meter: Meter,
    /// The current branch as the next request would hold it.
    pub context: Context,
    pub context_tokens: u64,
    /// When the conversation or its work last changed. Notes and bookkeeping entries do not count.
    pub last_change: Timestamp,
    pub values: HashMap<String, Value>,
    /// The pending timers by their `TimerSet` entries, each with the token that ends it.
    pub timers: BTreeMap<EntryId, CancellationToken>,
    /// The `Queued` entries of the undelivered messages that were sent to steer a running turn.
    steering: HashSet<EntryId>,
    /// The `Delivered` entries of all other messages.
    pub turn_starts: HashSet<EntryId>,

    // Kept only in memory, and lost when the host exits.
    /// Stops the task that runs the agent's turns. `None` while no such task is running.
    pub loop_stop: Option<CancellationToken>,
    /// Stops the compaction that is running.
    pub compaction: Option<CancellationToken>,
    /// Stops the extensions' slash commands that are running.
    pub commands_stop: CancellationToken,
    /// The names of those that have run for long enough to be shown.
    pub slow_commands: Vec<String>,
    pub handover: Option<Handover>,
    pub segments: BTreeMap<String, Segment>,
    /// What extensions add to the instructions. They are asked again before each turn.
    pub prompt_additions: String,
    /// Events that `Agent::update` has yet to pass to the hooks.
    pub hook_events: Vec<HookEvent>,
    pub live: Vec<Block>,
    pub retry: Option<Retry>,
    pub progress: Option<String>,
    pub questions: Vec<(Question, oneshot::Sender<Answer>)>,
    pub held: bool,
    /// True while a new agent's first message is on its way. Its row would say `done`, so it has none yet.
    pub is_unlisted: bool,
    /// The last steering message from a person.
    pub last_person_steer: EntryId,
    /// The handle through which a child reports its current task to its parent.
    pub assignment: Option<WorkHandle>,
    pub published: Option<Row>,
}

/// One task, which starts when a message reaches an idle agent and lasts until the agent has finished.
#[derive(Default)]
pub struct Task {
    pub title: String,
    pub started: Timestamp,
    pub requests: u32,
    pub tools: u32,
    pub recent_calls: VecDeque<String>,
    /// The last thing the model said.
    pub answer: String,
    pub postscript: Option<String>,
    pub warnings: Vec<String>,
    /// The `Queued` entries of the messages that a person sent to this child.
    pub past_parent: Vec<EntryId>,
    /// Not journalled, because the parent is told as soon as the child's work has ended.
    pub is_killed_by_user: bool,
    /// Set when automatic compaction fails, so that this task does not retry it before every request.
    pub compaction_failed: bool,
}

impl Core {
    pub fn replay(id: Id, journal: Journal, state_dir: StateDir, observer: Arc<dyn Observer>) -> Self {
        let entries = journal.entries().to_vec();
        let mut core = Self {
            id,
            state_dir,
            observer,
            context: Context::of(&journal),
            journal,
            settings: Settings::default(),
            before_plan: None,
            instructions: None,
            queue: Vec::new(),
            ledger: Ledger::default(),
            halt: None,
            owes_reply: false,
            open_calls: Vec::new(),
            call_ids: HashSet::new(),
            title: None,
            name: None,
            worktree: WorktreeState::default(),
            task: Task::default(),
            usage: Usage::default(),
            meter: Meter::default(),
            context_tokens: 0,
            last_change: Timestamp::default(),
            values: HashMap::new(),
            timers: BTreeMap::new(),
            prompt_additions: String::new(),
            steering: HashSet::new(),
            turn_starts: HashSet::new(),
            compaction: None,
            commands_stop: CancellationToken::new(),
            slow_commands: Vec::new(),
            handover: None,
            segments: BTreeMap::new(),
            hook_events: Vec::new(),
            loop_stop: None,
            live: Vec::new(),
            retry: None,
            progress: None,
            questions: Vec::new(),
            held: false,
            is_unlisted: false,
            last_person_steer: 0,
            assignment: None,
            published: None,
        };
        for entry in &entries {
            core.apply(entry);
        }
        if entries.iter().any(|entry| matches!(entry.body, Body::Jumped | Body::Forked { .. })) {
            core.follow_branch();
        }
        core
    }

    pub fn transcript(&self) -> Transcript<'_> {
        Transcript { journal: &self.journal, state: &self.state_dir }
    }

    pub fn system_prompt(&self) -> String {
        [self.instructions.as_deref().unwrap_or_default(), &self.prompt_additions].concat()
    }

    /// Journals an entry and applies it. If the write fails, the entry is discarded and the state is
    /// unchanged.
    pub fn commit(&mut self, body: Body) -> Result<EntryId> {
        let entry = self.journal.commit(body)?;
        Ok(self.announce(&entry))
    }

    /// Like [`Self::commit`], but starts a new branch below `parent`.
    pub fn commit_below(&mut self, parent: EntryId, body: Body) -> Result<()> {
        let entry = self.journal.commit_below(Some(parent), body)?;
        self.apply(&entry);
        self.follow_branch();
        Ok(())
    }

    /// Rebuilds the state that depends on the current branch. Work, the queue and settings belong to the
    /// whole agent, so they are left alone.
    fn follow_branch(&mut self) {
        self.values.clear();
        for entry in self.journal.branch() {
            store_values(&mut self.values, &self.journal, entry);
        }
        self.context = Context::of(&self.journal);
        self.context_tokens = self.context.tokens();
    }

    /// Journals something that has already happened, and so cannot be refused. If the write fails, the entry
    /// stays in memory, and the next turn writes it or fails with the disk's error.
    pub fn record(&mut self, body: Body) -> EntryId {
        let entry = self.journal.push(body);
        if let Err(error) = self.journal.flush() {
            tracing::warn!(agent = %self.id, "{error:#}");
        }
        self.announce(&entry)
    }

    fn announce(&mut self, entry: &Arc<Entry>) -> EntryId {
        self.context.take_in(&self.journal, entry);
        self.apply(entry);
        self.hook_events.extend(match &entry.body {
            Body::WorkStarted { work } => Some(HookEvent::WorkStarted(work.clone())),
            Body::WorkUpdate { work, update } if update.outcome.is_some() => {
                self.journal.work(*work).map(|work| HookEvent::WorkEnded(work.clone(), update.clone().into()))
            }
            _ => None,
        });
        if let Some(event) = self.transcript().event(&self.id, entry) {
            self.observer.publish(event);
        }
        entry.id
    }

    fn apply(&mut self, entry: &Entry) {
        if !matches!(
            entry.body,
            Body::Note { .. }
                | Body::Named { .. }
                | Body::Warning { .. }
                | Body::Value { .. }
                | Body::Instructions { .. }
                | Body::Budget { .. }
                | Body::Aside { .. }
                | Body::TimerSet(_)
                | Body::TimerEnded { .. }
                | Body::Tally(_)
                | Body::Worktree(_)
                | Body::Checkpoint { .. }
                | Body::Changed { .. }
        ) {
            self.last_change = entry.at;
        }
        store_values(&mut self.values, &self.journal, entry);
        match &entry.body {
            Body::Settings(settings) => {
                self.settings = settings.clone();
                self.before_plan =
                    Some(settings.approval).filter(|mode| *mode != Approval::Plan).or(self.before_plan);
            }
            Body::Instructions { text } => self.instructions = Some(text.clone()),
            Body::Queued { message, delivery, past_parent } => {
                if self.is_between_tasks() {
                    let title = text::headline(&message.text, 200);
                    self.title.get_or_insert_with(|| title.clone());
                    self.task = Task { title, started: entry.at, ..Task::default() };
                }
                if *delivery == Delivery::Steer && self.owes_reply && self.halt.is_none() {
                    self.steering.insert(entry.id);
                }
                self.task.past_parent.extend(past_parent.then_some(entry.id));
                self.queue.push((entry.id, *delivery));
                self.halt = None;
            }
            Body::Delivered { queued } => {
                self.queue.retain(|(id, _)| id != queued);
                self.owes_reply = true;
                if !self.steering.remove(queued) {
                    self.turn_starts.insert(entry.id);
                }
            }
            Body::Reply(reply) => self.apply_reply(reply),
            Body::ToolResult { call, told, .. } => {
                self.open_calls.retain(|open| open.id != *call);
                self.ledger.told(told);
            }
            Body::WorkStarted { work } => self.ledger.started(entry.id, work),
            Body::WorkUpdate { work, update } => {
                self.ledger.updated(entry.id, *work, update);
                let ledger = &self.ledger;
                self.questions.retain(|(question, _)| {
                    question.work.as_ref().is_none_or(|id| ledger.find(id).is_some())
                });
                // A failed conversation gets another turn when its work ends, because the cause of the
                // failure, such as a provider's outage, may have passed by then.
                if update.wakes && !self.settings.task_bound && !self.meter.is_refused {
                    self.halt.take_if(|halt| matches!(halt, Halt::Failed { .. }));
                }
            }
            Body::Notice { told } => {
                self.ledger.told(told);
                self.owes_reply = true;
            }
            Body::Halted { halt, withdrawn } => {
                self.queue.retain(|(id, _)| !withdrawn.contains(id));
                self.task.past_parent.retain(|id| !withdrawn.contains(id));
                self.halt = Some(halt.clone());
            }
            Body::Compacted { tokens, usage, .. } => {
                self.context_tokens = *tokens;
                self.usage += *usage;
            }
            Body::Jumped => {
                self.owes_reply = false;
                self.halt = None;
                self.task.answer.clear();
            }
            Body::Forked { .. } => {
                self.owes_reply = false;
                self.halt = None;
                self.name = None;
                self.worktree = WorktreeState::default();
                self.queue.clear();
                self.timers.clear();
                self.open_calls.clear();
                self.ledger = Ledger::default();
                self.usage = Usage::default();
                self.meter = Meter::default();
                self.task = Task::default();
            }
            Body::Discarded { usage } | Body::Aside { usage } => self.usage += *usage,
            Body::TimerSet(_) => _ = self.timers.insert(entry.id, CancellationToken::new()),
            Body::TimerEnded { timer } => _ = self.timers.remove(timer),
            Body::Named { name, .. } => self.name = Some(name.clone()),
            Body::Worktree(state) => self.worktree = state.clone(),
            Body::Budget { spending } => self.meter.apply(*spending),
            Body::ModelNote { .. } => self.ledger.model_note_added(entry.id),
            Body::Warning { text } => self.task.warnings.push(text.clone()),
            Body::Postscript { text } => self.task.postscript = Some(text.clone()),
            Body::Checkpoint {}
            | Body::Tally(_)
            | Body::Dropped { .. }
            | Body::Note { .. }
            | Body::Value { .. }
            | Body::Changed { .. } => {}
        }
    }

    fn apply_reply(&mut self, reply: &Reply) {
        self.open_calls = reply.calls().cloned().collect();
        self.owes_reply = !self.open_calls.is_empty() || reply.stop == Stop::Continue;
        self.usage += reply.usage;
        if reply.usage.tokens() > 0 {
            self.context_tokens = reply.usage.tokens();
        }
        self.task.requests += 1;
        for call in reply.calls() {
            self.call_ids.insert(call.id.clone());
            self.task.tools += 1;
            self.task.recent_calls.push_back(format!("{} {}", call.name, call.title));
        }
        self.task.recent_calls.drain(..self.task.recent_calls.len().saturating_sub(RECENT_CALLS));
        let text = reply.text();
        if !text.is_empty() {
            self.task.answer = text;
        }
    }

    /// The state is computed here and stored nowhere, so clients, parents and hooks agree on when an agent is
    /// done.
    pub fn state(&self) -> State {
        match self.state_without_questions() {
            // An extension's timer or command can ask a question at any time. If a finished agent became
            // `Asking`, it would finish a second time once the question was answered.
            State::Working | State::Queued | State::Waiting if !self.questions.is_empty() => State::Asking,
            state => state,
        }
    }

    fn state_without_questions(&self) -> State {
        if self.loop_stop.is_some() || self.compaction.is_some() || self.ledger.running().any(self.unwanted())
        {
            return State::Working;
        }
        match &self.halt {
            Some(Halt::Paused) => State::Paused,
            Some(Halt::Failed { .. }) => State::Failed,
            Some(Halt::Killed) => State::Killed,
            None if self.wants_turn() => State::Queued,
            None if self.ledger.holds_up_done() => State::Waiting,
            None => State::Done,
        }
    }

    pub fn wants_turn(&self) -> bool {
        self.halt.is_none() && (self.owes_reply || !self.queue.is_empty() || self.ledger.wakes())
    }

    pub fn is_between_tasks(&self) -> bool {
        match self.halt {
            Some(Halt::Paused) => false,
            Some(Halt::Failed { .. } | Halt::Killed) => true,
            None => !self.wants_turn() && !self.ledger.holds_up_done(),
        }
    }

    /// Selects the work to end: all of a killed agent's, and task-bound work whose task is over. The user's
    /// own `!command` is never selected.
    fn unwanted(&self) -> impl Fn(&Work) -> bool + use<> {
        let (killed, task_ended) =
            (self.halt == Some(Halt::Killed), self.loop_stop.is_none() && self.is_between_tasks());
        move |work| work.role != Role::Shared && (killed || (task_ended && work.task_bound))
    }

    pub fn end_unwanted_work(&mut self) {
        self.ledger.end_quietly(self.unwanted());
    }

    pub fn kill(&mut self) {
        let has_anything = !self.state().is_over() || self.ledger.running().next().is_some();
        if has_anything && self.halt != Some(Halt::Killed) {
            self.interrupt(Halt::Killed);
        }
        self.end_all_work();
    }

    pub fn end_all_work(&mut self) {
        self.ledger.end_quietly(|_| true);
        self.timers.values().for_each(CancellationToken::cancel);
        self.stop_commands();
    }

    pub fn stop_commands(&mut self) {
        mem::take(&mut self.commands_stop).cancel();
    }

    /// Halts the agent, journals the text that the model had streamed so far, and tells the running turn to
    /// stop.
    pub fn interrupt(&mut self, halt: Halt) {
        let blocks = self.end_live();
        if !blocks.is_empty() {
            let (model, native, usage) = (self.settings.model.clone(), Default::default(), Usage::default());
            self.record(Body::Reply(Reply { model, blocks, native, usage, stop: Stop::Interrupted }));
        }
        // After a failure the queued messages stay in the queue, and are delivered with the next message.
        let withdrawn =
            self.queue.iter().map(|(id, _)| *id).filter(|_| !matches!(halt, Halt::Failed { .. })).collect();
        self.record(Body::Halted { halt, withdrawn });
        for stop in self.loop_stop.iter().chain(&self.compaction) {
            stop.cancel();
        }
    }

    pub fn extend_live(&mut self, channel: Channel, piece: &str) {
        match (self.live.last_mut(), channel) {
            (Some(Block::Text { text }), Channel::Text)
            | (Some(Block::Thinking { text }), Channel::Thinking) => {
                text.push_str(piece);
            }
            (_, Channel::Text) => self.live.push(Block::Text { text: piece.to_owned() }),
            (_, Channel::Thinking) => self.live.push(Block::Thinking { text: piece.to_owned() }),
        }
        self.observer.publish(Event::Delta { agent: self.id.clone(), channel, text: piece.to_owned() });
    }

    pub fn end_live(&mut self) -> Vec<Block> {
        if !self.live.is_empty() {
            self.observer.publish(Event::LiveEnded { agent: self.id.clone() });
        }
        mem::take(&mut self.live)
    }

    pub fn queued_messages(&self) -> impl Iterator<Item = &Message> {
        self.queue.iter().filter_map(|(id, _)| self.journal.message(*id))
    }

    /// The newest steering message that the model has not seen.
    pub fn newest_steer(&self) -> Option<EntryId> {
        self.queue.iter().rfind(|(_, delivery)| *delivery == Delivery::Steer).map(|(id, _)| *id)
    }
}

/// Applies what an entry stores: a value, or the record of the files that a delivered message shows.
fn store_values(values: &mut HashMap<String, Value>, journal: &Journal, entry: &Entry) {
    match &entry.body {
        Body::Value { key, value } => _ = values.insert(key.clone(), value.clone()),
        Body::Delivered { queued } => {
            let attachments = journal.message(*queued).into_iter().flat_map(|message| &message.attachments);
            for (path, seen) in attachments.filter_map(|attachment| attachment.seen.as_ref()) {
                let stored = values.entry(path.clone()).or_default();
                *stored = seen.added_to(stored);
            }
        }
        _ => {}
    }
}
