//! The order of reads and writes in each worktree.

use std::{collections::HashMap, path::PathBuf, pin::pin, task::Poll, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::MutexGuard,
    time::{Instant, sleep},
};

use super::Repo;
use crate::locks::{Guard, KeyedLocks};

/// A job that takes longer is in a hook or waits for the user, who may want to read the repository meanwhile.
const BRIEF_JOB: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(40);

/// Holds back a client's later requests until this one is in its queue. The queue is known only after a git
/// process has found the repository, and those processes could finish in any order.
pub type Arrival<'a> = Option<MutexGuard<'a, ()>>;

#[derive(Default)]
pub struct Turns {
    queues: KeyedLocks<PathBuf>,
    /// For each worktree in which it is a job's turn, when that began.
    jobs: Mutex<HashMap<PathBuf, Instant>>,
}

/// A job's turn, which holds reads back only at first.
pub struct JobTurn<'a> {
    turns: &'a Turns,
    top: PathBuf,
    _turn: Guard,
}

impl Turns {
    /// Waits for the earlier writes, and for any other git that holds the index.
    pub async fn write(&self, repo: &Repo, arrival: Arrival<'_>) -> Guard {
        let turn = self.join(repo, arrival).await;
        repo.await_index().await;
        turn
    }

    pub async fn job(&self, repo: &Repo, arrival: Arrival<'_>) -> JobTurn<'_> {
        let turn = self.write(repo, arrival).await;
        self.jobs.lock().insert(repo.top.clone(), Instant::now());
        JobTurn { turns: self, top: repo.top.clone(), _turn: turn }
    }

    /// Waits for the earlier writes, unless a long job holds them up.
    pub async fn read(&self, repo: &Repo, arrival: Arrival<'_>) {
        let long_job = async {
            while self.jobs.lock().get(&repo.top).is_none_or(|since| since.elapsed() < BRIEF_JOB) {
                sleep(LOOK_EVERY).await;
            }
        };
        tokio::select! {
            _ = self.join(repo, arrival) => {}
            () = long_job => {}
        }
    }

    /// `arrival` is released before the wait, so that requests for other worktrees go ahead.
    async fn join(&self, repo: &Repo, arrival: Arrival<'_>) -> Guard {
        let mut turn = pin!(self.queues.lock(repo.top.clone()));
        let joined = futures::poll!(&mut turn);
        drop(arrival);
        match joined {
            Poll::Ready(turn) => turn,
            Poll::Pending => turn.await,
        }
    }
}

impl Drop for JobTurn<'_> {
    fn drop(&mut self) {
        self.turns.jobs.lock().remove(&self.top);
    }
}
