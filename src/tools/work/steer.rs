//! `send` and `kill`.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Subject, Target};
use crate::{
    agent::{Agent, Call, CallPlan, Effect, Sender},
    id::Kind,
    job::{Job, report},
    journal::{Delivery, Message, ToolKind, ToolOutput},
    text,
    tools::{ToolServices, builtin::Builtin},
};

/// After input, the screen is shown once it has been still this long, or at the latest after a second.
const STILL: Duration = Duration::from_millis(150);
const LONGEST_SETTLING: Duration = Duration::from_secs(1);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Send {
    id: String,
    text: Option<String>,
    /// false: no Enter after the text
    enter: Option<bool>,
    /// Pressed after the text, such as Enter, C-c, Up, Esc
    #[serde(default)]
    keys: Vec<String>,
    #[serde(default)]
    mode: Mode,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Auto,
    Steer,
    Task,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kill {
    id: String,
}

impl Builtin for Send {
    const NAME: &str = "send";
    const KIND: ToolKind = ToolKind::Execute;
    const DESCRIPTION: &str = "Type into a job and see its screen. Or message a child: this steers a working one, and \
        gives an idle one a follow-up task, whose answer wakes you.";

    fn normalize_arguments(arguments: &mut Value) {
        if let Some(keys) = arguments.get_mut("keys").filter(|keys| keys.is_string()) {
            *keys = json!(keys.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>());
        }
    }

    fn plan(&self, agent: &Arc<Agent>) -> Result<CallPlan> {
        let (_, work) = Target::name(&self.id, agent)?;
        let words: Vec<&str> =
            [&self.id].into_iter().chain(&self.text).chain(&self.keys).map(String::as_str).collect();
        let title = words.join(" ");
        if work.id.kind() != Kind::Job {
            return Ok(CallPlan::new(ToolKind::Delegate, &title, [Effect::Delegate]));
        }
        let keys = self.all_keys().into_iter().map(|key| format!("<{key}>"));
        let job = format!("\"{}\" ({})", work.name, work.title);
        Ok(CallPlan::new(
            Self::KIND,
            &title,
            [Effect::Input { id: work.id, job, text: self.text.iter().cloned().chain(keys).collect() }],
        ))
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let target = Target::find(&self.id, call, services)?;
        let is_planned = |effect: &Effect| matches!(effect, Effect::Input { id, .. } if *id == target.id);
        match &target.subject {
            // The name meant other work when the call was planned, so typing into this job has not been approved.
            Subject::Job(_) if !call.plan.effects.iter().any(is_planned) => {
                bail!("Not sent: `{}` has come to name another job. Give an id instead.", self.id)
            }
            Subject::Job(job) => self.type_into(job, &target, call, services).await,
            Subject::Child(child) => self.message(child),
            Subject::Function => bail!("A function takes no input."),
        }
        .map(ToolOutput::text)
    }
}

impl Send {
    fn all_keys(&self) -> Vec<String> {
        let is_among_keys = self.keys.first().is_some_and(|key| key.eq_ignore_ascii_case("Enter"));
        let enter = self.enter.unwrap_or(self.text.is_some() && !is_among_keys).then(|| "Enter".to_owned());
        enter.into_iter().chain(self.keys.iter().cloned()).collect()
    }

    async fn type_into(
        self,
        job: &Job,
        target: &Target,
        call: &Call,
        services: &ToolServices,
    ) -> Result<String> {
        let keys = self.all_keys();
        ensure!(self.text.is_some() || !keys.is_empty(), "Give `text`, `keys` or both.");
        job.give_way_to_user().await?;
        // The input answers any prompt, so a pending update about that prompt is discarded.
        call.take_updates_if(&job.record.id, |update| update.outcome.is_none());
        let mut written = job.type_in(self.text.unwrap_or_default(), keys).await?;
        let settle = async {
            while let Ok(Some(extent)) = timeout(STILL, job.await_output(written + 1)).await {
                written = extent.written;
            }
        };
        let _ = timeout(LONGEST_SETTLING, settle).await;
        let mask = services.mask(&call.agent).await;
        job.mark_seen().await;
        let screen = job.screen(&mask).await?;
        let screen = text::tail(&screen, 8 << 10);
        target.mark_shown(call, screen, &mask);
        Ok(format!("Sent to {}. Its screen:\n{screen}", report::label(job)))
    }

    fn message(self, child: &Arc<Agent>) -> Result<String> {
        let text = self.text.filter(|text| !text.trim().is_empty()).context("Give `text` for a child.")?;
        let is_private = child.header.child.as_ref().is_some_and(|child| child.is_private);
        ensure!(!is_private, "That child works for an extension, so you would not get its answer.");
        let (delivery, effect) = match (self.mode, child.state().is_over()) {
            (Mode::Steer, true) => bail!("The child is idle, so there is nothing to steer. Use mode task."),
            (Mode::Auto | Mode::Task, true) => (Delivery::Steer, "has a new task; its answer will wake you"),
            (Mode::Auto | Mode::Steer, false) => {
                (Delivery::Steer, "will read this at its next tool boundary")
            }
            (Mode::Task, false) => (Delivery::FollowUp, "will take this up when its present turn ends"),
        };
        child.send(Message::plain(text), delivery, Sender::Program)?;
        Ok(format!("Agent \"{}\" ({}) {effect}.", child.header.name, child.id()))
    }
}

impl Builtin for Kill {
    const NAME: &str = "kill";
    const KIND: ToolKind = ToolKind::Other;
    const DESCRIPTION: &str = "End a job and all its processes, or a child and all it owns.";

    fn plan(&self, _: &Arc<Agent>) -> Result<CallPlan> {
        Ok(CallPlan::new(Self::KIND, &self.id, [Effect::Control]))
    }

    async fn run(self, call: &Call, services: &Arc<ToolServices>) -> Result<ToolOutput> {
        let target = Target::find(&self.id, call, services)?;
        target.owner.end_work(&target.id).await;
        let mask = services.mask(&call.agent).await;
        Ok(ToolOutput::text(target.tell(call, &mask)))
    }
}
