//! The extensions' slash commands that are running for an agent.
//!
//! They leave its state alone, or a finished agent would finish again with each command. Its row names them instead.

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use tokio::time::timeout;

use super::Agent;
use crate::{
    id::EntryId,
    journal::{Body, Timer},
};

/// A command that ends within this time is never shown as running.
const QUICK: Duration = Duration::from_millis(200);

/// Keeps a command in its agent's row, and in the journal, from which the next host learns of its loss in a crash.
struct Shown<'a> {
    agent: &'a Arc<Agent>,
    name: &'a str,
    entry: EntryId,
}

impl Agent {
    /// Awaits the command `name`, unless the agent is stopped or killed first, or the host exits.
    pub async fn follow_command<T>(
        self: &Arc<Self>,
        name: &str,
        running: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let stop = self.core.lock().commands_stop.clone();
        let showing = async {
            let mut running = pin!(running);
            if let Ok(result) = timeout(QUICK, &mut running).await {
                return result;
            }
            let _shown = Shown::new(self, name);
            running.await
        };
        tokio::select! {
            biased;
            result = showing => result,
            () = stop.cancelled() => bail!("it was stopped"),
            () = self.agents.suspending.cancelled() => bail!("the host exited while it ran"),
        }
    }

    pub fn stop_commands(&self) {
        self.core.lock().stop_commands();
    }
}

impl<'a> Shown<'a> {
    fn new(agent: &'a Arc<Agent>, name: &'a str) -> Self {
        let entry = agent.update(|core| {
            core.slow_commands.push(name.to_owned());
            core.record(Body::TimerSet(Timer { command: Some(name.to_owned()), ..Timer::default() }))
        });
        Self { agent, name, entry }
    }
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        self.agent.update(|core| {
            core.record(Body::TimerEnded { timer: self.entry });
            if let Some(place) = core.slow_commands.iter().position(|name| name == self.name) {
                core.slow_commands.remove(place);
            }
        });
    }
}
