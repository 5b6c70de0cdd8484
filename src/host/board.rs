//! The rows of all current work, and the fan-out of events to clients.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{listed::Listed, names, outbox::Outbox};
use crate::{
    config::paths::StateDir,
    extension::Dashboard,
    id::{Id, Kind},
    journal::State,
    rpc::{Detail, Event, LISTED_FOR, Limits, MOST_ENDED, Observer, ProjectSegments, Row, Standing},
};

const LONGEST_FLUSH: Duration = Duration::from_secs(1);

pub struct Board {
    listed: Arc<Listed>,
    inner: Mutex<Inner>,
    pub turn_ended: Notify,
    pub limits_changed: Notify,
}

#[derive(Default)]
struct Inner {
    rows: HashMap<Id, Row>,
    limits: BTreeMap<String, Limits>,
    /// Keyed by project and extension.
    segments: BTreeMap<(PathBuf, String), ProjectSegments>,
    outboxes: Vec<Arc<Outbox>>,
}

impl Board {
    /// Starts with the agents that the previous host had listed.
    pub fn restore(state: &StateDir) -> Self {
        let listed = Listed::new(state.listed());
        let rows = listed.load().into_iter().map(|row| (row.id.clone(), row)).collect();
        let board = Self {
            listed,
            inner: Mutex::new(Inner { rows, ..Inner::default() }),
            turn_ended: Notify::new(),
            limits_changed: Notify::new(),
        };
        board.prune(&mut board.inner.lock(), Kind::Agent);
        board
    }

    /// Oldest first.
    pub fn rows(&self) -> Vec<Row> {
        self.inner.lock().sorted_rows()
    }

    pub fn row(&self, id: &Id) -> Option<Row> {
        self.inner.lock().rows.get(id).cloned()
    }

    pub fn has_row(&self, id: &Id) -> bool {
        self.inner.lock().rows.contains_key(id)
    }

    pub fn names(&self) -> HashSet<String> {
        self.inner.lock().rows.values().map(|row| row.name.clone()).collect()
    }

    /// Changes the standing of an agent that has ended. Returns false if no such agent is listed.
    pub fn set_standing(&self, id: &Id, change: impl FnOnce(Standing) -> Standing) -> bool {
        let mut inner = self.inner.lock();
        let Some(mut row) = inner.rows.get(id).filter(|row| row.state.is_over()).cloned() else {
            return false;
        };
        let Detail::Agent(agent) = &mut row.detail else { return false };
        agent.standing = change(agent.standing);
        if self.store(&mut inner, &row) {
            inner.offer(&Event::Row { row });
        }
        true
    }

    /// Returns once `listed/` is up to date.
    pub async fn save_listed(&self) {
        let listed = self.listed.clone();
        let _ = tokio::task::spawn_blocking(move || listed.flush()).await;
    }

    pub fn limits(&self) -> Vec<Limits> {
        self.inner.lock().limits.values().filter(|limits| !limits.windows.is_empty()).cloned().collect()
    }

    pub fn connect(&self, outbox: Arc<Outbox>) {
        self.inner.lock().outboxes.push(outbox);
    }

    pub fn disconnect(&self, outbox: &Arc<Outbox>) {
        self.inner.lock().outboxes.retain(|other| !Arc::ptr_eq(other, outbox));
    }

    pub fn has_clients(&self) -> bool {
        !self.inner.lock().outboxes.is_empty()
    }

    pub fn is_watched(&self, agent: &Id) -> bool {
        self.inner.lock().outboxes.iter().any(|outbox| outbox.watches(agent))
    }

    pub fn subscribe(&self, outbox: &Outbox) {
        let inner = self.inner.lock();
        outbox.restart_rows(inner.sorted_rows());
        for limits in inner.limits.values() {
            outbox.offer(&Event::Limits { limits: limits.clone() });
        }
        for segments in inner.segments.values() {
            outbox.offer(&Event::Segments { segments: segments.clone() });
        }
    }

    /// Saves the listed agents, and gives clients a moment to receive the events that are queued for them.
    pub async fn flush(&self) {
        self.save_listed().await;
        let outboxes = self.inner.lock().outboxes.clone();
        let _ =
            tokio::time::timeout(LONGEST_FLUSH, join_all(outboxes.iter().map(|outbox| outbox.delivered())))
                .await;
    }

    /// Drops the rows that ended too long ago.
    pub fn tidy(&self) {
        let mut inner = self.inner.lock();
        for kind in [Kind::Agent, Kind::Job, Kind::Function] {
            self.prune(&mut inner, kind);
        }
    }

    /// Stores the row, and returns true if it differs from the previous version.
    fn store(&self, inner: &mut Inner, row: &Row) -> bool {
        let before = inner.rows.insert(row.id.clone(), row.clone());
        if before.as_ref().is_some_and(|before| before.state == State::Working)
            && !matches!(row.state, State::Working | State::Asking)
        {
            self.turn_ended.notify_one();
        }
        let worktree = |row: &Row| row.agent().map(|agent| (agent.branch.clone(), agent.unapplied));
        let phase = |row: &Row| {
            (
                row.state == State::Paused,
                row.ended,
                row.standing(),
                row.name.clone(),
                worktree(row),
                row.has_timers(),
            )
        };
        if before.as_ref().map(phase) != Some(phase(row)) {
            if row.agent().is_some() {
                self.listed.queue(&row.id, Some(row));
            }
            if row.ended.is_some() && inner.rows.len() > MOST_ENDED {
                self.prune(inner, row.id.kind());
            }
        }
        before.as_ref() != Some(row)
    }

    fn prune(&self, inner: &mut Inner, kind: Kind) {
        let of_kind = inner.rows.values().filter(|row| row.id.kind() == kind);
        // An answer waits for its reader over a weekend, and so does work that has not come home.
        let is_awaited = |row: &Row| match row.standing() {
            Standing::Unread => true,
            Standing::Read => row.agent().is_some_and(|agent| agent.unapplied),
            Standing::Dismissed => false,
        };
        let mut ended: Vec<_> =
            of_kind.filter_map(|row| Some((is_awaited(row), row.ended?, row.id.clone()))).collect();
        ended.sort_unstable();
        let surplus = ended.len().saturating_sub(MOST_ENDED);
        for (index, (is_awaited, at, id)) in ended.iter().enumerate() {
            let is_old = Timestamp::now().duration_since(*at).unsigned_abs() > LISTED_FOR;
            if index < surplus || (is_old && !is_awaited) {
                self.remove(inner, id);
            }
        }
    }

    fn remove(&self, inner: &mut Inner, id: &Id) {
        if inner.rows.remove(id).is_some_and(|row| row.agent().is_some()) {
            self.listed.queue(id, None);
        }
    }
}

impl Inner {
    fn offer(&self, event: &Event) {
        for outbox in &self.outboxes {
            outbox.offer(event);
        }
    }

    /// An ending is unread from the moment that it happens, and then keeps its standing until the next task.
    fn standing_of(&self, row: &Row) -> Standing {
        match self.rows.get(&row.id) {
            _ if row.owner.is_some() || !row.state.is_over() => Standing::Read,
            Some(before) if before.state.is_over() => before.standing(),
            Some(_) if row.state != State::Killed => Standing::Unread,
            _ => Standing::Read,
        }
    }

    fn sorted_rows(&self) -> Vec<Row> {
        let mut rows: Vec<Row> = self.rows.values().cloned().collect();
        rows.sort_by_key(|row| row.started);
        rows
    }
}

impl Dashboard for Board {
    fn limits(&self) -> Vec<Limits> {
        self.limits()
    }

    fn name_for(&self, task: &str) -> String {
        names::for_task(task, &self.names())
    }
}

impl Observer for Board {
    fn publish(&self, mut event: Event) {
        let mut inner = self.inner.lock();
        if let Event::Row { row } = &mut event {
            let standing = inner.standing_of(row);
            if let Detail::Agent(agent) = &mut row.detail {
                agent.standing = standing;
            }
        }
        match &event {
            Event::Row { row } if row.job().is_some_and(|job| job.is_unlisted) => return,
            Event::Row { row } if !self.store(&mut inner, row) => return,
            Event::Forgotten { id } => self.remove(&mut inner, id),
            Event::Limits { limits } => {
                inner.limits.insert(limits.source.clone(), limits.clone());
                self.limits_changed.notify_one();
            }
            Event::Segments { segments } => {
                inner
                    .segments
                    .insert((segments.project.clone(), segments.extension.clone()), segments.clone());
                inner.segments.retain(|_, kept| !kept.segments.is_empty());
            }
            _ => {}
        }
        inner.offer(&event);
    }
}
