//! rouse's own slash commands. They run in the host, so they are the same in every client.

use std::{fs::File, io::Write, str::FromStr, sync::Arc};

use anyhow::{Context, Result, bail};
use futures::{FutureExt, future::BoxFuture};
use strum::VariantNames;

use super::Host;
use crate::{
    agent::Agent,
    config::{Approval, Config, Thinking},
    id::EntryId,
    journal::Settings,
    library::{Skill, Template, trust},
    provider::known_models,
    rpc::{Command, Point, Sent, SettingsChange, request::Callers},
    text,
};

pub struct Builtin {
    name: &'static str,
    help: &'static str,
    /// Who may run the command.
    pub callers: Callers,
    /// The words that complete its argument.
    arguments: fn() -> Vec<&'static str>,
    /// Turns the argument into the same change of settings that a flag would make, so that one check covers
    /// both. This runs before the agent is started, which lets `/model` give a new agent its first model.
    pub configure: fn(&str, &mut SettingsChange) -> Result<()>,
    pub run: for<'a> fn(Invocation<'a>) -> BoxFuture<'a, Result<()>>,
}

pub struct Invocation<'a> {
    pub host: &'a Host,
    pub agent: &'a Arc<Agent>,
    pub argument: &'a str,
    /// Takes whatever the client should show or do that the transcript does not show.
    pub sent: &'a mut Sent,
}

const PLAIN: Builtin = Builtin {
    name: "",
    help: "",
    callers: Callers::Anyone,
    arguments: Vec::new,
    configure: |_, _| Ok(()),
    run: |_| async { Ok(()) }.boxed(),
};

static BUILTINS: &[Builtin] = &[
    Builtin {
        name: "approval",
        help: "Show or set what needs approval",
        arguments: || Approval::VARIANTS.to_vec(),
        configure: |argument, change| set(&mut change.approval, argument, one_of),
        run: |it| show(it, |settings| format!("Approval: {}", settings.approval)).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "model",
        help: "Show or set the model, as provider/model",
        arguments: || known_models().collect(),
        configure: |argument, change| set(&mut change.model, argument, |name| Ok(name.to_owned())),
        run: |it| show(it, |settings| format!("Model: {}", settings.model)).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "thinking",
        help: "Show or set the thinking level",
        arguments: || Thinking::VARIANTS.to_vec(),
        configure: |argument, change| set(&mut change.thinking, argument, one_of),
        run: |it| show(it, describe_thinking).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "compact",
        help: "Summarise the conversation so far, with an optional focus",
        run: |it| async move { it.agent.compact(it.argument.to_owned()) }.boxed(),
        ..PLAIN
    },
    Builtin {
        name: "export",
        help: "Write the transcript to a markdown file",
        run: |it| export(it).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "tree",
        help: "Show the branches, or go back to a point",
        run: |it| tree(it).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "fork",
        help: "Carry on in a new agent, from here or from a point",
        run: |it| async move { fork(it.agent, it.point()?, it.sent) }.boxed(),
        ..PLAIN
    },
    Builtin {
        name: "undo",
        help: "Restore the files to before the last message, or to a point",
        callers: Callers::User,
        run: |it| undo(it).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "reload",
        help: "Load extensions, skills, prompts and settings afresh",
        run: |it| reload(it).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "trust",
        help: "Load this project's own settings, extensions and skills",
        callers: Callers::User,
        arguments: || vec!["off"],
        run: |it| set_trust(it).boxed(),
        ..PLAIN
    },
    Builtin { name: "help", help: "List the commands", run: |it| help(it).boxed(), ..PLAIN },
];

pub fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|command| command.name == name)
}

/// These commands, then those of extensions, prompts and skills. Where two share a name, the first is the one run.
pub async fn list(host: &Host, agent: Option<&Arc<Agent>>, config: &Config) -> Vec<Command> {
    let builtins = BUILTINS.iter().map(|command| Command {
        name: command.name.to_owned(),
        description: command.help.to_owned(),
        arguments: (command.arguments)().into_iter().map(str::to_owned).collect(),
    });
    let plain = |name, description| Command { name, description, arguments: Vec::new() };
    let mut all: Vec<Command> = builtins.collect();
    all.extend(host.extensions.commands(agent, config, &[]).await);
    all.extend(Template::all(config).into_iter().flatten().map(|it| plain(it.name, it.description)));
    all.extend(
        Skill::all(config)
            .into_iter()
            .flatten()
            .map(|it| plain(format!("skill:{}", it.name), it.description)),
    );
    all
}

/// Parses a word as one of an enum's variants.
pub fn one_of<T: FromStr + VariantNames>(word: &str) -> Result<T> {
    word.parse().ok().with_context(|| format!("`{word}` is not one of {}", T::VARIANTS.join(", ")))
}

impl Invocation<'_> {
    fn point(&self) -> Result<Option<EntryId>> {
        (!self.argument.is_empty())
            .then(|| self.argument.parse())
            .transpose()
            .context("give a point's number; /tree lists them")
    }
}

fn set<T>(setting: &mut Option<T>, argument: &str, parse: fn(&str) -> Result<T>) -> Result<()> {
    if !argument.is_empty() {
        *setting = Some(parse(argument)?);
    }
    Ok(())
}

/// With no argument, a command that changes a setting shows it instead. A change shows in the transcript.
async fn show(it: Invocation<'_>, describe: fn(&Settings) -> String) -> Result<()> {
    it.sent.output = it.argument.is_empty().then(|| describe(&it.agent.settings()));
    Ok(())
}

fn describe_thinking(settings: &Settings) -> String {
    format!("Thinking: {}", settings.thinking.map_or("default".into(), |level| level.to_string()))
}

async fn export(Invocation { agent, argument, sent, .. }: Invocation<'_>) -> Result<()> {
    // Only the agent's own earlier export, which has the default name, may be replaced.
    let (file, create): (_, fn(_) -> _) = match argument {
        "" => (agent.locate(&format!("rouse-{}.md", agent.id())), File::create),
        path => (agent.locate(path), File::create_new),
    };
    (create(file.clone()).and_then(|mut created| created.write_all(agent.markdown().as_bytes())))
        .with_context(|| format!("cannot write {}", file.display()))?;
    sent.output = Some(format!("Wrote {}", file.display()));
    Ok(())
}

async fn tree(it: Invocation<'_>) -> Result<()> {
    if let Some(point) = it.point()? {
        return go_back(it.agent, point, it.sent).await;
    }
    let line = |point: &Point| {
        let (indent, here) = ("  ".repeat(point.depth), if point.is_current { '*' } else { ' ' });
        format!("{here}{:>4} {indent}{}: {}", point.id, point.kind, text::headline(&point.text, 70))
    };
    it.sent.output = Some(it.agent.tree().iter().map(line).collect::<Vec<_>>().join("\n"));
    Ok(())
}

pub async fn go_back(agent: &Arc<Agent>, point: EntryId, sent: &mut Sent) -> Result<()> {
    let landing = agent.landing(point)?;
    let undelivered = agent.jump(landing.entry).await?;
    let texts: Vec<String> = landing.draft.into_iter().chain(undelivered).collect();
    sent.draft = (!texts.is_empty()).then(|| texts.join("\n\n"));
    Ok(())
}

pub fn fork(agent: &Arc<Agent>, point: Option<EntryId>, sent: &mut Sent) -> Result<()> {
    let landing = point.map(|point| agent.landing(point)).transpose()?;
    let fork = agent.fork(landing.as_ref().map_or(agent.leaf(), |landing| landing.entry))?;
    let (output, draft) =
        (Some(format!("Forked as {}", fork.id())), landing.and_then(|landing| landing.draft));
    *sent = Sent { id: fork.id().clone(), since: fork.leaf(), output, draft };
    Ok(())
}

async fn undo(it: Invocation<'_>) -> Result<()> {
    it.sent.output = Some(it.host.services.reviews.undo(it.agent, it.point()?).await?);
    Ok(())
}

async fn reload(it: Invocation<'_>) -> Result<()> {
    it.sent.output = Some(it.host.extensions.reload(it.agent).await.to_string());
    Ok(())
}

async fn set_trust(Invocation { host, agent, argument, sent }: Invocation<'_>) -> Result<()> {
    let is_trusted = match argument {
        "" => true,
        "off" => false,
        _ => bail!("say /trust, or /trust off"),
    };
    let root = agent.root();
    trust::set(&host.state, &root.header.project, is_trusted)?;
    // From here on the stored answer alone decides, so that another conversation can take the trust back.
    root.configure(Settings { trust: false, ..root.settings() })?;
    host.reload(|other| other.header.project == root.header.project && other.id() != root.id()).await;
    sent.output = Some(host.extensions.reload(&root).await.to_string());
    Ok(())
}

async fn help(Invocation { host, agent, sent, .. }: Invocation<'_>) -> Result<()> {
    let commands = list(host, Some(agent), &agent.await_env().await.config).await;
    let line =
        |command: &Command| format!("/{:<10} {}", command.name, text::headline(&command.description, 80));
    sent.output = Some(commands.iter().map(line).collect::<Vec<_>>().join("\n"));
    Ok(())
}
