//! From what a person submits to a message, a command, or a line typed into a job.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;

use super::{
    Subject, attachments,
    attachments::{Mentioned, Sources},
    client::Client,
    slash::{Meaning, Slash},
};
use crate::{
    agent::{Agent, Sender},
    config::{Approval, paths},
    id::Id,
    journal::{Message, Settings, check_message_size},
    library,
    provider::AgentEnv,
    rpc::{Origin, Sent, Submission},
    tools,
};

/// What the text of a submission asks for.
enum Intent {
    /// With the files that it shows the agent, and their fingerprints.
    Say(Message, Vec<(PathBuf, String)>),
    Share(String),
    /// Only the settings change.
    Nothing,
    Slash(Slash),
}

impl Client {
    pub(super) async fn submit(&self, mut submission: Submission) -> Result<Sent> {
        let (host, text) = (&self.host, submission.text.to_str_lossy().into_owned());
        let existing = match submission.target.as_deref().map(|target| self.find(target)).transpose()? {
            Some(Subject::Agent(agent)) => Some(agent),
            Some(Subject::Job(job)) => {
                job.type_in(text, vec!["Enter".into()]).await?;
                return Ok(Sent { id: job.record.id.clone(), since: 0, output: None, draft: None });
            }
            None => None,
        };

        let origin = &submission.origin.clone().map_or_else(|| self.origin().cloned(), Ok)?;
        ensure!(origin.cwd.is_dir(), "the directory {} does not exist", origin.cwd.display());
        self.check_code(&submission)?;
        let agent_env = agent_env(existing.as_ref(), origin, &submission)?;
        let intent = self.intent(text, existing.as_ref(), &submission, origin, &agent_env).await?;
        if let Intent::Slash(slash) = &intent {
            slash.amend(&mut submission);
            self.check_code(&submission)?;
        }
        let settings = self.settings(existing.as_deref(), &submission, &agent_env)?;

        let before = existing.as_ref().map(|agent| agent.settings());
        let loads_other_code = before
            .as_ref()
            .is_some_and(|old| (old.trust, &old.extensions) != (settings.trust, &settings.extensions));
        let agent = existing.map_or_else(
            || host.agents.create(paths::resolve(&origin.cwd), self.editor().is_some(), settings.clone()),
            Ok,
        )?;
        let mut sent = Sent { id: agent.id().clone(), since: agent.leaf(), output: None, draft: None };
        agent.configure(settings)?;
        agent.supply(agent_env.clone());
        self.editor().inspect(|editor| host.editors.messaged(editor, agent.root().id()));
        if loads_other_code && !matches!(intent, Intent::Slash(Slash::Trust(_))) {
            host.extensions.reload(&agent).await.problems.into_iter().for_each(|problem| agent.warn(problem));
        }
        host.extensions.prepare(&agent).await;

        match intent {
            Intent::Say(Message { text, attachments }, seen) => {
                if let Some(text) = host.extensions.filter_input(&agent, text).await {
                    seen.into_iter()
                        .try_for_each(|(path, fingerprint)| tools::see(&agent, &path, fingerprint))?;
                    agent.send(Message { text, attachments }, submission.delivery, Sender::Person)?;
                }
                let withheld = before
                    .is_none()
                    .then(|| library::untrusted_note(&agent_env.config, &agent.header.project));
                withheld.flatten().into_iter().for_each(|note| agent.note(note));
            }
            Intent::Share(command) => tools::share_command(&host.services, &agent, &agent_env, command)?,
            Intent::Nothing => {}
            // It may take long, and the prompt's next message must not wait for it.
            Intent::Slash(Slash::Extension { name, argument }) if submission.typed => {
                let extensions = host.extensions.clone();
                tokio::spawn(async move {
                    match extensions.run_command(&agent, &name, argument).await {
                        Ok(said) => said.into_iter().for_each(|text| agent.note(text)),
                        Err(error) => agent.warn(format!("/{name}: {error:#}")),
                    }
                });
            }
            Intent::Slash(slash) => slash.run(host, &agent, &mut sent).await?,
        }
        Ok(sent)
    }

    async fn intent(
        &self,
        text: String,
        agent: Option<&Arc<Agent>>,
        submission: &Submission,
        origin: &Origin,
        agent_env: &AgentEnv,
    ) -> Result<Intent> {
        let is_bare = submission.selection.is_none() && submission.verbatim.is_none();
        let shared = text.strip_prefix('!').map(str::trim).filter(|command| !command.is_empty());
        if let Some(command) = shared.filter(|_| submission.typed && is_bare) {
            return Ok(Intent::Share(command.to_owned()));
        }
        let message =
            match self.host.interpret(&text, agent, &agent_env.config, &submission.extensions).await? {
                Some(Meaning::Command(slash)) if is_bare => return Ok(Intent::Slash(slash)),
                Some(Meaning::Unknown(name)) if submission.typed && is_bare => {
                    bail!(
                        "there is no command /{name}; /help lists them, and a leading space sends it as text"
                    )
                }
                Some(Meaning::Message(message)) => message,
                _ => Message::plain(text),
            };
        let (files, context) = (&*self.host.services.files, &submission.context);
        let sources = Sources {
            cwd: &origin.cwd,
            env: &agent_env.variables,
            files,
            agent: agent.map(|agent| agent.id()),
            context,
        };
        // A job could otherwise read, by way of a mention, what its agent would have to ask for.
        let mentioned = match origin.calling_agent() {
            None => sources.mentioned(&message.text).await?,
            Some(_) => Mentioned::default(),
        };
        complete(message, mentioned, submission, origin)
    }

    /// Keeps an agent from having code of its choice loaded, by way of the command line.
    fn check_code(&self, submission: &Submission) -> Result<()> {
        let loads_code = submission.trust == Some(true) || !submission.extensions.is_empty();
        ensure!(
            !loads_code || self.origin()?.calling_agent().is_none(),
            "an agent's job can neither trust a project nor add an extension"
        );
        Ok(())
    }

    /// The settings that the submission leaves the agent with.
    fn settings(
        &self,
        agent: Option<&Agent>,
        submission: &Submission,
        agent_env: &AgentEnv,
    ) -> Result<Settings> {
        let config = &agent_env.config;
        let current = agent.map(Agent::settings);
        let model = match (&submission.model, &current) {
            (None, Some(current)) => current.model.clone(),
            (chosen, _) => {
                let name = chosen.clone().map_or_else(|| agent_env.default_model(), Ok)?;
                agent_env.usable_model(&name)?.name
            }
        };
        let ceiling = self.approval_ceiling(submission, config.approval)?;
        let current = current.unwrap_or(Settings {
            thinking: config.thinking.or(agent_env.providers.picked_thinking),
            approval: config.approval.min(ceiling),
            ..Settings::default()
        });
        let approval = submission.approval.unwrap_or(current.approval);
        ensure!(approval <= ceiling, "from an agent's job, the approval mode cannot be above `{ceiling}`");
        let is_child = agent.is_some_and(|agent| agent.header.child.is_some());
        let task_bound = is_child || submission.task_bound.unwrap_or(current.task_bound);
        let added = submission.extensions.iter().filter(|path| !current.extensions.contains(path));
        Ok(Settings {
            model,
            thinking: submission.thinking.or(current.thinking),
            approval,
            task_bound,
            trust: submission.trust.unwrap_or(current.trust),
            extensions: current.extensions.iter().chain(added).cloned().collect(),
        })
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
fn agent_env(agent: Option<&Arc<Agent>>, origin: &Origin, submission: &Submission) -> Result<Arc<AgentEnv>> {
    let project = paths::project_of(&origin.cwd);
    let Some(agent) = agent else {
        return AgentEnv::for_project(origin.env.clone(), &project, submission.trust == Some(true));
    };
    let takes_over = submission.origin.is_some()
        && (submission.task_bound == Some(true) || project == agent.header.project);
    let old = agent.env();
    let env = old.as_ref().filter(|_| !takes_over).map_or(&origin.env, |old| &old.variables).clone();
    let is_vouched_for = submission.trust.unwrap_or_else(|| agent.root().settings().trust);
    AgentEnv::for_project(env, &agent.header.project, is_vouched_for).or_else(|error| {
        let warning = format!("{error:#}; the settings stay as they were");
        old.inspect(|_| agent.warn(warning)).ok_or(error)
    })
}

/// Adds to a message all that goes along with it.
fn complete(
    message: Message,
    mentioned: Mentioned,
    submission: &Submission,
    origin: &Origin,
) -> Result<Intent> {
    let Message { mut text, mut attachments } = message;
    attachments
        .extend(submission.selection.as_ref().map(|selection| attachments::selected(selection, &origin.cwd)));
    attachments.extend(mentioned.attachments);
    if let Some(verbatim) = &submission.verbatim {
        text = format!("{text}\n\n{}", crate::text::decode(verbatim)).trim().to_owned();
    }
    if text.trim().is_empty() && attachments.is_empty() {
        ensure!(submission.target.is_some() && submission.origin.is_some(), "the message is empty");
        return Ok(Intent::Nothing);
    }
    let size = text.len() + attachments.iter().map(|attachment| attachment.text.len()).sum::<usize>();
    check_message_size(size)?;
    Ok(Intent::Say(Message { text, attachments }, mentioned.seen))
}
