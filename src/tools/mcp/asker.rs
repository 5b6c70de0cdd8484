//! Brings a server's questions and progress to an agent's user.

use std::{collections::VecDeque, sync::Arc};

use async_trait::async_trait;
use tokio::sync::watch;

use crate::{
    agent::Agent,
    mcp::Attendant,
    rpc::{Answer, Question},
};

const KEPT_LINES: usize = 20;

pub struct Asker {
    /// `None` before a conversation has begun.
    agent: Option<Arc<Agent>>,
    /// The latest lines of progress.
    pub(super) progress: watch::Sender<VecDeque<String>>,
}

impl Asker {
    pub fn new(agent: Option<Arc<Agent>>) -> Self {
        Self { agent, progress: watch::Sender::default() }
    }
}

#[async_trait]
impl Attendant for Asker {
    fn progress(&self, line: String) {
        self.progress.send_modify(|lines| {
            lines.push_back(line);
            lines.drain(..lines.len().saturating_sub(KEPT_LINES));
        });
    }

    async fn ask(&self, question: Question) -> Option<Answer> {
        let agent = self.agent.as_ref().filter(|agent| agent.is_attended())?;
        let mut question = agent.ask(question);
        tokio::select! {
            answer = question.answer() => answer,
            // A chat's question waits for the user to come back, but one under `rouse run` would hang a script.
            () = agent.unattended(), if agent.root().settings().task_bound => None,
        }
    }
}
