//! The approval questions of an agent and its children, taken one at a time.

use std::{collections::BTreeMap, slice};

use crate::{
    id::Id,
    rpc::{Answer, Event, Question, Request, Row},
};

pub struct Questions {
    agent: Id,
    askers: BTreeMap<Id, Row>,
    /// The question that the user has been shown, and who asks it.
    shown: Option<(Id, Question)>,
}

impl Questions {
    pub fn of(agent: Id) -> Self {
        Self { agent, askers: BTreeMap::new(), shown: None }
    }

    /// Returns a question when it becomes the one to answer.
    pub fn update(&mut self, event: &Event) -> Option<(&Row, &Question)> {
        for row in
            rows(event).iter().filter(|row| row.id == self.agent || row.owner.as_ref() == Some(&self.agent))
        {
            match row.agent() {
                Some(agent) if !agent.questions.is_empty() => self.askers.insert(row.id.clone(), row.clone()),
                _ => self.askers.remove(&row.id),
            };
        }
        let mut waiting = self.askers.values().flat_map(|row| {
            row.agent().into_iter().flat_map(|agent| &agent.questions).map(move |question| (row, question))
        });
        if waiting
            .clone()
            .any(|(_, question)| self.shown.as_ref().is_some_and(|(_, shown)| shown.id == question.id))
        {
            return None;
        }
        let next = waiting.next();
        self.shown = next.map(|(row, question)| (row.id.clone(), question.clone()));
        next
    }

    pub fn is_waiting(&self) -> bool {
        self.shown.is_some()
    }

    /// The request for a line that answers the question shown: `y`, `a`, or `n` and a reason.
    pub fn answer(&self, line: &str) -> Option<Request> {
        let (agent, question) = self.shown.as_ref()?;
        let (word, reason) = line
            .trim()
            .split_once([' ', ',', ':'])
            .map_or((line.trim(), None), |(word, rest)| (word, Some(rest)));
        let answer = match (word.to_lowercase().as_str(), reason) {
            ("y" | "yes", None) => Answer::Once,
            ("a" | "always", None) if !question.always.is_empty() => Answer::Always,
            ("n", reason) | ("no", reason @ None) => {
                Answer::No { reason: reason.map(|reason| reason.trim().to_owned()) }
            }
            _ => return None,
        };
        Some(Request::Answer { agent: agent.clone(), question: question.id, answer })
    }
}

/// The rows that an event carries.
pub fn rows(event: &Event) -> &[Row] {
    match event {
        Event::Rows { rows } => rows,
        Event::Row { row } | Event::Transcript { row, .. } => slice::from_ref(row),
        _ => &[],
    }
}
