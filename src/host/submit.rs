//! From what a person submits to a message, a command, or a line typed into a job.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::{Subject, attachments, client::Client, slash};
use crate::{
    agent::{Agent, Sender, Surroundings},
    config::paths,
    model::{Model, default_model},
    protocol::{Approval, Id, Message, Origin, Sent, Settings, Submission},
    tools,
};

const LARGEST_MESSAGE: usize = 4 << 20;

/// What the text of a submission asks for.
enum Intent {
    Say(Message),
    Share(String),
    /// Only the settings change.
    Nothing,
    Slash(slash::Slash),
}

impl Client {
    pub(super) async fn submit(&self, mut submission: Submission) -> Result<Sent> {
        let text = submission.text.to_str_lossy().into_owned();
        let agent = match submission.target.as_deref().map(|target| self.find(target)).transpose()? {
            Some(Subject::Agent(agent)) => Some(agent),
            Some(Subject::Job(job)) => {
                job.type_in(text, vec!["Enter".into()]).await?;
                return Ok(Sent { id: job.record.id.clone(), since: 0, output: None });
            }
            None => None,
        };

        let origin = &submission.origin.clone().map_or_else(|| self.origin().cloned(), Ok)?;
        ensure!(origin.cwd.is_dir(), "the directory {} does not exist", origin.cwd.display());
        let surroundings = surroundings(agent.as_deref(), origin, &submission)?;
        let intent = intent(text, &submission, origin, &surroundings)?;
        if let Intent::Slash(slash) = &intent {
            slash.amend(&mut submission);
        }
        let settings = self.settings(agent.as_deref(), &submission, &surroundings)?;

        let agent = match agent {
            Some(agent) => agent,
            None => self.host.agents.create(paths::resolve(&origin.cwd), settings.clone())?,
        };
        let since = agent.leaf();
        agent.configure(settings)?;
        agent.supply(surroundings.clone());
        let output = match intent {
            Intent::Say(message) => {
                agent.send(message, submission.delivery, Sender::Person).map(|()| None)?
            }
            Intent::Share(command) => {
                tools::share_command(&self.host.kit, &agent, &surroundings, command).map(|()| None)?
            }
            Intent::Nothing => None,
            Intent::Slash(slash) => slash.run(&agent),
        };
        Ok(Sent { id: agent.id().clone(), since, output })
    }

    /// The settings that the submission leaves the agent with.
    fn settings(
        &self,
        agent: Option<&Agent>,
        submission: &Submission,
        surroundings: &Surroundings,
    ) -> Result<Settings> {
        let Surroundings { config, env } = surroundings;
        let current = agent.map(Agent::settings);
        let model = match (&submission.model, &current) {
            (None, Some(current)) => current.model.clone(),
            (chosen, _) => {
                let name = chosen.clone().map_or_else(|| default_model(config, env), Ok)?;
                Model::find(config, &name)?.check_key(env).map(|()| name)?
            }
        };
        let ceiling = self.approval_ceiling(submission, config.approval)?;
        let current = current.unwrap_or(Settings {
            thinking: config.thinking.or(config.accounts.thinking),
            approval: config.approval.min(ceiling),
            ..Settings::default()
        });
        let approval = submission.approval.unwrap_or(current.approval);
        ensure!(approval <= ceiling, "from an agent's job, the approval mode cannot be above `{ceiling}`");
        let is_child = agent.is_some_and(|agent| agent.header.child.is_some());
        let task_bound = is_child || submission.task_bound.unwrap_or(current.task_bound);
        Ok(Settings { model, thinking: submission.thinking.or(current.thinking), approval, task_bound })
    }

    /// Keeps an agent from gaining rights, or children, by way of the command line.
    fn approval_ceiling(&self, submission: &Submission, configured: Approval) -> Result<Approval> {
        let Some(caller) = self.origin()?.calling_agent() else { return Ok(Approval::Auto) };
        let caller = Id::parse(caller).and_then(|id| self.host.agents.load(&id).ok());
        let is_run = submission.target.is_none() || submission.task_bound.is_some();
        let is_child = caller.as_ref().is_some_and(|caller| caller.header.child.is_some());
        ensure!(!(is_child && is_run), "a child agent cannot start agents; do the work yourself");
        let own = caller.map_or(configured, |caller| caller.approval());
        Ok(if submission.approval.is_some() { own.min(configured) } else { own })
    }
}

/// The environment to go on in, with the settings read afresh.
fn surroundings(
    agent: Option<&Agent>,
    origin: &Origin,
    submission: &Submission,
) -> Result<Arc<Surroundings>> {
    let kept = agent.and_then(|agent| {
        let in_project = || paths::project_of(&origin.cwd) == agent.header.project;
        let takes_over = submission.origin.is_some() && (submission.task_bound == Some(true) || in_project());
        agent.surroundings().filter(|_| !takes_over)
    });
    Surroundings::load(kept.map_or_else(|| origin.env.clone(), |kept| kept.env.clone()))
}

fn intent(
    mut text: String,
    submission: &Submission,
    origin: &Origin,
    surroundings: &Surroundings,
) -> Result<Intent> {
    if submission.typed && submission.selection.is_none() {
        if let Some(slash) = slash::parse(&text)? {
            return Ok(Intent::Slash(slash));
        }
        if let Some(command) = text.strip_prefix('!').map(str::trim).filter(|command| !command.is_empty()) {
            return Ok(Intent::Share(command.to_owned()));
        }
    }
    // A job could otherwise read, by way of a mention, what its agent would have to ask for.
    let mentions = if origin.calling_agent().is_some() { "" } else { &text };
    let mut attachments = attachments::mentioned(mentions, &origin.cwd, &surroundings.env)?;
    attachments.splice(
        0..0,
        submission.selection.as_ref().map(|selection| attachments::selected(selection, &origin.cwd)),
    );
    if let Some(verbatim) = &submission.verbatim {
        text = format!("{text}\n\n{}", crate::text::decode(verbatim)).trim().to_owned();
    }
    if text.trim().is_empty() && attachments.is_empty() {
        ensure!(submission.target.is_some() && submission.origin.is_some(), "the message is empty");
        return Ok(Intent::Nothing);
    }
    let size = text.len() + attachments.iter().map(|attachment| attachment.text.len()).sum::<usize>();
    ensure!(size <= LARGEST_MESSAGE, "the message is over 4 MiB; save it to a file and name that instead");
    Ok(Intent::Say(Message { text, attachments }))
}
