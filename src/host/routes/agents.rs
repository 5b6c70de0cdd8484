//! Requests that steer one conversation.

use anyhow::{Context, Result, bail};

use crate::{
    agent::Sender,
    host::{client::Client, conversation::Conversation, mcp, message, message::Intent, slash},
    journal::Message,
    library,
    provider::AgentEnv,
    rpc::{
        Answer, Checkout, Command, ErrorCode, Point, Sent, Standing,
        request::{
            AnswerQuestion, CompletePath, Configure, Fail, Fork, GoBack, Handle, Interrupt, ListCommands,
            SendMessage, Stop, Tree,
        },
    },
    text, tools,
};

impl Handle<SendMessage> for Client {
    async fn handle(
        &self,
        SendMessage { target, message: draft, origin, settings }: SendMessage,
    ) -> Result<Sent> {
        let (host, may_be_empty) = (&self.host, target.is_some() && origin.is_some());
        let mut conversation =
            Conversation::find(self, target.as_deref(), origin, settings.unwrap_or_default())?;
        let replaced = conversation.move_to_worktree();
        let intent = message::interpret(self, &conversation, &draft).await?;
        match &intent {
            Intent::Builtin(command, _) if command.starts_anew => {
                conversation =
                    Conversation::find(self, None, Some(conversation.origin), conversation.change)?;
            }
            Intent::Builtin(command, argument) => (command.configure)(argument, &mut conversation.change)?,
            Intent::Empty if !may_be_empty => bail!(ErrorCode::BadRequest.error("the message is empty")),
            _ => {}
        }
        if let (Some(agent), Intent::Say(_)) = (&conversation.existing, &intent) {
            agent.check_project()?;
        }
        conversation.has_message = matches!(intent, Intent::Say(_));
        let rival = conversation.has_message.then(|| conversation.rival(self)).flatten();
        if let (Some(rival), Some(Checkout::UnlessEdited)) = (&rival, conversation.change.checkout) {
            bail!(ErrorCode::Edited.error(rival));
        }
        let is_new = conversation.existing.is_none();
        let (agent, mut sent) = conversation.open(self).await?;
        if let Some(replaced) = replaced {
            host.board.set_standing(replaced.id(), |_| Standing::Dismissed);
        }
        // An agent must not gain a new budget by running `rouse send`.
        let sender = self.sender();
        let may_spend = match &intent {
            Intent::Builtin(command, _) => command.asks_model,
            Intent::Extension { .. } => true,
            // An extension may take the message, and send the idle agent another in its place.
            Intent::Say(_) => agent.root().state().is_over(),
            Intent::Shell(_) | Intent::Empty => false,
        };
        if may_spend && sender == Sender::Person {
            agent.renew_budget();
        }
        match intent {
            Intent::Say(Message { text, attachments }) => {
                sent.is_message = true;
                if let Some(text) = host.extensions.filter_input(&agent, text).await {
                    self.attend(&agent);
                    // The name comes from the words typed, and not from a prompt that they expand to.
                    host.name_after_task(&agent, &text::decode(&draft.text), || {
                        agent.send(Message { text, attachments }, draft.delivery, sender)
                    })?;
                } else {
                    agent.list();
                }
                if is_new
                    && let Some(note) =
                        library::untrusted_note(&conversation.env.config, &agent.header.project)
                {
                    agent.note(note);
                }
                if let Some(rival) = rival {
                    agent.note(format!("{rival} too. `rouse run --worktree` gives an agent its own."));
                }
            }
            Intent::Shell(command) => {
                host.worktrees.enter(&agent, &self.gone).await?;
                tools::share_command(&host.services, &agent, &conversation.env, command)?
            }
            Intent::Empty => {}
            Intent::Builtin(command, argument) => {
                (command.run)(slash::Invocation {
                    host,
                    agent: &agent,
                    argument: &argument,
                    sent: &mut sent,
                })
                .await?;
            }
            // An extension's command may take long, and the prompt's next message must not wait for it.
            Intent::Extension { name, argument } if draft.typed => {
                let extensions = host.extensions.clone();
                // The user must see each failure, even if it is the same as the last.
                agent.forget_warnings();
                host.agents.spawn_awaited(async move {
                    match extensions.run_command(&agent, &name, argument).await {
                        Ok(Some(text)) => agent.note(text),
                        Ok(None) => {}
                        Err(error) => agent.warn(format!("/{name}: {error:#}")),
                    }
                });
            }
            Intent::Extension { name, argument } => {
                let running = host.extensions.run_command(&agent, &name, argument);
                let ended = self.interrupted.run_until_cancelled(running).await;
                sent.output = ended.transpose().with_context(|| format!("/{name}"))?.flatten();
            }
        }
        // If the host dies after this reply, its successor has to find the agent by itself.
        host.board.save_listed().await;
        Ok(sent)
    }
}

impl Handle<Configure> for Client {
    async fn handle(&self, Configure { target, origin, settings }: Configure) -> Result<Sent> {
        Ok(Conversation::find(self, target.as_deref(), Some(origin), settings)?.open(self).await?.1)
    }
}

impl Handle<GoBack> for Client {
    async fn handle(&self, GoBack { agent, point }: GoBack) -> Result<Sent> {
        let (agent, mut sent) = self.open(&agent).await?;
        slash::go_back(&agent, point, &mut sent).await?;
        Ok(sent)
    }
}

impl Handle<Fork> for Client {
    async fn handle(&self, Fork { agent, point }: Fork) -> Result<Sent> {
        let (agent, mut sent) = self.open(&agent).await?;
        slash::fork(&self.host, &agent, Some(point), &mut sent)?;
        Ok(sent)
    }
}

impl Handle<Interrupt> for Client {
    async fn handle(&self, _: Interrupt) -> Result<()> {
        self.interrupted.cancel();
        Ok(())
    }
}

impl Handle<Stop> for Client {
    async fn handle(&self, Stop { agent, work }: Stop) -> Result<Vec<String>> {
        let agent = self.agent(agent.as_str())?;
        let undelivered = if self.is_user() { agent.stop_for_user() } else { agent.stop() };
        agent.stop_commands();
        if work {
            agent.end_all_work().await;
        }
        Ok(undelivered)
    }
}

impl Handle<Fail> for Client {
    async fn handle(&self, Fail { agent, error }: Fail) -> Result<()> {
        self.agent(agent.as_str())?.fail(error);
        Ok(())
    }
}

impl Handle<AnswerQuestion> for Client {
    async fn handle(&self, AnswerQuestion { agent, question, answer }: AnswerQuestion) -> Result<()> {
        // A job may decline, because a `rouse run` inside one has to refuse its own agent's questions.
        if !matches!(answer, Answer::Decline { .. }) {
            self.require_user("answer a question, except to decline it")?;
        }
        self.agent(agent.as_str())?.answer(question, answer)
    }
}

impl Handle<Tree> for Client {
    async fn handle(&self, Tree { agent }: Tree) -> Result<Vec<Point>> {
        Ok(self.agent(agent.as_str())?.tree())
    }
}

impl Handle<CompletePath> for Client {
    async fn handle(&self, CompletePath { cwd, query }: CompletePath) -> Result<Vec<String>> {
        let env = &self.origin()?.env;
        // A mistake in the settings is reported when the message is sent.
        let settings = AgentEnv::for_project(env.clone(), &self.project_of(&cwd)?, false);
        let resources = settings.map(|it| mcp::mentions(&it.config, &query)).unwrap_or_default();
        Ok([self.paths.complete(query, &cwd, env).await?, resources].concat())
    }
}

impl Handle<ListCommands> for Client {
    async fn handle(&self, ListCommands { agent, cwd }: ListCommands) -> Result<Vec<Command>> {
        let agent = agent.map(|agent| self.agent(agent.as_str())).transpose()?;
        let env = match agent.as_ref().and_then(|agent| agent.env()) {
            Some(env) => env,
            None => AgentEnv::for_project(self.origin()?.env.clone(), &self.project_of(&cwd)?, false)?,
        };
        Ok(slash::list(&self.host, agent.as_ref(), &env).await)
    }
}
