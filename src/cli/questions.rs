//! The questions of an agent and its children, taken one at a time.

use std::{collections::BTreeMap, slice};

use crate::{
    id::Id,
    rpc::{
        ALLOW_ALWAYS, ALLOW_ONCE, Answer, Event, Question, QuestionOption, RENEW_BUDGET, Row, Topic,
        request::AnswerQuestion,
    },
};

pub struct Questions {
    agent: Id,
    askers: BTreeMap<Id, Row>,
    /// The question that the user has been shown, and the agent that asks it.
    shown: Option<(Id, Question)>,
}

impl Questions {
    pub fn of(agent: Id) -> Self {
        Self { agent, askers: BTreeMap::new(), shown: None }
    }

    /// Takes in an event's rows. Returns a question and its agent if the user should now be shown that
    /// question.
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

    pub fn shown(&self) -> Option<&Question> {
        self.shown.as_ref().map(|(_, question)| question)
    }

    /// The request that answers the shown question with `line`, or `None` if `line` is not a valid answer.
    pub fn answer(&self, line: &str) -> Option<AnswerQuestion> {
        let (agent, question) = self.shown.as_ref()?;
        let answer = parse_answer(question, line).filter(|answer| question.accepts(answer))?;
        Some(AnswerQuestion { agent: agent.clone(), question: question.id, answer })
    }
}

/// Says what can be typed to answer a question.
pub fn hint(question: &Question) -> String {
    match &question.topic {
        Topic::Approval { .. } => {
            let always = question.options.iter().find(|option| option.id == ALLOW_ALWAYS);
            let always = always.map(|option| format!(" · a: {}", option.label)).unwrap_or_default();
            format!("y: once · n [reason]: no{always}")
        }
        Topic::Choice { .. } if consent(question).is_some() => "y · n · a number".to_owned(),
        Topic::Choice { .. } => "a number · n: none of them".to_owned(),
        Topic::Open { .. } if question.options.is_empty() => "your answer".to_owned(),
        Topic::Open { .. } => "a number, or your own answer".to_owned(),
        Topic::Input { default: Some(default), .. } => format!("your answer · Enter alone: {default}"),
        Topic::Input { default: None, .. } => "your answer · Enter alone: no answer".to_owned(),
    }
}

pub fn parse_answer(question: &Question, line: &str) -> Option<Answer> {
    let line = line.trim();
    let option = |id: &str| Some(Answer::Option { id: id.to_owned() });
    let (word, reason) =
        line.split_once([' ', ',', ':']).map_or((line, None), |(word, rest)| (word, Some(rest)));
    let numbered = line.parse::<usize>().ok().and_then(|number| question.options.get(number.checked_sub(1)?));
    match (&question.topic, word.to_lowercase().as_str(), reason) {
        (Topic::Input { default, .. }, "", None) => {
            Some(default.clone().map_or(Answer::Decline { reason: None }, |text| Answer::Text { text }))
        }
        (Topic::Input { .. }, ..) => Some(Answer::Text { text: line.to_owned() }),
        (Topic::Open { .. }, ..) => match numbered {
            Some(picked) => option(&picked.id),
            None => (!line.is_empty()).then(|| Answer::Text { text: line.to_owned() }),
        },
        (Topic::Approval { .. }, "y" | "yes", None) => option(ALLOW_ONCE),
        (Topic::Approval { .. }, "a" | "always", None) => option(ALLOW_ALWAYS),
        (_, "n", reason) | (Topic::Approval { .. }, "no", reason @ None) => {
            Some(Answer::Decline { reason: reason.map(|reason| reason.trim().to_owned()) })
        }
        (Topic::Approval { .. }, ..) => None,
        (Topic::Choice { .. }, word, reason) => {
            let named = || question.options.iter().find(|option| option.label.eq_ignore_ascii_case(line));
            match (numbered.or_else(named), word, reason) {
                (Some(picked), ..) => option(&picked.id),
                (None, "y" | "yes", None) => option(&consent(question)?.id),
                (None, "no", None) => Some(Answer::Decline { reason: None }),
                _ => None,
            }
        }
    }
}

/// The option that `y` stands for, if the question is one of yes or no.
fn consent(question: &Question) -> Option<&QuestionOption> {
    question
        .options
        .iter()
        .find(|option| option.label.eq_ignore_ascii_case("yes") || option.id == RENEW_BUDGET)
}

/// The rows that an event carries.
pub fn rows(event: &Event) -> &[Row] {
    match event {
        Event::Rows { rows } => rows,
        Event::Row { row } | Event::Transcript { row, .. } => slice::from_ref(row),
        _ => &[],
    }
}
