//! Slash commands, the same in the chat and in `rouse attach`.

use std::{str::FromStr, sync::Arc};

use anyhow::{Context, Result, bail};
use strum::VariantNames;

use crate::{
    agent::Agent,
    model::known_models,
    protocol::{Approval, Command, Submission, Thinking},
};

/// With no argument, a command that sets something shows it.
pub enum Slash {
    Approval(Option<Approval>),
    Model(Option<String>),
    Thinking(Option<Thinking>),
    Help,
}

pub fn commands() -> Vec<Command> {
    let command = |name: &str, description: &str, arguments: &[&str]| Command {
        name: name.to_owned(),
        description: description.to_owned(),
        arguments: arguments.iter().map(|argument| (*argument).to_owned()).collect(),
    };
    vec![
        command("approval", "Show or set what needs approval", Approval::VARIANTS),
        command("model", "Show or set the model, as provider/model", &known_models().collect::<Vec<_>>()),
        command("thinking", "Show or set the thinking level", Thinking::VARIANTS),
        command("help", "List the commands", &[]),
    ]
}

/// `None` for a message, which may well start with a path.
pub fn parse(text: &str) -> Result<Option<Slash>> {
    let Some(line) = text.strip_prefix('/') else { return Ok(None) };
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let argument = Some(argument.trim()).filter(|argument| !argument.is_empty());
    Ok(Some(match name {
        "approval" => Slash::Approval(argument.map(choice).transpose()?),
        "model" => Slash::Model(argument.map(str::to_owned)),
        "thinking" => Slash::Thinking(argument.map(choice).transpose()?),
        "help" => Slash::Help,
        _ if name.is_empty() || name.contains(['/', '.', '*']) => return Ok(None),
        _ => bail!("there is no command /{name}; /help lists them, and a leading space sends it as text"),
    }))
}

fn choice<T: FromStr + VariantNames>(word: &str) -> Result<T> {
    word.parse().ok().with_context(|| format!("`{word}` is not one of {}", T::VARIANTS.join(", ")))
}

impl Slash {
    /// Turns a change of settings into the same request that flags make, so that one check covers both.
    pub fn amend(&self, submission: &mut Submission) {
        match self {
            Self::Approval(mode) => submission.approval = *mode,
            Self::Model(model) => submission.model = model.clone(),
            Self::Thinking(level) => submission.thinking = *level,
            Self::Help => {}
        }
    }

    /// Returns what to show, where the transcript does not show it.
    pub fn run(self, agent: &Arc<Agent>) -> Option<String> {
        let settings = agent.settings();
        Some(match self {
            Self::Approval(None) => format!("Approval: {}", settings.approval),
            Self::Model(None) => format!("Model: {}", settings.model),
            Self::Thinking(None) => {
                format!("Thinking: {}", settings.thinking.map_or("default".into(), |level| level.to_string()))
            }
            Self::Help => {
                let lines = commands()
                    .into_iter()
                    .map(|command| format!("/{:<10} {}", command.name, command.description));
                lines.collect::<Vec<_>>().join("\n")
            }
            Self::Approval(_) | Self::Model(_) | Self::Thinking(_) => return None,
        })
    }
}
