//! Asking a person for approval, for as long as that takes.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use super::{Agent, Call};
use crate::rpc::{Answer, Question};

pub struct Pending {
    pub question: Question,
    answer: oneshot::Sender<Answer>,
}

/// What came of a question.
pub enum Asked {
    Answered(Answer),
    /// The approval mode or the grants changed, so the call must be judged afresh.
    RulesChanged,
    /// It will not be answered, for this reason.
    Withdrawn(&'static str),
}

impl Call {
    /// `question.id` is assigned here.
    pub async fn ask(&self, mut question: Question) -> Asked {
        let agent = &self.agent;
        // Random, so that an answer meant for an earlier host approves nothing.
        let id = fastrand::u32(..i32::MAX.cast_unsigned());
        question.id = id;
        let (answer, answered) = oneshot::channel();
        let mut mode = agent.family.approval.subscribe();
        let spoke = agent.update(|core| {
            core.questions.push(Pending { question, answer });
            core.person_spoke
        });
        let asked = tokio::select! {
            biased;
            () = self.stop.cancelled() => Asked::Withdrawn("the user stopped the turn"),
            Ok(answer) = answered => Asked::Answered(answer),
            _ = mode.changed() => Asked::RulesChanged,
            () = agent.until(|core| core.person_spoke != spoke) => {
                Asked::Withdrawn("the user sent a message instead of approving it")
            }
            () = agent.agents.suspending.cancelled() => {
                Asked::Withdrawn("rouse restarted before the user answered; make the call again")
            }
        };
        agent.update(|core| core.questions.retain(|pending| pending.question.id != id));
        asked
    }
}

impl Agent {
    /// Has the family's waiting calls judged afresh.
    pub fn rejudge(&self) {
        self.family.approval.send_modify(|_| ());
    }

    pub fn answer(self: &Arc<Self>, question: u32, answer: Answer) -> Result<()> {
        let pending = self
            .update(|core| core.questions.extract_if(.., |pending| pending.question.id == question).next());
        let sent = pending.and_then(|pending| pending.answer.send(answer).ok());
        sent.context("that question is no longer waiting")
    }
}
