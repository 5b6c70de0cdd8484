//! When to ask Codex for its figures: on request, after turns, and when a window resets.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::board::Board;
use crate::{
    config::{Config, Environment},
    provider::usage::{codex, codex::Unavailable},
    rpc::{CODEX, Event, Limits, Observer, UsageReport},
};

/// The pause after a reading. Turns that end during the pause share the next reading.
const AFTER_READING: Duration = Duration::from_secs(3);
const AFTER_FAILURE: Duration = Duration::from_secs(60);
/// A reading this recent is reused, so that editors which start together run Codex only once.
const FRESH: Duration = Duration::from_secs(1);
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub struct Meter {
    board: Arc<Board>,
    /// The latest client's environment, which has the `PATH` and `CODEX_HOME` to run Codex with.
    env: Mutex<Option<Environment>>,
    /// When the last reading ended, and its error if it failed. The lock is held during a reading.
    last: tokio::sync::Mutex<Option<(Instant, Option<String>)>>,
}

impl Meter {
    pub fn start(board: Arc<Board>) -> Arc<Self> {
        let meter = Arc::new(Self { board, env: Mutex::default(), last: Default::default() });
        tokio::spawn(meter.clone().watch());
        meter
    }

    pub fn use_environment(&self, env: &Environment) {
        *self.env.lock() = Some(env.clone());
    }

    pub async fn report(&self) -> UsageReport {
        let codex_problem = self.refresh(Instant::now() - FRESH).await;
        UsageReport { limits: self.board.limits(), codex_problem }
    }

    async fn watch(self: Arc<Self>) {
        loop {
            let reset = self.codex_limits().into_iter().flat_map(|limits| {
                limits
                    .windows
                    .into_iter()
                    .filter_map(move |window| window.resets_at.filter(|at| *at >= limits.read_at))
            });
            tokio::select! {
                () = self.board.turn_ended.notified() => {}
                () = self.board.limits_changed.notified() => continue,
                () = wall_clock(reset.min()) => {}
            }
            let failed = self.refresh(Instant::now()).await.is_some();
            sleep_until(Instant::now() + if failed { AFTER_FAILURE } else { AFTER_READING }).await;
        }
    }

    /// Reads the figures again, unless a reading ended after `since`. Returns the reading's error, if any.
    async fn refresh(&self, since: Instant) -> Option<String> {
        let mut last = self.last.lock().await;
        if let Some((_, problem)) = last.as_ref().filter(|(at, _)| *at > since) {
            return problem.clone();
        }
        let reading = self.read().await;
        let problem = reading.as_ref().err().map(|error| format!("{error:#}"));
        // Figures without a plan came from the headers of a model's reply, so a failure to run Codex must not
        // clear them or mark them stale.
        let known = self.codex_limits().filter(|limits| limits.plan.is_some());
        let limits = match reading {
            Ok(limits) => Some(limits),
            Err(error) if error.is::<Unavailable>() => known.map(|_| Limits::new(CODEX, Vec::new())),
            Err(_) => known.map(|limits| Limits { stale: true, ..limits }),
        };
        if let Some(limits) = limits {
            self.board.publish(Event::Limits { limits });
        }
        *last = Some((Instant::now(), problem.clone()));
        problem
    }

    async fn read(&self) -> Result<Limits> {
        let env = self.env.lock().clone().unwrap_or_default();
        let settings = Config::load(&env, None)?.usage;
        ensure!(settings.codex, Unavailable("usage.codex is turned off".into()));
        codex::read_limits(&settings.codex_command, &env).await
    }

    fn codex_limits(&self) -> Option<Limits> {
        self.board.limits().into_iter().find(|limits| limits.source == CODEX)
    }
}

/// Completes just after a Unix time, even if the machine sleeps meanwhile.
async fn wall_clock(at: Option<i64>) {
    let Some(at) = at else { return std::future::pending().await };
    while let Ok(seconds) = u64::try_from(at - Timestamp::now().as_second()) {
        sleep(Duration::from_secs(seconds + 1).min(LONGEST_SLEEP)).await;
    }
}
