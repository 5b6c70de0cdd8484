//! Tools that start work, and tools that follow, steer and end it.

pub mod apply;
pub mod bash;
pub mod check;
pub mod delegate;
pub mod job;
pub mod steer;
pub mod wait;

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{ToolServices, outputs::Outputs};
use crate::{
    agent::{Agent, Call},
    id::{Id, Kind},
    job::{Job, report},
    journal::{Work, WorkUpdate},
    secrets::Mask,
    text,
};

/// A piece of work in the caller's subtree.
struct Target {
    id: Id,
    owner: Arc<Agent>,
    subject: Subject,
}

enum Subject {
    Job(Arc<Job>),
    Child(Arc<Agent>),
    Function,
}

impl Target {
    /// Finds the work whose id is `name`, or else the newest work with that name. Returns its owner too.
    fn name(name: &str, agent: &Arc<Agent>) -> Result<(Arc<Agent>, Work)> {
        let subtree = agent.subtree();
        let found = subtree.iter().rfind(|(_, work)| work.id.as_str() == name);
        (found.or_else(|| subtree.iter().rfind(|(_, work)| work.name == name)).cloned())
            .with_context(|| format!("You have no job or child `{name}`. `check` with no id lists them."))
    }

    fn find(name: &str, call: &Call, services: &ToolServices) -> Result<Self> {
        let (owner, work) = Self::name(name, &call.agent)?;
        let subject = match work.id.kind() {
            Kind::Job => Subject::Job(services.jobs.find(&work.id)?),
            Kind::Function => Subject::Function,
            Kind::Agent => Subject::Child(call.agent.agents().load(&work.id)?),
        };
        Ok(Self { id: work.id, owner, subject })
    }

    fn is_running(&self) -> bool {
        self.owner.is_running(&self.id)
    }

    fn is_own(&self, call: &Call) -> bool {
        Arc::ptr_eq(&self.owner, &call.agent)
    }

    /// Keeps a job's later reports from repeating `text`. They go to its owner, who may not be the caller.
    fn mark_shown(&self, call: &Call, text: &str, mask: &Mask) {
        if let Subject::Job(job) = &self.subject
            && self.is_own(call)
        {
            let (job, until) = (job.clone(), job.shown_with(text, mask));
            call.after_result(move || job.set_shown_until(until));
        }
    }

    /// The work's pending updates, which the call thereby takes. If there are none, describes the present
    /// state without repeating output that the model has read or that a notice will bring.
    fn tell(&self, call: &Call, mask: &Mask) -> String {
        let running = self.is_running();
        let updates = call.take_updates(&self.id);
        let is_own = self.is_own(call);
        match &self.subject {
            _ if !updates.is_empty() => WorkUpdate::join(&updates),
            Subject::Job(job) if running => {
                let output =
                    if is_own { show_new_output(job, call, mask) } else { report::output(job, mask) };
                format!("{}\n{output}", report::running(job))
            }
            Subject::Job(job) if !is_own => report::full(job, mask),
            Subject::Job(job) => format!("{}\nIts output was reported before.", report::status(job)),
            Subject::Child(child) => child.progress(),
            Subject::Function => self.function_state(),
        }
    }

    fn function_state(&self) -> String {
        match self.owner.outcome(&self.id) {
            Some(outcome) => format!("Function {} has ended: {}.", self.id, outcome.state),
            None => {
                let log = self.owner.env().map(|env| Outputs::new(&self.owner, &env.config).log(&self.id));
                let progress = log.and_then(|log| text::read(&log).ok()).unwrap_or_default();
                format!("Function {} is running.\n{progress}", self.id).trim_end().to_owned()
            }
        }
    }
}

/// The output that the job's owner has yet to see, for the result of the owner's `call`.
fn show_new_output(job: &Arc<Job>, call: &Call, mask: &Mask) -> String {
    let (job, (output, until)) = (job.clone(), report::new_output(job, mask));
    call.after_result(move || job.set_shown_until(until));
    output
}
