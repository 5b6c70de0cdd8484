//! Slash commands: rouse's own, the extensions', prompts and skills. They are the same in every client.

use std::{fs::File, io::Write, path::PathBuf, str::FromStr, sync::Arc};

use anyhow::{Context, Result, bail};
use strum::VariantNames;

use super::Host;
use crate::{
    agent::Agent,
    config::{Approval, Config, Thinking},
    id::EntryId,
    journal::{Attachment, Message, Settings},
    library::{Skill, Template, trust},
    provider::known_models,
    rpc::{Command, Point, Sent, Submission},
};

/// With no argument, a command that sets something shows it.
pub enum Slash {
    Approval(Option<Approval>),
    Model(Option<String>),
    Thinking(Option<Thinking>),
    Compact(String),
    Export(Option<String>),
    Fork(Option<EntryId>),
    Tree(Option<EntryId>),
    Undo(Option<EntryId>),
    Reload,
    Trust(bool),
    Help,
    Extension { name: String, argument: String },
}

/// What a line that starts with a slash turns out to be.
pub enum Meaning {
    Command(Slash),
    Message(Message),
    Unknown(String),
}

fn command(name: &str, description: &str, arguments: &[&str]) -> Command {
    Command {
        name: name.to_owned(),
        description: description.to_owned(),
        arguments: arguments.iter().map(|argument| (*argument).to_owned()).collect(),
    }
}

impl Host {
    /// Where two share a name, the first is meant. `extra` are the further extensions of an agent yet to start.
    pub async fn commands(
        &self,
        agent: Option<&Arc<Agent>>,
        config: &Config,
        extra: &[PathBuf],
    ) -> Vec<Command> {
        let mut all = vec![
            command("approval", "Show or set what needs approval", Approval::VARIANTS),
            command("model", "Show or set the model, as provider/model", &known_models().collect::<Vec<_>>()),
            command("thinking", "Show or set the thinking level", Thinking::VARIANTS),
            command("compact", "Summarise the conversation so far, with an optional focus", &[]),
            command("export", "Write the transcript to a markdown file", &[]),
            command("tree", "Show the branches, or go back to a point", &[]),
            command("fork", "Carry on in a new agent, from here or from a point", &[]),
            command("undo", "Restore the files to before the last message, or to a point", &[]),
            command("reload", "Load extensions, skills, prompts and settings afresh", &[]),
            command("trust", "Load this project's own settings, extensions and skills", &["off"]),
            command("help", "List the commands", &[]),
        ];
        all.extend(self.extensions.commands(agent, config, extra).await);
        all.extend(Template::all(config).iter().flatten().map(|it| command(&it.name, &it.description, &[])));
        let skills = Skill::all(config).into_iter().flatten();
        all.extend(skills.map(|skill| command(&format!("skill:{}", skill.name), &skill.description, &[])));
        all
    }

    /// `None` for a plain message, which may well start with a path.
    pub async fn interpret(
        &self,
        text: &str,
        agent: Option<&Arc<Agent>>,
        config: &Config,
        extra: &[PathBuf],
    ) -> Result<Option<Meaning>> {
        let Some(line) = text.strip_prefix('/') else { return Ok(None) };
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let rest = rest.trim();
        let argument = Some(rest).filter(|rest| !rest.is_empty());
        let point =
            || argument.map(str::parse).transpose().context("give a point's number; /tree lists them");
        Ok(Some(Meaning::Command(match name {
            "approval" => Slash::Approval(argument.map(choice).transpose()?),
            "model" => Slash::Model(argument.map(str::to_owned)),
            "thinking" => Slash::Thinking(argument.map(choice).transpose()?),
            "compact" => Slash::Compact(rest.to_owned()),
            "export" => Slash::Export(argument.map(str::to_owned)),
            "tree" => Slash::Tree(point()?),
            "fork" => Slash::Fork(point()?),
            "undo" => Slash::Undo(point()?),
            "reload" => Slash::Reload,
            "trust" if rest.is_empty() || rest == "off" => Slash::Trust(rest.is_empty()),
            "trust" => bail!("say /trust, or /trust off"),
            "help" => Slash::Help,
            _ if name.is_empty() || name.contains(['/', '*']) => return Ok(None),
            _ if self.extensions.commands(agent, config, extra).await.iter().any(|it| it.name == name) => {
                Slash::Extension { name: name.to_owned(), argument: rest.to_owned() }
            }
            _ => {
                let unknown = || (!name.contains('.')).then(|| Meaning::Unknown(name.to_owned()));
                return Ok(stored_message(text, name, rest, config).map(Meaning::Message).or_else(unknown));
            }
        })))
    }
}

fn stored_message(line: &str, name: &str, arguments: &str, config: &Config) -> Option<Message> {
    let Some(wanted) = name.strip_prefix("skill:") else {
        let template =
            Template::all(config).into_iter().flatten().find(|it| it.name.eq_ignore_ascii_case(name))?;
        return Some(Message::plain(template.expand(arguments)));
    };
    let skill =
        Skill::all(config).into_iter().flatten().find(|skill| skill.name.eq_ignore_ascii_case(wanted))?;
    let text =
        format!("Follow this skill.\n<skill path=\"{}\">\n{}\n</skill>", skill.file.display(), skill.body);
    Some(Message {
        text: line.to_owned(),
        attachments: vec![Attachment { label: name.to_owned(), text, image: None }],
    })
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
            Self::Trust(trust) => submission.trust = Some(*trust),
            _ => {}
        }
    }

    /// Fills in what the client is to show or do, where the transcript does not show it.
    pub async fn run(self, host: &Host, agent: &Arc<Agent>, sent: &mut Sent) -> Result<()> {
        let (settings, config) = (agent.settings(), &agent.await_env().await.config);
        sent.output = match self {
            Self::Approval(None) => Some(format!("Approval: {}", settings.approval)),
            Self::Model(None) => Some(format!("Model: {}", settings.model)),
            Self::Thinking(None) => Some(format!(
                "Thinking: {}",
                settings.thinking.map_or("default".into(), |level| level.to_string())
            )),
            Self::Approval(_) | Self::Model(_) | Self::Thinking(_) => None,
            Self::Help => {
                let commands = host.commands(Some(agent), config, &[]).await;
                let line =
                    |it: &Command| format!("/{:<10} {}", it.name, crate::text::headline(&it.description, 80));
                Some(commands.iter().map(line).collect::<Vec<_>>().join("\n"))
            }
            Self::Compact(focus) => agent.compact(focus).map(|()| None)?,
            Self::Export(path) => Some(export(agent, path)?),
            Self::Tree(None) => Some(agent.tree().iter().map(tree_line).collect::<Vec<_>>().join("\n")),
            Self::Tree(Some(point)) => {
                let landing = agent.landing(point)?;
                let unseen = agent.jump(landing.entry).await?;
                let draft = landing.draft.into_iter().chain(unseen).collect::<Vec<_>>().join("\n\n");
                sent.draft = Some(draft).filter(|draft| !draft.is_empty());
                None
            }
            Self::Fork(point) => {
                let landing = point.map(|point| agent.landing(point)).transpose()?;
                let fork = agent.fork(landing.as_ref().map_or(agent.leaf(), |landing| landing.entry))?;
                (sent.id, sent.since) = (fork.id().clone(), fork.leaf());
                sent.draft = landing.and_then(|landing| landing.draft);
                Some(format!("Forked as {}", fork.id()))
            }
            Self::Undo(point) => Some(host.services.reviews.undo(agent, point).await?),
            Self::Reload => Some(host.extensions.reload(agent).await.to_string()),
            Self::Trust(trusted) => {
                trust::set(&host.state, &agent.header.project, trusted)?;
                // From here on the stored answer alone decides, so that it can be taken back elsewhere.
                let root = agent.root();
                root.configure(Settings { trust: false, ..root.settings() })?;
                host.reload(|other| other.header.project == root.header.project && other.id() != root.id())
                    .await;
                Some(host.extensions.reload(&root).await.to_string())
            }
            Self::Extension { name, argument } => host.extensions.run_command(agent, &name, argument).await?,
        };
        Ok(())
    }
}

fn export(agent: &Agent, path: Option<String>) -> Result<String> {
    let file = agent.locate(path.as_deref().unwrap_or(&format!("rouse-{}.md", agent.id())));
    // Only its own earlier export may be replaced.
    let created = if path.is_some() { File::create_new(&file) } else { File::create(&file) };
    (created.and_then(|mut created| created.write_all(agent.markdown().as_bytes())))
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(format!("Wrote {}", file.display()))
}

fn tree_line(point: &Point) -> String {
    let (indent, here) = ("  ".repeat(point.depth), if point.is_current { '*' } else { ' ' });
    format!("{here}{:>4} {indent}{}: {}", point.id, point.kind, crate::text::headline(&point.text, 70))
}
