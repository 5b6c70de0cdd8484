//! An agent's state. Its durable part is a function of the journal alone, so a restart loses none of it.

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

use super::{HookEvent, WorkHandle, context::Context, ledger::Ledger, transcript::Transcript};
use crate::{
    config::paths::StateDir,
    id::{EntryId, Id},
    journal::{
        Block, Body, Delivery, Entry, Halt, Journal, Message, Reply, Role, Settings, State, Stop, ToolCall,
        Usage, Work,
    },
    rpc::{Answer, Channel, Event, Observer, Question, Retry, Row},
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
    pub instructions: Option<Arc<str>>,
    pub queue: Vec<(EntryId, Delivery)>,
    pub ledger: Ledger,
    pub halt: Option<Halt>,
    /// Whether the conversation ends in something that the model has yet to answer.
    pub owes_reply: bool,
    /// The last reply's calls that have no result yet.
    pub open_calls: Vec<ToolCall>,
    pub call_ids: HashSet<String>,
    pub title: Option<String>,
    pub task: Task,
    pub usage: Usage,
    pub context_tokens: u64,
    /// When the conversation or its work last moved.
    pub last_change: Timestamp,
    pub values: HashMap<String, Value>,
    pub checkpoint: Option<EntryId>,
    /// Whether that is open, and newer than the last message.
    pub checkpointed: bool,

    // Lost with the host.
    /// Stops the turn that is running.
    pub loop_stop: Option<CancellationToken>,
    /// Stops the compaction that is running.
    pub compaction: Option<CancellationToken>,
    pub segments: BTreeMap<String, String>,
    /// What the hooks have yet to hear.
    pub hook_events: Vec<HookEvent>,
    pub live: Vec<Block>,
    pub retry: Option<Retry>,
    pub progress: Option<String>,
    pub questions: Vec<(Question, oneshot::Sender<Answer>)>,
    pub held: bool,
    /// The last steering message from a person.
    pub last_person_steer: EntryId,
    /// A child's place in its parent's ledger, while it has a task.
    pub assignment: Option<WorkHandle>,
    pub published: Option<Row>,
}

/// Everything since a message found the agent with nothing to do.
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
    /// It is then not tried again before each request.
    pub compaction_failed: bool,
}

impl Core {
    pub fn replay(id: Id, journal: Journal, state_dir: StateDir, observer: Arc<dyn Observer>) -> Self {
        let entries = journal.entries().to_vec();
        let mut core = Self {
            id,
            state_dir,
            observer,
            journal,
            settings: Settings::default(),
            instructions: None,
            queue: Vec::new(),
            ledger: Ledger::default(),
            halt: None,
            owes_reply: false,
            open_calls: Vec::new(),
            call_ids: HashSet::new(),
            title: None,
            task: Task::default(),
            usage: Usage::default(),
            context_tokens: 0,
            last_change: Timestamp::default(),
            values: HashMap::new(),
            checkpoint: None,
            checkpointed: false,
            compaction: None,
            segments: BTreeMap::new(),
            hook_events: Vec::new(),
            loop_stop: None,
            live: Vec::new(),
            retry: None,
            progress: None,
            questions: Vec::new(),
            held: false,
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

    /// Records something that must not happen unless it is on disk.
    pub fn commit(&mut self, body: Body) -> Result<EntryId> {
        let entry = self.journal.commit(body)?;
        Ok(self.announce(&entry))
    }

    /// Starts a branch.
    pub fn commit_below(&mut self, parent: EntryId, body: Body) -> Result<()> {
        let entry = self.journal.commit_below(Some(parent), body)?;
        self.apply(&entry);
        self.follow_branch();
        Ok(())
    }

    /// Rebuilds the little that belongs to one branch. Work, the queue and settings are the whole agent's.
    fn follow_branch(&mut self) {
        let values = self.journal.branch().into_iter().filter_map(|entry| match &entry.body {
            Body::Value { key, value } => Some((key.clone(), value.clone())),
            _ => None,
        });
        self.values = values.collect();
        self.context_tokens = Context::of(&self.journal).tokens();
    }

    /// Records something that has happened. If the disk fails, it is kept, and the next turn reports that.
    pub fn record(&mut self, body: Body) -> EntryId {
        let entry = self.journal.push(body);
        if let Err(error) = self.journal.flush() {
            tracing::warn!(agent = %self.id, "{error:#}");
        }
        self.announce(&entry)
    }

    fn announce(&mut self, entry: &Entry) -> EntryId {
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
                | Body::Warning { .. }
                | Body::Value { .. }
                | Body::Instructions { .. }
                | Body::Checkpoint { .. }
                | Body::Changed { .. }
        ) {
            self.last_change = entry.at;
        }
        match &entry.body {
            Body::Settings(settings) => self.settings = settings.clone(),
            Body::Instructions { text } => self.instructions = Some(text.clone()),
            Body::Queued { message, delivery } => {
                if self.is_between_tasks() {
                    let title = text::headline(&message.text, 200);
                    self.title.get_or_insert_with(|| title.clone());
                    self.task = Task { title, started: entry.at, ..Task::default() };
                }
                self.queue.push((entry.id, *delivery));
                self.halt = None;
            }
            Body::Delivered { queued } => {
                self.queue.retain(|(id, _)| id != queued);
                (self.owes_reply, self.checkpointed) = (true, false);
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
                // Whatever made a conversation fail may have passed by the time its work ends.
                if update.wakes && !self.settings.task_bound {
                    self.halt.take_if(|halt| matches!(halt, Halt::Failed { .. }));
                }
            }
            Body::Notice { told } => {
                self.ledger.told(told);
                self.owes_reply = true;
            }
            Body::Halted { halt, withdrawn } => {
                self.queue.retain(|(id, _)| !withdrawn.contains(id));
                self.halt = Some(halt.clone());
            }
            Body::Compacted { tokens, usage, .. } => {
                self.context_tokens = *tokens;
                self.usage += *usage;
            }
            Body::Jumped => (self.owes_reply, self.halt, self.task.answer) = (false, None, String::new()),
            Body::Forked { .. } => {
                (self.owes_reply, self.halt, self.queue, self.open_calls) = Default::default();
                (self.ledger, self.usage, self.task, self.checkpoint, self.checkpointed) = Default::default();
            }
            Body::ModelNote { .. } => self.ledger.model_note_added(entry.id),
            Body::Warning { text } => self.task.warnings.push(text.clone()),
            Body::Value { key, value } => {
                self.values.insert(key.clone(), value.clone());
            }
            Body::Postscript { text } => self.task.postscript = Some(text.clone()),
            Body::Checkpoint { open, .. } => (self.checkpoint, self.checkpointed) = (Some(entry.id), *open),
            Body::Dropped { .. } | Body::Note { .. } | Body::Changed { .. } => {}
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

    /// The one definition of every state, `done` included.
    pub fn state(&self) -> State {
        match self.state_without_questions() {
            // An extension's timer or command can ask at any time. That must not make a finished agent finish twice.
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

    /// Work ends with an agent that is killed, and with the task that it is bound to.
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
        self.ledger.end_quietly(|_| true);
    }

    /// Halts now, keeping what the model had written. The turn winds itself up.
    pub fn interrupt(&mut self, halt: Halt) {
        let blocks = self.end_live();
        if !blocks.is_empty() {
            let (model, native, usage) = (self.settings.model.clone(), Default::default(), Usage::default());
            self.record(Body::Reply(Reply { model, blocks, native, usage, stop: Stop::Interrupted }));
        }
        // After a failure they stay, to go with the next message.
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
