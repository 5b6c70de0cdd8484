//! Every call that the host can make into Neovim, with its reply. `lua/rouse/host/handlers.lua` serves them.

use std::path::PathBuf;

use bstr::BString;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::id::Id;

pub trait EditorCall: Serialize + Send + Sync {
    const HANDLER: &str;
    type Reply: DeserializeOwned;
}

macro_rules! editor_calls {
    ($($(#[$doc:meta])* $handler:literal => $name:ident { $($field:ident: $type:ty),* $(,)? } -> $reply:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Serialize)]
        pub struct $name { $(pub $field: $type),* }

        impl EditorCall for $name {
            const HANDLER: &str = $handler;
            type Reply = $reply;
        }
    )*};
}

editor_calls! {
    /// Replies with nothing if the buffer is not modified.
    "buffers.unsaved" => ReadUnsaved { buffer: BufferState } -> Option<Unsaved>;
    /// Replies false if the text has changed since `tick`, or if the call arrives after `deadline` (Unix ms).
    "buffers.replace" => ReplaceText { buffer: BufferState, tick: u64, contents: BString, deadline: Option<i64> } -> bool;
    /// Gives a clean buffer its file's text. A modified buffer replies with its own text instead.
    "buffers.follow" => FollowFile { buffer: BufferState } -> Option<Unsaved>;
    /// A modified buffer has been given the change that took its file from the first stamp to the second.
    "buffers.merged" => Merged { buffer: BufferState, stamps: [String; 2] } -> ();
    /// A change on disk could not be merged into a modified buffer.
    "buffers.clashed" => Clashed { buffer: BufferState } -> ();
    /// Has the editor report any save that it has not reported yet, before it replies.
    "buffers.flush" => FlushSaves { buffer: BufferState } -> ();
    /// Replies with the names of the files that were saved.
    "buffers.save" => SaveBuffers { buffers: Vec<BufferState> } -> Vec<String>;

    /// Has the editor show a waiting question as soon as the user stops typing.
    "questions.present" => PresentQuestion { agent: Id, question: u32 } -> ();

    /// Has each chat that shows the agent `from` show the agent `to` instead.
    "chat.hand_over" => HandOverChat { from: Id, to: Id } -> ();

    /// In this call and the next three, `key` is the number that the editor gave to the git command.
    "git.prompts.edit" => EditForGit { key: u32, file: BString, top: BString, comment: BString, offered: Option<BString> } -> ();
    "git.prompts.secret" => AskSecret { key: u32, prompt: String } -> Option<BString>;
    "git.run.progress" => GitProgress { key: u32, job: Id, line: String } -> ();
    "git.run.wants_terminal" => GitWantsTerminal { key: u32, job: Id } -> ();

    /// Remembers the diagnostics before the agent changes `paths`. Replies false if no language server handles
    /// any of them. `wait` and `limit` are milliseconds.
    "language.watch" => WatchDiagnostics { agent: Id, paths: Vec<String>, wait: u64 } -> bool;
    /// Replies with the new diagnostics that the agent has not been told. It first gives the servers `wait` to
    /// report on the `paths` that have just changed, or `limit` if there is something to tell already.
    "language.introduced" => NewDiagnostics {
        agent: Id,
        paths: Vec<String>,
        cwd: String,
        wait: u64,
        limit: u64,
    } -> Introduced;
    "language.query" => QueryServers {
        action: LspAction,
        path: Option<PathBuf>,
        line: Option<u32>,
        symbol: Option<String>,
        cwd: PathBuf,
        limit: u64,
        wait: u64,
    } -> String;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BufferState {
    pub number: u32,
    /// `None` once the buffer is unloaded.
    pub name: Option<BString>,
    #[serde(default)]
    pub modified: bool,
}

/// A buffer's unsaved text, as saving it would write it.
#[derive(Deserialize)]
pub struct Unsaved {
    pub contents: BString,
    pub tick: u64,
}

#[derive(Deserialize)]
pub struct Introduced {
    pub found: Option<String>,
    /// False once the last edit is so old that no more can be put down to it.
    pub is_watching: bool,
}

#[derive(Clone, Copy, Deserialize, Serialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LspAction {
    Diagnostics,
    Definition,
    References,
    Hover,
    Symbols,
}
