//! The conversation's branches: listing their points, going back to one, and forking from one.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, ensure};

use super::{Agent, Core, summary};
use crate::{
    id::{EntryId, Kind},
    journal::{Body, Entry, Journal, Spending},
    rpc::{Event, Handover, Point, PointKind},
    text,
};

/// Where the conversation continues after going back to a point, or forking from it.
pub struct Landing {
    /// The last entry that stays in the conversation.
    pub entry: EntryId,
    /// If the point is the user's message, its text. The message leaves the conversation so that the user can edit it.
    pub draft: Option<String>,
}

impl Agent {
    /// The points of every branch, depth first, with older branches before newer ones.
    pub fn tree(&self) -> Vec<Point> {
        let core = self.core.lock();
        let (nodes, current) = nodes(&core.journal);
        let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
        for (index, node) in nodes.iter().enumerate() {
            children.entry(node.parent).or_default().push(index);
        }
        let mut on_branch = vec![false; nodes.len()];
        for index in std::iter::successors(current, |index| nodes[*index].parent) {
            on_branch[index] = true;
        }

        let below = |parent, depth: usize| {
            let indices = children.get(&parent).map_or(&[][..], Vec::as_slice);
            let forks = indices.len() > 1;
            indices.iter().rev().map(move |index| (*index, depth + usize::from(forks), forks))
        };
        let mut pending: Vec<_> = below(None, 0).collect();
        let mut points = Vec::new();
        while let Some((index, depth, starts_branch)) = pending.pop() {
            let Node { id, kind, text, .. } = &nodes[index];
            let (on_branch, is_current) = (on_branch[index], current == Some(index));
            let text = text.clone();
            points.push(Point { id: *id, kind: *kind, text, depth, starts_branch, on_branch, is_current });
            pending.extend(below(Some(index), depth));
        }
        points
    }

    pub fn landing(&self, point: EntryId) -> Result<Landing> {
        let journal = &self.core.lock().journal;
        let node = nodes(journal).0.into_iter().find(|node| node.id == point);
        let node =
            node.with_context(|| format!("the conversation has no point {point}; /tree lists them"))?;
        Ok(match journal.get(point).map(|entry| (&entry.body, entry.parent)) {
            Some((Body::Delivered { queued }, Some(entry))) => {
                let typed = journal.message(*queued).filter(|message| !message.is_from_extension());
                Landing { entry, draft: typed.map(|message| self.retyped(message)) }
            }
            _ => Landing { entry: node.last, draft: None },
        })
    }

    /// Stops the turn, and makes `entry` the end of the conversation. Returns the queued messages that were
    /// withdrawn.
    pub async fn jump(self: &Arc<Self>, entry: EntryId) -> Result<Vec<String>> {
        let mut unseen = Vec::new();
        loop {
            unseen.extend(self.stop());
            self.until(|core| core.loop_stop.is_none() && core.compaction.is_none()).await;
            let jumped = self.update(|core| -> Result<bool> {
                if core.loop_stop.is_some() {
                    return Ok(false);
                }
                core.commit_below(entry, Body::Jumped)?;
                restate_work(core);
                let (row, entries) = (summary::row(self, core), core.transcript().since(None));
                self.agents.observer.publish(Event::Transcript { row, entries, live: Vec::new() });
                Ok(true)
            })?;
            if jumped {
                return Ok(unseen);
            }
        }
    }

    /// Creates an agent with a copy of the conversation up to `entry`. Running work stays with the original.
    pub fn fork(self: &Arc<Self>, entry: EntryId) -> Result<Arc<Agent>> {
        ensure!(self.header.child.is_none(), "a child cannot be forked");
        let past =
            self.core.lock().journal.entries().iter().take_while(|old| old.id <= entry).cloned().collect();
        let fork = self.agents.create_fork(self, past)?;
        if let Some(agent_env) = self.env() {
            fork.supply(agent_env.clone());
            // The system prompt names the directory, and the fork of an agent in a worktree has another.
            if fork.header.cwd != self.header.cwd {
                fork.renew_instructions(&agent_env);
                let cwd = fork.header.cwd.display();
                fork.notify_model(format!(
                    "Your files have been copied to {cwd}. Work only there from now on."
                ));
            }
        }
        fork.update(restate_work);
        Ok(fork)
    }

    /// Creates an empty conversation with this one's settings. It takes over what has been spent of the budget,
    /// or an agent could gain a new one by handing its task on.
    pub fn successor(self: &Arc<Self>) -> Result<Arc<Agent>> {
        ensure!(self.header.child.is_none(), "a child cannot start a conversation");
        // As a fork with no past, it starts from this agent's worktree, if there is one.
        let successor = self.agents.create_fork(self, Vec::new())?;
        let spending = {
            let meter = &self.core.lock().meter;
            Spending::Carried { requests: meter.requests, cost: meter.cost }
        };
        successor.core.lock().commit(Body::Budget { spending })?;
        if let Some(agent_env) = self.env() {
            successor.supply(agent_env);
        }
        Ok(successor)
    }

    /// Tells the clients that the conversation goes on in `successor`.
    pub fn continue_in(self: &Arc<Self>, successor: &Agent, is_part_of_task: bool) {
        let text = format!("Continued in {} ({})", successor.name(), successor.id());
        self.update(|core| {
            core.record(Body::Note { text });
            core.handover = Some(Handover { to: successor.id().clone(), is_part_of_task });
        });
    }

    pub fn forget_handover(&self) {
        self.core.lock().handover = None;
    }
}

/// Tells the model what work is really running, if the current branch suggests otherwise. Going back neither
/// ends the work that was started later nor revives the work that has ended.
fn restate_work(core: &mut Core) {
    let mut expected = HashMap::new();
    for entry in core.journal.branch() {
        match &entry.body {
            Body::WorkStarted { work } if !work.is_private => {
                expected.insert(work.id.clone(), work);
            }
            Body::ToolResult { told, .. } | Body::Notice { told } => {
                let endings = told.iter().filter_map(|id| core.journal.update(*id));
                for (work, _) in endings.filter(|(_, update)| update.outcome.is_some()) {
                    expected.remove(&work.id);
                }
            }
            _ => {}
        }
    }
    let agrees = expected.len() == core.ledger.reported().count()
        && core.ledger.reported().all(|work| expected.contains_key(&work.id));
    if !agrees {
        let text = format!("The user went back to this point.\n{}", summary::running_work(core));
        core.record(Body::ModelNote { text });
    }
}

struct Node {
    id: EntryId,
    kind: PointKind,
    text: String,
    parent: Option<usize>,
    /// The last entry that belongs to the point, such as the result of a reply's last call.
    last: EntryId,
}

/// Every point in journal order, and the index of the point at which the conversation now ends.
fn nodes(journal: &Journal) -> (Vec<Node>, Option<usize>) {
    let mut nodes: Vec<Node> = Vec::new();
    let mut owners: HashMap<EntryId, Option<usize>> = HashMap::new();
    let mut current = None;
    for entry in journal.entries() {
        // If the parent entry is damaged, the previous entry takes its place, as in `Journal::branch`.
        current = entry.parent.and_then(|parent| owners.get(&parent).copied()).unwrap_or(current);
        if let Some((kind, text)) = describe(journal, entry) {
            let text = text::headline(&text, 200);
            nodes.push(Node { id: entry.id, kind, text, parent: current, last: entry.id });
            current = Some(nodes.len() - 1);
        } else if let Some(node) = current.map(|index| &mut nodes[index])
            && entry.parent == Some(node.last)
            && !matches!(entry.body, Body::Jumped)
        {
            node.last = entry.id;
        }
        owners.insert(entry.id, current);
    }
    (nodes, current)
}

fn describe(journal: &Journal, entry: &Entry) -> Option<(PointKind, String)> {
    Some(match &entry.body {
        Body::Delivered { queued } => {
            let message = journal.message(*queued)?;
            match message.extension() {
                Some(name) => (PointKind::Notice, format!("{name}: {}", message.text.trim_start())),
                None => (PointKind::Message, message.text.clone()),
            }
        }
        Body::Notice { told } => {
            (PointKind::Notice, told.iter().find_map(|id| describe_notice(journal, *id))?)
        }
        Body::Compacted { .. } => (PointKind::Notice, "Compacted".to_owned()),
        Body::Reply(reply) if reply.calls().next().is_none() => {
            (PointKind::Answer, without_heading_mark(&reply.text()).to_owned())
        }
        Body::Reply(reply) => {
            let calls = reply.calls().map(|call| format!("{} {}", call.name, call.title));
            (PointKind::Calls, calls.collect::<Vec<_>>().join(", "))
        }
        _ => return None,
    })
}

/// A child's ending is worded as in the transcript, and not as the model reads it.
fn describe_notice(journal: &Journal, id: EntryId) -> Option<String> {
    let of_child = journal.update(id).filter(|(work, _)| work.id.kind() == Kind::Agent);
    match of_child.and_then(|(work, update)| Some((&work.name, update.outcome.as_ref()?.state))) {
        Some((name, state)) => Some(format!("{name}: {state}")),
        None => journal.shown_notice(id),
    }
}

fn without_heading_mark(text: &str) -> &str {
    text.trim_start().trim_start_matches('#').strip_prefix(' ').unwrap_or(text)
}
