//! `ctx.after` and `ctx.every`.
//!
//! Somebody may be waiting for a timer that fires once, or that a tool or a command set. Such a timer keeps its
//! agent and the host in memory, and its loss is reported. A loop that a handler began is only a background
//! activity, which the next copy of the extension begins again.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    action::Action,
    owner::{Lineage, Owner, Source},
};
use crate::{config::HumanDuration, journal::Timer, text};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Fires {
    Once,
    /// Until its function fails or returns `false`.
    Repeatedly,
}

pub fn start(action: &Action, fires: Fires) -> Result<()> {
    let (HumanDuration(interval), callback) = (action.argument(0, "duration")?, action.callback()?.clone());
    ensure!(fires == Fires::Once || interval >= SHORTEST_INTERVAL, "the interval must be at least 0.1s");
    let (script, owner, source) = (action.script.clone(), action.owner.downgrade(), action.lineage.source);
    let mut lineage = Lineage { source, timers: action.lineage.timers.clone(), ..Lineage::default() };
    // A timer that sets itself again would otherwise keep replaced code running for ever.
    let is_set_again = lineage.timers.contains(&callback.code);
    lineage.timers.extend((!is_set_again).then_some(callback.code));
    let is_loop = fires == Fires::Repeatedly || is_set_again;
    let pending = match &action.owner {
        Owner::Agent(agent) if !is_loop || source != Source::Event => Some(agent.set_timer(Timer {
            extension: script.name.clone(),
            schedule: format!(
                "{} {}",
                if fires == Fires::Once { "after" } else { "every" },
                text::duration(interval)
            ),
            is_awaited: source == Source::Tool,
            command: None,
        })?),
        Owner::Agent(_) | Owner::Project(_) => None,
    };

    let (retired, tasks) = (script.retired.clone(), script.services.functions.clone());
    let ticking = async move {
        loop {
            tokio::time::sleep(interval).await;
            let Some(owner) = owner.upgrade() else { return };
            match script.call_for(&owner, lineage.clone(), &callback, None).await {
                Ok(result) if fires == Fires::Once || result == Value::Bool(false) => return,
                Ok(_) => {}
                Err(error) => return owner.warn(format!("{error:#}")),
            }
        }
    };
    let Some(pending) = pending else {
        tokio::spawn(retired.run_until_cancelled_owned(ticking));
        return Ok(());
    };
    tasks.spawn(async move {
        let stop = pending.stop.clone();
        tokio::select! {
            biased;
            () = stop.cancelled() => pending.end(),
            () = retired.cancelled(), if is_loop => pending.report_lost("the extension was reloaded"),
            () = ticking => pending.end(),
        }
    });
    Ok(())
}
