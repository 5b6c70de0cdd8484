//! What clients ask of the host, and its answers.

use std::{fmt, path::PathBuf};

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::{
    Answer, AnyReviewOp,
    git::{GitOp, GitPrompt},
};
use crate::{
    config::{AGENT_VARIABLE, Approval, Environment, Thinking},
    id::{EntryId, Id},
    journal::Delivery,
};

/// The variant is the RPC method, and its fields are the one argument. A `target` is an id or a name.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
pub enum Request {
    /// Answers with [`super::HostStatus`].
    Status,
    /// Introduces the client, whose environment then serves its project's agents. Answers like `Status`.
    Hello {
        origin: Origin,
        /// Whether it is a Neovim running the plugin.
        #[serde(default)]
        editor: bool,
        /// Whether it wants each answer and event as [`super::wire::pack`] makes it.
        #[serde(default)]
        packed: bool,
    },
    /// Answers with the [`Origin`]s that a successor needs to carry on.
    Shutdown {
        replaced: bool,
    },
    /// Starts the flow of row events.
    Subscribe,
    /// Starts the flow of an agent's transcript, from after the entry `since`. Answers with its id.
    Watch {
        target: String,
        since: Option<EntryId>,
    },
    Unwatch {
        agent: Id,
    },
    /// Answers with every row.
    List,
    /// Answers with one row.
    Find {
        target: String,
    },
    /// Answers with the [`Saved`] conversations of a directory's project, newest first.
    Saved {
        cwd: PathBuf,
        limit: Option<usize>,
    },
    /// Answers with the id of a project's listed agent that is in a turn, or else that moved last.
    Latest {
        cwd: PathBuf,
        /// Only one that is under way with nobody watching.
        abandoned: bool,
    },
    /// Answers with the paths that complete an `@` mention, best first.
    Paths {
        cwd: PathBuf,
        query: String,
    },
    /// Answers with [`Sent`].
    Send(Box<Submission>),
    /// Pauses an agent, and with `work` ends all it owns. Answers with the text that was queued.
    Stop {
        agent: Id,
        #[serde(default)]
        work: bool,
    },
    Kill {
        target: String,
    },
    /// Ends an agent's task as a failure.
    Fail {
        agent: Id,
        error: String,
    },
    /// Reads the usage figures afresh, and answers with a [`super::UsageReport`].
    Usage,
    /// Answers with the row once it is over.
    Wait {
        target: String,
    },
    Answer {
        agent: Id,
        question: u32,
        answer: Answer,
    },
    /// Answers with a few lines on the present state.
    Snapshot {
        target: String,
    },
    /// Answers with the path of a running job's socket.
    JobSocket {
        job: Id,
    },
    /// Answers with the slash [`Command`]s of an agent, or of one that would be started in `cwd`.
    Commands {
        agent: Option<Id>,
        cwd: Option<PathBuf>,
    },
    /// Answers with the [`super::Point`]s of a conversation.
    Tree {
        agent: Id,
    },
    Review {
        target: String,
        op: AnyReviewOp,
    },
    /// From an editor, whenever a file's buffer is loaded, unloaded, modified or saved.
    Buffer(BufferState),
    /// From an editor: the user has written a file. `None` stands for no file.
    Wrote {
        path: BString,
        before: Option<BString>,
        after: Option<BString>,
    },
    /// Reloads for every agent in memory. Answers with [`Reloaded`].
    Reload {
        cwd: PathBuf,
    },
    /// `dir` is any path in the repository.
    Git {
        dir: BString,
        op: GitOp,
    },
    /// From git's helpers. Answers with the secret, if one was asked for, or with nothing if the user declined.
    GitPrompt {
        job: Id,
        prompt: GitPrompt,
    },
    /// An editor's answer to a call of the host's.
    Answered {
        ticket: u64,
        result: Option<rmpv::Value>,
        error: Option<String>,
    },
    /// Answers with [`Health`].
    Health {
        origin: Origin,
    },
}

/// Where a client stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub cwd: PathBuf,
    pub env: Environment,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BufferState {
    pub number: u32,
    /// `None` once it is unloaded.
    pub name: Option<BString>,
    #[serde(default)]
    pub modified: bool,
}

/// A message for an agent, or a line of input for a job.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Submission {
    /// With none, a new agent is started.
    pub target: Option<String>,
    pub text: BString,
    /// Whether it comes from a prompt, where `!command` is run and an unknown `/command` is a mistake.
    pub typed: bool,
    pub selection: Option<Selection>,
    /// What mentions such as `@buffer` stand for, by name.
    pub context: Vec<(String, BString)>,
    /// Text to add as it is, with no `@path` looked up in it.
    pub verbatim: Option<BString>,
    pub delivery: Delivery,
    /// Given by a client that takes the agent over: it supplies the environment from now on.
    pub origin: Option<Origin>,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub approval: Option<Approval>,
    pub task_bound: Option<bool>,
    /// Whether the project is trusted in this conversation, whatever it is in others.
    pub trust: Option<bool>,
    pub extensions: Vec<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Selection {
    pub path: BString,
    pub first: u32,
    pub last: u32,
    pub text: BString,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sent {
    pub id: Id,
    /// The agent's last entry before this submission.
    pub since: EntryId,
    /// What a slash command answered.
    pub output: Option<String>,
    /// Text for the prompt: a message that was reopened.
    pub draft: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Reloaded {
    /// What is now loaded, in one line.
    pub summary: String,
    pub problems: Vec<String>,
}

impl fmt::Display for Reloaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.summary)?;
        self.problems.iter().try_for_each(|problem| write!(f, "\n{problem}"))
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Command {
    pub name: String,
    pub description: String,
    pub arguments: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Health {
    pub config: PathBuf,
    pub log: PathBuf,
    /// The model that a new agent would use, or else `problem` says why there is none.
    pub model: Option<String>,
    pub problem: Option<String>,
}

impl Origin {
    pub fn current() -> std::io::Result<Self> {
        Ok(Self { cwd: std::env::current_dir()?, env: Environment::current() })
    }

    /// The agent from whose job the client runs, if it does.
    pub fn calling_agent(&self) -> Option<&str> {
        self.env.get(AGENT_VARIABLE)
    }
}
