//! Working out what the user's text asks for: a message, a slash command or a shell command.

use anyhow::{Result, ensure};
use bstr::ByteSlice;

use super::{
    attachments::Sources,
    client::Client,
    conversation::Conversation,
    mcp::Reach,
    slash::{self, Builtin},
};
use crate::{
    config::{Config, paths},
    journal::{Attachment, Message, check_message_size},
    library::{Skill, Template},
    rpc::{Checkout, Draft, ErrorCode, request::Callers},
    text,
};

pub enum Intent {
    Say(Message),
    /// The user's own `!command`.
    Shell(String),
    Builtin(&'static Builtin, String),
    Extension {
        name: String,
        argument: String,
    },
    Empty,
}

pub async fn interpret(client: &Client, conversation: &Conversation, draft: &Draft) -> Result<Intent> {
    let Conversation { existing, env, change, .. } = conversation;
    let text = draft.text.to_str_lossy();
    // With something attached, text that only looks like a command is a message.
    let is_bare = draft.collected.is_empty() && draft.verbatim.is_none();
    if let Some(command) = text.strip_prefix('!').map(str::trim)
        && !command.is_empty()
        && draft.typed
        && is_bare
    {
        return Ok(Intent::Shell(command.to_owned()));
    }
    let Some((name, argument)) = split_command(&text) else {
        return attach(client, conversation, draft, Message::plain(text)).await;
    };
    let builtin = slash::find(name);
    let may_run = draft.verbatim.is_none();
    if let Some(command) = builtin.filter(|command| may_run && !command.gives_way) {
        return run_builtin(client, command, argument);
    }
    if may_run {
        let commands =
            client.host.extensions.commands(existing.as_ref(), &env.config, &change.extensions).await;
        if commands.iter().any(|command| command.name == name) {
            return Ok(Intent::Extension { name: name.to_owned(), argument: argument.to_owned() });
        }
    }
    let mut stored = stored_message(&text, name, argument, &env.config);
    if stored.is_none() && client.is_user() {
        let attachments = servers(client, conversation).prompt(name, argument).await?;
        stored = attachments.map(|attachments| Message { text: text.to_string(), attachments });
    }
    if let Some(command) = builtin.filter(|_| may_run && stored.is_none()) {
        return run_builtin(client, command, argument);
    }
    let unknown =
        format!("there is no command /{name}; /help lists them, and a leading space sends it as text");
    // A name with a dot in it is more likely a file.
    ensure!(
        stored.is_some() || !(draft.typed && is_bare) || name.contains('.'),
        ErrorCode::NotFound.error(unknown)
    );
    attach(client, conversation, draft, stored.unwrap_or_else(|| Message::plain(text))).await
}

fn servers<'a>(client: &'a Client, conversation: &'a Conversation) -> Reach<'a> {
    let Conversation { existing, env, change, .. } = conversation;
    let agent = existing.as_ref();
    Reach {
        host: &client.host,
        agent,
        env,
        project: conversation.project(),
        approval: change.approval.or(agent.map(|agent| agent.approval())).unwrap_or(env.config.approval),
    }
}

fn run_builtin(client: &Client, command: &'static Builtin, argument: &str) -> Result<Intent> {
    if command.callers == Callers::User {
        client.require_user(&format!("use /{}", command.name))?;
    }
    Ok(Intent::Builtin(command, argument.to_owned()))
}

/// The name and the argument of a slash command. A message may also start with a path or a `/*` comment.
fn split_command(text: &str) -> Option<(&str, &str)> {
    let line = text.strip_prefix('/')?;
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (!name.is_empty() && !name.contains(['/', '*'])).then(|| (name, argument.trim()))
}

/// The message that a prompt template or a skill stands for. Codex puts `prompts:` before a template's name,
/// and Claude Code puts nothing before a skill's.
fn stored_message(line: &str, name: &str, arguments: &str, config: &Config) -> Option<Message> {
    if let Some(template) = Template::all(config).take(name.strip_prefix("prompts:").unwrap_or(name)) {
        return Some(Message::plain(template.expand(arguments)));
    }
    let skill = Skill::all(config).take(name.strip_prefix("skill:").unwrap_or(name))?;
    let (path, body) = (skill.file.display(), skill.expand(arguments));
    let text = format!("Follow this skill.\n<skill path=\"{path}\">\n{body}\n</skill>");
    Some(Message {
        text: line.to_owned(),
        attachments: vec![Attachment { label: name.to_owned(), text, image: None, seen: None }],
    })
}

/// Adds what was collected, whatever the message mentions, and the draft's verbatim text.
async fn attach(
    client: &Client,
    conversation: &Conversation,
    draft: &Draft,
    mut message: Message,
) -> Result<Intent> {
    // A path means the same file as it does to the agent's tools, wherever the client has gone since.
    let (cwd, is_copied) = match conversation.existing.as_ref().map(|agent| &agent.header) {
        Some(header) if header.cwd.exists() => (header.cwd.clone(), false),
        // A worktree that is missing will be copied from the project.
        Some(header) => (header.cwd_in_project(), header.worktree().is_some()),
        None if conversation.change.checkout == Some(Checkout::Worktree) => {
            (paths::resolve(&conversation.origin.cwd), true)
        }
        None => (conversation.origin.cwd.clone(), false),
    };
    let project = is_copied.then(|| conversation.project());
    let sources = Sources {
        cwd: &cwd,
        copied: project.as_deref(),
        env: &conversation.env.variables,
        files: &client.host.services.files,
        agent: conversation.existing.as_ref().map(|agent| agent.id()),
        context: &draft.context,
        servers: servers(client, conversation),
    };
    // Nothing is looked up for an agent's job, which could otherwise read files without approval.
    if client.is_user() {
        let collected = sources.collected(&draft.collected).await?;
        message.attachments.extend(sources.mentioned(&message.text, collected).await?);
    }
    if let Some(verbatim) = &draft.verbatim {
        message.text = format!("{}\n\n{}", message.text, text::decode(verbatim)).trim().to_owned();
    }
    if message.text.trim().is_empty() && message.attachments.is_empty() {
        return Ok(Intent::Empty);
    }
    check_message_size(
        message.text.len() + message.attachments.iter().map(|file| file.text.len()).sum::<usize>(),
    )?;
    Ok(Intent::Say(message))
}
