//! rouse's own slash commands. They run in the host, so they are the same in every client.

use std::{fs, io::Write, str::FromStr, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use futures::{FutureExt, future::BoxFuture};
use strum::VariantNames;

use super::{Host, mcp, names};
use crate::{
    agent::Agent,
    config::{Approval, ThinkingChoice},
    id::EntryId,
    journal::Settings,
    library::{Skill, Template, trust},
    provider::AgentEnv,
    review::UndoOptions,
    rpc::{Command, Point, Selection, Sent, SettingsChange, request::Callers},
    text,
};

pub struct Builtin {
    pub name: &'static str,
    help: &'static str,
    /// Who may run the command.
    pub callers: Callers,
    /// True if the command makes requests to the model, and so gets a budget of its own as a message does.
    pub asks_model: bool,
    /// True if a prompt, a skill or an extension's command of the same name is run instead.
    pub gives_way: bool,
    /// True if the command runs in a new conversation, and not in the one that it was typed in.
    pub starts_anew: bool,
    /// The words that complete the command's argument.
    arguments: fn(&AgentEnv) -> Vec<String>,
    /// Turns the argument into the same change of settings that a flag would make, so that one check covers
    /// both. This runs before the agent is started, which lets `/model` give a new agent its first model.
    pub configure: fn(&str, &mut SettingsChange) -> Result<()>,
    pub run: for<'a> fn(Invocation<'a>) -> BoxFuture<'a, Result<()>>,
}

pub struct Invocation<'a> {
    pub host: &'a Host,
    pub agent: &'a Arc<Agent>,
    pub argument: &'a str,
    /// The reply to the client, for output that does not belong in the transcript.
    pub sent: &'a mut Sent,
}

const PLAIN: Builtin = Builtin {
    name: "",
    help: "",
    callers: Callers::Anyone,
    asks_model: false,
    gives_way: false,
    starts_anew: false,
    arguments: |_| Vec::new(),
    configure: |_, _| Ok(()),
    run: |_| async { Ok(()) }.boxed(),
};

static BUILTINS: &[Builtin] = &[
    Builtin {
        name: "approval",
        help: "Show or set what needs approval",
        arguments: |_| words(Approval::VARIANTS),
        configure: |argument, change| set(&mut change.approval, argument, one_of),
        run: |invocation| show(invocation, |settings| format!("Approval: {}", settings.approval)).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "model",
        help: "Show or set the model, as provider/model",
        arguments: |env| env.providers.known_models(),
        configure: |argument, change| set(&mut change.model, argument, |name| Ok(name.to_owned())),
        run: |invocation| show(invocation, |settings| format!("Model: {}", settings.model)).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "thinking",
        help: "Show or set the thinking level",
        arguments: |_| words(ThinkingChoice::VARIANTS),
        configure: |argument, change| set(&mut change.thinking, argument, one_of),
        run: |invocation| show(invocation, describe_thinking).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "compact",
        help: "Summarise the conversation so far, with an optional focus",
        asks_model: true,
        run: |invocation| async move { invocation.agent.compact(invocation.argument.to_owned()) }.boxed(),
        ..PLAIN
    },
    Builtin {
        name: "context",
        help: "Show what fills the model's window",
        gives_way: true,
        run: |invocation| context(invocation).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "name",
        help: "Show or set this conversation's name",
        gives_way: true,
        run: |invocation| name(invocation).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "new",
        help: "Start a new conversation, with an optional name",
        gives_way: true,
        starts_anew: true,
        run: |invocation| new(invocation).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "export",
        help: "Write the transcript to a markdown file",
        run: |invocation| export(invocation).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "tree",
        help: "Show the branches, or go back to a point",
        run: |invocation| tree(invocation).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "fork",
        help: "Carry on in a new agent, from here or from a point",
        run: |invocation| {
            async move { fork(invocation.host, invocation.agent, invocation.point()?, invocation.sent) }
                .boxed()
        },
        ..PLAIN
    },
    Builtin {
        name: "undo",
        help: "Take back the last turn's changes, or restore the files to a point",
        arguments: |_| words(&["all"]),
        callers: Callers::User,
        run: |invocation| undo(invocation).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "redo",
        help: "Take back the last undo",
        callers: Callers::User,
        run: |invocation| redo(invocation).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "apply",
        help: "Bring the changes in this agent's worktree into the project",
        arguments: |_| words(&["commits", "rebase"]),
        callers: Callers::User,
        gives_way: true,
        run: |invocation| apply(invocation).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "reload",
        help: "Load extensions, skills, prompts and settings afresh",
        run: |invocation| reload(invocation).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "trust",
        help: "Load this project's own settings, extensions and skills",
        callers: Callers::User,
        arguments: |_| words(&["off"]),
        run: |invocation| set_trust(invocation).boxed(),
        ..PLAIN
    },
    Builtin {
        name: "mcp",
        help: "Show the MCP servers, or start or stop one",
        callers: Callers::User,
        gives_way: true,
        arguments: |_| words(&["start", "stop"]),
        run: |invocation| manage_servers(invocation).boxed(),
        ..PLAIN
    },
    Builtin { name: "help", help: "List the commands", run: |invocation| help(invocation).boxed(), ..PLAIN },
];

pub fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|command| command.name == name)
}

/// The built-in commands, then those of extensions, prompts and skills. If two share a name, the first is
/// run.
pub async fn list(host: &Host, agent: Option<&Arc<Agent>>, env: &AgentEnv) -> Vec<Command> {
    let config = &env.config;
    let plain = |name, description| Command { name, description, arguments: Vec::new() };
    let mut own = host.extensions.commands(agent, config, &[]).await;
    let (templates, skills) = (Template::all(config).items, Skill::all(config).items);
    own.extend(templates.into_iter().map(|template| plain(template.name, template.item.description())));
    own.extend(
        skills.into_iter().map(|skill| {
            plain(format!("skill:{}", skill.name), text::headline(&skill.item.description, 200))
        }),
    );
    own.extend(mcp::commands(config));
    let is_taken = |name| own.iter().any(|own| own.name.strip_prefix("skill:").unwrap_or(&own.name) == name);
    let builtins = BUILTINS.iter().filter(|command| !(command.gives_way && is_taken(command.name)));
    let describe = |command: &Builtin| Command {
        name: command.name.to_owned(),
        description: command.help.to_owned(),
        arguments: (command.arguments)(env),
    };
    builtins.map(describe).chain(own.iter().cloned()).collect()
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

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}

fn set<T>(setting: &mut Option<T>, argument: &str, parse: fn(&str) -> Result<T>) -> Result<()> {
    if !argument.is_empty() {
        *setting = Some(parse(argument)?);
    }
    Ok(())
}

/// With no argument, a command that changes a setting shows it instead. A change shows in the transcript.
async fn show(invocation: Invocation<'_>, describe: fn(&Settings) -> String) -> Result<()> {
    invocation.sent.output = invocation.argument.is_empty().then(|| describe(&invocation.agent.settings()));
    Ok(())
}

fn describe_thinking(settings: &Settings) -> String {
    format!("Thinking: {}", String::from(ThinkingChoice(settings.thinking)))
}

async fn context(Invocation { agent, sent, .. }: Invocation<'_>) -> Result<()> {
    sent.output = Some(agent.describe_context(&*agent.await_env().await));
    Ok(())
}

async fn name(Invocation { agent, argument, sent, .. }: Invocation<'_>) -> Result<()> {
    if argument.is_empty() {
        sent.output = Some(format!("Name: {}", agent.row().name));
        return Ok(());
    }
    agent.rename(names::chosen(argument)?)
}

async fn new(invocation: Invocation<'_>) -> Result<()> {
    invocation.sent.output = Some(format!("New conversation {}", invocation.agent.id()));
    if invocation.argument.is_empty() { Ok(()) } else { name(invocation).await }
}

async fn export(Invocation { agent, argument, sent, .. }: Invocation<'_>) -> Result<()> {
    let default = format!("rouse-{}.md", agent.id());
    let file = agent.locate_for_user(if argument.is_empty() { &default } else { argument });
    if argument.is_empty() {
        // Only the agent's own earlier export, which has the default name, may be replaced.
        let _ = fs::remove_file(&file);
    }
    (agent.umask().create_new(&file).and_then(|mut created| created.write_all(agent.markdown().as_bytes())))
        .with_context(|| format!("cannot write {}", file.display()))?;
    sent.output = Some(format!("Wrote {}", file.display()));
    Ok(())
}

async fn tree(invocation: Invocation<'_>) -> Result<()> {
    if let Some(point) = invocation.point()? {
        return go_back(invocation.agent, point, invocation.sent).await;
    }
    let line = |point: &Point| {
        let (indent, here) = ("  ".repeat(point.depth), if point.is_current { '*' } else { ' ' });
        format!("{here}{:>4} {indent}{}: {}", point.id, point.kind, text::headline(&point.text, 70))
    };
    invocation.sent.output = Some(invocation.agent.tree().iter().map(line).collect::<Vec<_>>().join("\n"));
    Ok(())
}

pub async fn go_back(agent: &Arc<Agent>, point: EntryId, sent: &mut Sent) -> Result<()> {
    let destination = agent.landing(point)?;
    let undelivered = agent.jump(destination.entry).await?;
    let texts: Vec<String> = destination.draft.into_iter().chain(undelivered).collect();
    sent.draft = (!texts.is_empty()).then(|| texts.join("\n\n"));
    Ok(())
}

pub fn fork(host: &Host, agent: &Arc<Agent>, point: Option<EntryId>, sent: &mut Sent) -> Result<()> {
    let destination = point.map(|point| agent.landing(point)).transpose()?;
    let fork = agent.fork(destination.as_ref().map_or(agent.leaf(), |destination| destination.entry))?;
    host.name_after_task(&fork, "", || ());
    let (output, draft) =
        (Some(format!("Forked as {}", fork.id())), destination.and_then(|destination| destination.draft));
    *sent = Sent { id: fork.id().clone(), since: fork.leaf(), output, draft, is_message: false };
    Ok(())
}

async fn undo(mut invocation: Invocation<'_>) -> Result<()> {
    let point = invocation.argument.strip_suffix("all").map(str::trim);
    invocation.argument = point.unwrap_or(invocation.argument);
    let options = UndoOptions { point: invocation.point()?, all: point.is_some(), asks: false };
    invocation.sent.output = Some(invocation.host.worktrees.undo(invocation.agent, options).await?.report);
    Ok(())
}

async fn redo(invocation: Invocation<'_>) -> Result<()> {
    invocation.sent.output = Some(invocation.host.worktrees.redo(invocation.agent).await?.report);
    Ok(())
}

async fn apply(Invocation { host, agent, argument, sent }: Invocation<'_>) -> Result<()> {
    let selection = match argument {
        "" => Selection::Changes,
        "commits" => Selection::Commits,
        "rebase" => return host.worktrees.rebase(agent).await.map(drop),
        _ => bail!("say /apply, /apply commits, or /apply rebase"),
    };
    let applied = host.worktrees.apply_for_user(agent, selection).await?;
    ensure!(applied.conflicts.is_empty(), "{applied}\n`/apply rebase` has the agent resolve that.");
    sent.output = Some(applied.to_string());
    Ok(())
}

async fn reload(Invocation { host, agent, sent, .. }: Invocation<'_>) -> Result<()> {
    sent.output = Some(host.extensions.reload_from(agent, &|_, _| true).await.to_string());
    Ok(())
}

async fn manage_servers(Invocation { host, agent, argument, sent }: Invocation<'_>) -> Result<()> {
    sent.output = Some(host.manage_servers(agent, argument).await?);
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
    // Clear the conversation's own trust, so that only the stored answer counts and `/trust off` in another
    // conversation applies to this one too.
    root.configure(Settings { trust: false, ..root.settings() })?;
    let reloaded = host.extensions.reload_from(&root, &|project, _| project == root.header.project).await;
    sent.output = Some(reloaded.to_string());
    Ok(())
}

async fn help(Invocation { host, agent, sent, .. }: Invocation<'_>) -> Result<()> {
    let commands = list(host, Some(agent), &*agent.await_env().await).await;
    let line =
        |command: &Command| format!("/{:<10} {}", command.name, text::headline(&command.description, 80));
    sent.output = Some(commands.iter().map(line).collect::<Vec<_>>().join("\n"));
    Ok(())
}
