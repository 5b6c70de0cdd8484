//! Holds a confined job's connections while the host has them decided.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::Worker;
use crate::sandbox::Destination;

/// How long a connection waits if no host follows the job. An upgrade replaces the host within this time.
const WAIT_FOR_HOST: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Connections {
    pub waiting: BTreeSet<Destination>,
    /// An answer holds for the rest of the job.
    answers: BTreeMap<Destination, bool>,
    /// How many hosts follow the job.
    pub(super) followers: usize,
}

impl Worker {
    /// Returns whether the job may connect, once that is decided.
    pub(super) fn await_decision(&self, destination: &Destination) -> bool {
        let (mut state, mut deadline) = (self.state.lock(), None);
        loop {
            let connections = &mut state.connections;
            if let Some(is_allowed) = connections.answers.get(destination) {
                return *is_allowed;
            }
            let left = deadline
                .get_or_insert_with(|| Instant::now() + WAIT_FOR_HOST)
                .checked_duration_since(Instant::now());
            if connections.followers == 0 && left.is_none() {
                connections.waiting.remove(destination);
                return false;
            }
            if connections.waiting.insert(destination.clone()) {
                self.host_reply_ready.notify_all();
            }
            if connections.followers > 0 {
                deadline = None;
                self.connection_decided.wait(&mut state);
            } else {
                self.connection_decided.wait_for(&mut state, left.unwrap_or_default());
            }
        }
    }

    pub(super) fn decide(&self, destination: Destination, is_allowed: bool) {
        self.change_connections(|connections| {
            connections.waiting.remove(&destination);
            connections.answers.insert(destination, is_allowed);
        });
    }

    /// Runs `follow`, and meanwhile lets connections wait for as long as it takes.
    pub(super) fn while_followed<T>(&self, follow: impl FnOnce() -> T) -> T {
        self.change_connections(|connections| connections.followers += 1);
        let result = follow();
        self.change_connections(|connections| connections.followers -= 1);
        result
    }

    fn change_connections(&self, change: impl FnOnce(&mut Connections)) {
        change(&mut self.state.lock().connections);
        self.connection_decided.notify_all();
        self.host_reply_ready.notify_all();
    }
}
