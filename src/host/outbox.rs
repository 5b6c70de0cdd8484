//! One client's bounded queue. A client that falls behind loses the backlog and gets snapshots instead.

use std::{collections::HashMap, mem, sync::Arc};

use parking_lot::Mutex;
use rmpv::Value;
use tokio::sync::{Notify, watch};

use crate::{
    agent::Agent,
    id::{EntryId, Id},
    rpc::{Event, Row},
};

/// Deltas merge as they queue, and the other events are bounded in size, so counting them is enough.
const CAPACITY: usize = 1024;

#[derive(Default)]
pub struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    /// True while anything that was queued has yet to reach the client.
    undelivered: watch::Sender<bool>,
}

#[derive(Default)]
struct Queue {
    batch: Batch,
    rows: Feed,
    watched: HashMap<Id, Watch>,
    overflowed: bool,
}

#[derive(Default)]
pub struct Batch {
    pub events: Vec<Event>,
    /// Replies to an editor's requests. Unlike events, they survive an overflow.
    pub replies: Vec<Value>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Feed {
    #[default]
    Off,
    /// Events are useless to the client until it has had a snapshot.
    Stale,
    Live,
}

struct Watch {
    /// Keeps the agent from being unloaded.
    agent: Arc<Agent>,
    since: Option<EntryId>,
    feed: Feed,
}

impl Outbox {
    pub fn offer(&self, event: &Event) {
        let mut queue = self.queue.lock();
        let wanted = match (event, event.audience()) {
            (Event::Stopping { .. }, _) => true,
            (_, Some(agent)) => queue.watched.get(agent).is_some_and(|watch| watch.feed == Feed::Live),
            (_, None) => queue.rows == Feed::Live,
        };
        if !wanted {
            return;
        }
        if queue.batch.events.len() >= CAPACITY && !matches!(event, Event::Stopping { .. }) {
            queue.overflow();
        } else if !queue.batch.events.last_mut().is_some_and(|last| merge(last, event)) {
            queue.batch.events.push(event.clone());
        }
        self.announce();
    }

    pub fn reply(&self, reply: Value) {
        let mut queue = self.queue.lock();
        queue.batch.replies.push(reply);
        self.announce();
    }

    fn announce(&self) {
        self.undelivered.send_replace(true);
        self.filled.notify_one();
    }

    pub fn restart_rows(&self, rows: Vec<Row>) {
        let mut queue = self.queue.lock();
        queue.rows = Feed::Live;
        queue.batch.events.push(Event::Rows { rows });
        self.announce();
    }

    pub fn watch(&self, agent: &Arc<Agent>, since: Option<EntryId>) {
        agent.transcript(since, |snapshot| {
            let mut queue = self.queue.lock();
            queue.watched.insert(agent.id().clone(), Watch { agent: agent.clone(), since, feed: Feed::Live });
            queue.batch.events.push(snapshot);
            self.announce();
        });
    }

    pub fn watches(&self, agent: &Id) -> bool {
        self.queue.lock().watched.contains_key(agent)
    }

    pub fn unwatch(&self, agent: &Id) {
        self.queue.lock().watched.remove(agent);
    }

    /// Waits for the next batch to send. Calling this marks the previous batch as delivered. After an
    /// overflow, `resend_rows` is called to queue a snapshot of the rows.
    pub async fn next(&self, resend_rows: impl Fn()) -> Batch {
        loop {
            if mem::take(&mut self.queue.lock().overflowed) {
                self.catch_up(&resend_rows);
            }
            {
                let mut queue = self.queue.lock();
                if !queue.batch.events.is_empty() || !queue.batch.replies.is_empty() {
                    return mem::take(&mut queue.batch);
                }
                self.undelivered.send_replace(false);
            }
            self.filled.notified().await;
        }
    }

    /// Queues snapshots after an overflow. Transcripts go before rows, so that no client sees an agent as
    /// done before it has the agent's answer.
    fn catch_up(&self, resend_rows: impl Fn()) {
        let watched: Vec<_> =
            self.queue.lock().watched.values().map(|watch| (watch.agent.clone(), watch.since)).collect();
        for (agent, since) in watched {
            self.watch(&agent, since);
        }
        if self.queue.lock().rows == Feed::Stale {
            resend_rows();
        }
    }

    /// Completes once something is queued that should not wait for the rows of more agents.
    pub async fn has_more_than_agents(&self) {
        while self.queue.lock().batch.has_only_agents() {
            self.filled.notified().await;
        }
    }

    pub async fn delivered(&self) {
        let _ = self.undelivered.subscribe().wait_for(|undelivered| !undelivered).await;
    }
}

impl Batch {
    pub fn has_only_agents(&self) -> bool {
        let is_agents_row = |event: &Event| matches!(event, Event::Row { row } if row.agent().is_some());
        self.replies.is_empty() && self.events.iter().rev().all(is_agents_row)
    }

    /// Leaves out each row that a later one replaces. Every change of state stays, since clients act on those.
    pub fn drop_superseded_rows(&mut self) {
        let mut later = HashMap::new();
        self.events.reverse();
        self.events.retain(|event| match event {
            Event::Row { row } => later.insert(row.id.clone(), row.state) != Some(row.state),
            _ => true,
        });
        self.events.reverse();
    }
}

impl Queue {
    fn overflow(&mut self) {
        self.batch.events.retain(|event| matches!(event, Event::Stopping { .. }));
        self.overflowed = true;
        for watch in self.watched.values_mut() {
            watch.feed = Feed::Stale;
        }
        if self.rows == Feed::Live {
            self.rows = Feed::Stale;
        }
    }
}

/// Appends `next` to `last` if both are deltas of the same stream. Returns true if it did.
fn merge(last: &mut Event, next: &Event) -> bool {
    match (last, next) {
        (Event::Delta { agent, channel, text }, Event::Delta { agent: same, channel: alike, text: more })
            if agent == same && channel == alike =>
        {
            text.push_str(more);
            true
        }
        _ => false,
    }
}
