//! Every request that a client can make of the host, with its reply and who may make it.
//!
//! A `target` is the id or the name of an agent or a job.

use std::path::PathBuf;

use anyhow::Result;
use bstr::BString;
use rmpv::Value;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Answer, Applied, ClientKind, Command, Conflict, DayTotal, Draft, ErrorCode, Finding, Health, HostStatus,
    Loss, ModelList, Offer, Origin, Passage, Picked, Point, Reloaded, Review, Row, Selection, Sent,
    SettingsChange, SetupChoices, ShownMode, UndoOutcome, UsageReport, WorktreeReview,
    editor::BufferState,
    extensions::{Called, Inventory},
    git::{GitOp, GitPrompt},
    prune::{Footprint, Projects, Prunable, PruneChoice, Pruning},
    wire,
};
use crate::{
    id::{EntryId, Id},
    journal::saved::Saved,
};

pub trait Request: Serialize + DeserializeOwned {
    const METHOD: &str;
    type Reply: Serialize + DeserializeOwned;
}

/// Carries out one type of request.
pub trait Handle<R: Request> {
    fn handle(&self, request: R) -> impl Future<Output = Result<R::Reply>> + Send;
}

/// Who may make a request.
#[derive(Clone, Copy, PartialEq)]
pub enum Callers {
    Anyone,
    /// Not an agent's job, since the request acts with the user's rights or hands out the user's secrets.
    User,
}

/// Defines a struct for each request, and a `dispatch` that compiles only if the host handles them all.
macro_rules! requests {
    ($($(#[$doc:meta])* $method:literal => $name:ident { $($field:ident: $type:ty),* $(,)? } -> $reply:ty, $callers:ident;)*) => {
        $(
            $(#[$doc])*
            #[derive(Serialize, Deserialize)]
            pub struct $name { $(pub $field: $type),* }

            impl Request for $name {
                const METHOD: &str = $method;
                type Reply = $reply;
            }
        )*

        /// Decodes a request, has `handler` carry it out if `admit` allows its callers, and encodes the
        /// reply.
        pub async fn dispatch<H: $(Handle<$name> +)* Sync>(
            handler: &H,
            method: &str,
            argument: Option<Value>,
            admit: impl FnOnce(Callers) -> Result<()>,
        ) -> Result<Value> {
            let malformed = |error| ErrorCode::BadRequest.error(format!("bad `{method}` request: {error}"));
            match method {
                $($method => {
                    admit(Callers::$callers)?;
                    let request: $name = wire::decode_argument(argument).map_err(malformed)?;
                    wire::encode(&handler.handle(request).await?)
                })*
                _ => Err(ErrorCode::BadRequest.error(format!("there is no request `{method}`")).into()),
            }
        }
    };
}

requests! {
    "status" => Status {} -> HostStatus, Anyone;
    /// Introduces the client. Agents of the client's project that have no environment get the client's.
    "hello" => Hello { protocol: u32, origin: Origin, client: ClientKind } -> HostStatus, Anyone;
    /// Replies with the environments that a successor needs to carry on.
    "shutdown" => Shutdown { replaced: bool } -> Vec<Origin>, User;
    "health" => CheckHealth { origin: Origin } -> Health, Anyone;
    "default_mode" => ReadDefaultMode { origin: Origin } -> ShownMode, Anyone;
    /// Reads the usage figures afresh.
    "usage" => ReadUsage {} -> UsageReport, Anyone;
    /// What the last week has used, newest day first.
    "totals" => ReadTotals {} -> Vec<DayTotal>, Anyone;
    "measure_state" => MeasureState { projects: Projects } -> Vec<Footprint>, User;
    /// What `prune` would free.
    "plan_pruning" => PlanPruning { choice: PruneChoice } -> Pruning, User;
    /// Frees those of the `agreed` things that the choice still covers, and that have not changed since.
    "prune" => Prune { choice: PruneChoice, agreed: Vec<Prunable> } -> Pruning, User;

    /// Starts the flow of row events.
    "subscribe" => Subscribe {} -> (), Anyone;
    /// Starts the flow of an agent's transcript, with what has changed after the entry `since`.
    "watch" => Watch { target: String, since: Option<EntryId> } -> Id, Anyone;
    "unwatch" => Unwatch { agent: Id } -> (), Anyone;
    /// Says that a person at this client can answer the agent's questions, as watching it does.
    "attend" => Attend { agent: Id } -> (), User;
    "list" => List {} -> Vec<Row>, Anyone;
    /// Brings `unapplied` up to date in the rows of finished agents, whose work the user may have merged with git.
    "recheck_worktrees" => RecheckWorktrees {} -> (), Anyone;
    "find" => Find { target: String } -> Row, Anyone;
    /// The stored conversations of a directory's project, newest first. With `words`, those that hold them all.
    "saved" => ListSaved { cwd: PathBuf, limit: Option<usize>, words: Option<String> } -> Vec<Saved>, Anyone;
    /// The project's listed agent that is in a turn, or else the one that changed last. With `abandoned`,
    /// only an unfinished agent that no client shows is considered.
    "latest" => Latest { cwd: PathBuf, abandoned: bool } -> Option<Id>, Anyone;
    /// A few lines on the present state of an agent or job.
    "snapshot" => Snapshot { target: String } -> String, Anyone;
    /// The last lines of each job's output, in the order of `jobs`.
    "tails" => Tails { jobs: Vec<Id>, lines: usize } -> Vec<Vec<String>>, User;
    /// Replies once the agent or job is over.
    "wait" => Wait { target: String } -> Row, Anyone;
    "kill" => Kill { target: String } -> Row, Anyone;
    /// An agent's ending has been shown to the user.
    "mark_read" => MarkRead { agent: Id } -> (), Anyone;
    /// Takes a top-level agent that has ended off the board.
    "dismiss" => Dismiss { agent: Id } -> (), User;
    /// The branch that each directory has checked out, or an empty string.
    "branches" => Branches { dirs: Vec<PathBuf> } -> Vec<String>, User;
    /// Types a line into a job.
    "type" => TypeLine { job: Id, text: String } -> (), Anyone;
    /// The path of the socket of a running job's worker.
    "job_socket" => JobSocket { job: Id } -> PathBuf, Anyone;

    /// Sends what the user wrote to an agent, or with no `target` to a new one.
    /// A client that gives an `origin` supplies the agent's environment from now on.
    "send" => SendMessage {
        target: Option<String>,
        message: Draft,
        origin: Option<Origin>,
        settings: Option<SettingsChange>,
    } -> Sent, Anyone;
    /// Changes an agent's settings, or with no `target` starts an agent that waits for its first message.
    "configure" => Configure { target: Option<String>, origin: Origin, settings: SettingsChange } -> Sent, Anyone;
    /// Ends the extensions' commands that this client has sent or goes on to send, so that `send` replies at once.
    "interrupt" => Interrupt {} -> (), Anyone;
    /// Pauses an agent and ends its extensions' commands, and with `work` ends all that it owns. Replies with the
    /// messages that were queued.
    "stop" => Stop { agent: Id, work: bool } -> Vec<String>, Anyone;
    /// Ends an agent's task as a failure.
    "fail" => Fail { agent: Id, error: String } -> (), Anyone;
    /// An agent's job may only decline.
    "answer" => AnswerQuestion { agent: Id, question: u32, answer: Answer } -> (), Anyone;
    "tree" => Tree { agent: Id } -> Vec<Point>, Anyone;
    "go_back" => GoBack { agent: Id, point: EntryId } -> Sent, User;
    "fork" => Fork { agent: Id, point: EntryId } -> Sent, User;
    /// Replies with the lines that a model would put in the passage's place. The default model is that of a new
    /// conversation.
    "rewrite" => Rewrite { origin: Origin, model: Option<String>, instruction: String, passage: Passage } -> String, User;
    /// The paths that complete an `@` mention, best first.
    "paths" => CompletePath { cwd: PathBuf, query: String } -> Vec<String>, Anyone;
    /// The slash commands of an agent, or of one that would be started in `cwd`.
    "commands" => ListCommands { agent: Option<Id>, cwd: PathBuf } -> Vec<Command>, Anyone;
    /// Reloads for every agent in memory, and reports on the project of `cwd`.
    "reload" => Reload { cwd: PathBuf } -> Reloaded, Anyone;
    "inventory" => TakeInventory { origin: Origin } -> Inventory, User;
    /// An editor sends this on connecting, and whenever its directory changes.
    "enter" => EnterProject { origin: Origin } -> (), User;
    /// Runs a tool, or a command, in a conversation that has no model and is deleted afterwards.
    "call_extension" => CallExtension { name: String, argument: String, trust: bool, extensions: Vec<PathBuf> } -> Called, User;

    /// Takes back one step, or restores the files to a point. `all` includes changes of unknown cause. With
    /// `asks`, an undo that would touch a file which no file tool changed only replies with its plan.
    "undo" => Undo { agent: Id, point: Option<EntryId>, all: Option<bool>, asks: Option<bool> } -> UndoOutcome, User;
    "redo" => Redo { agent: Id } -> UndoOutcome, User;
    /// In the review requests, `whole` widens the review from the last message to the whole conversation.
    "review" => ListChanges { agent: Id, whole: bool } -> Review, User;
    /// A file as it would be without the changes under review.
    "review_base" => ReviewBase { agent: Id, whole: bool, path: PathBuf } -> Option<BString>, User;
    /// Takes a file's changes out of the review. With a `base`, only the changes that the base holds.
    "keep" => Keep { agent: Id, whole: bool, path: PathBuf, base: Option<BString> } -> (), User;
    "revert" => Revert { agent: Id, whole: bool, path: PathBuf } -> (), User;
    /// The user has reverted a hunk in the editor.
    "reverted" => Reverted { agent: Id, whole: bool, path: PathBuf, before: BString, after: BString, unsaved: bool } -> (), User;
    /// In the worktree requests, `agent` is the worktree's owner. Replies with nothing if it has none at present.
    "worktree_review" => ReviewWorktree { agent: Id } -> Option<WorktreeReview>, User;
    /// A file of the worktree as it would be without the changes that the project lacks.
    "worktree_review_base" => WorktreeBase { agent: Id, path: String } -> Option<BString>, User;
    "worktree_revert" => RevertInWorktree { agent: Id, path: String } -> (), User;
    /// The user has reverted a hunk in the editor.
    "worktree_reverted" => RevertedInWorktree { agent: Id, path: String, before: BString, after: BString } -> (), User;
    "apply_worktree" => ApplyWorktree { agent: Id, selection: Selection } -> Applied, User;
    "worktree_conflict" => ReadConflict { agent: Id, path: String } -> Conflict, User;
    /// Replies with the files whose conflicts the agent has been asked to resolve.
    "rebase_worktree" => RebaseWorktree { agent: Id } -> Vec<String>, User;
    /// What removing the worktree would lose.
    "worktree_losses" => WorktreeLosses { agent: Id, keeps_branch: bool } -> Vec<Loss>, User;
    /// Refused if anything but `agreed` would be lost.
    "discard_worktree" => DiscardWorktree { agent: Id, keeps_branch: bool, agreed: Vec<Loss> } -> (), User;

    /// An editor sends this whenever a file's buffer is loaded, unloaded, modified or saved.
    "buffer" => ReportBuffer { state: BufferState } -> (), User;
    /// The user has saved a file. `before` or `after` is `None` if the file did not exist at that time.
    "wrote" => Wrote { path: BString, before: Option<BString>, after: Option<BString> } -> (), User;
    /// An editor's reply to one of the calls in [`super::editor`].
    "answered" => EditorReply { ticket: u64, result: Option<Value>, error: Option<String> } -> (), Anyone;

    /// `dir` is any path in the repository. Each [`GitOp`] names its reply.
    "git" => RunGit { dir: BString, op: GitOp } -> Value, User;
    /// From git's editor and askpass helpers. Replies with the secret, or with nothing if the user declined.
    "git_prompt" => AskForGit { job: Id, prompt: GitPrompt } -> Option<BString>, User;

    "models" => ListModels { origin: Origin } -> ModelList, Anyone;
    /// Tries a model, or else the one that a new conversation would use.
    "examine_model" => ExamineModel { origin: Origin, model: Option<String> } -> Vec<Finding>, User;
    "model_setup" => ListSetupChoices { origin: Origin } -> SetupChoices, Anyone;
    /// Makes a model and a thinking level the ones for new conversations.
    "pick_model" => PickModel { origin: Origin, model: String, thinking: Option<String> } -> Picked, User;
    /// `source` is a GGUF file or a Hugging Face repository.
    "pick_local_model" => PickLocalModel { origin: Origin, source: String } -> Picked, User;
    "save_key" => SaveKey { origin: Origin, provider: String, key: String } -> (), User;
    "use_server" => UseServer { origin: Origin, address: String } -> Vec<Offer>, User;
    /// Replies with the page at which the user signs in.
    "begin_sign_in" => BeginSignIn { origin: Origin, anew: bool } -> String, User;
    /// Replies with the model that was picked once the user has signed in, or with nothing if they cancel.
    "finish_sign_in" => FinishSignIn { origin: Origin } -> Option<String>, User;
    /// The address that a browser on another machine ended up at.
    "sign_in_address" => GiveSignInAddress { address: String } -> (), User;
    "cancel_sign_in" => CancelSignIn {} -> (), User;
}
