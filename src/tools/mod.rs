//! The built-in tools, and the hooks that run before their calls.

mod ask_user;
mod builtin;
mod diagnostics;
mod fetch;
mod files;
mod language;
mod mcp;
mod outputs;
mod todo;
mod unsaved;
mod work;

use std::sync::Arc;

use builtin::tool;
pub use files::read::{Contents, read_file};
pub use mcp::Asker;
pub use work::{
    delegate::Spec as ChildSpec,
    job::{environment as job_environment, ownerless_environment, record as job_record, share_command},
};

use crate::{
    agent::{Agent, Hook, Tool, WorkHandle},
    config::paths::StateDir,
    files::Files,
    job::Supervisor,
    mcp::Servers,
    permission::Gate,
    review::Reviews,
    secrets::{KnownSecrets, Mask},
    worktree::Worktrees,
};

/// What tools share across agents.
pub struct ToolServices {
    pub state: StateDir,
    pub jobs: Arc<Supervisor>,
    pub files: Arc<Files>,
    pub reviews: Arc<Reviews>,
    pub worktrees: Arc<Worktrees>,
    unsaved: Arc<unsaved::SaveOffers>,
    pub gate: Arc<Gate>,
    pub mcp: Servers,
    secrets: Arc<KnownSecrets>,
}

impl ToolServices {
    /// The mask for whatever the agent is shown of a command's output. Get it after the output was written,
    /// since the command may have made a secret file itself.
    pub async fn mask(&self, agent: &Agent) -> Arc<Mask> {
        let env = agent.env().map(|agent_env| agent_env.variables.clone()).unwrap_or_default();
        self.secrets.mask(&agent.header.project, &agent.header.cwd, env).await
    }
}

pub struct Toolbox {
    pub services: Arc<ToolServices>,
    tools: Vec<Arc<dyn Tool>>,
    /// Only for agents that were started from an editor.
    lsp: Arc<dyn Tool>,
    /// Only for agents that have MCP servers.
    mcp: Arc<dyn Tool>,
    diagnostics: Arc<diagnostics::Diagnostics>,
}

impl Toolbox {
    pub fn new(state: StateDir, jobs: Arc<Supervisor>, files: Arc<Files>, reviews: Arc<Reviews>) -> Self {
        let secrets = Arc::new(KnownSecrets::default());
        let gate = Arc::new(Gate::new(&state, reviews.clone(), secrets.clone(), jobs.executable()));
        let unsaved = Arc::new(unsaved::SaveOffers::new(files.editors.clone()));
        let diagnostics = Arc::new(diagnostics::Diagnostics::new(files.editors.clone()));
        let worktrees = Worktrees::new(reviews.clone(), files.editors.clone());
        let mcp = Servers::new(jobs.executable());
        let services =
            Arc::new(ToolServices { state, jobs, files, reviews, worktrees, unsaved, gate, mcp, secrets });
        let tools = vec![
            tool::<files::read::Read>(&services),
            tool::<files::write::Write>(&services),
            tool::<files::edit::Edit>(&services),
            tool::<files::patch::ApplyPatch>(&services),
            tool::<files::grep::Grep>(&services),
            tool::<files::list::Find>(&services),
            tool::<files::list::Ls>(&services),
            tool::<work::bash::Bash>(&services),
            tool::<work::bash::BackgroundMonitor>(&services),
            tool::<work::delegate::SpawnAgents>(&services),
            tool::<work::delegate::BackgroundAgent>(&services),
            tool::<work::apply::Apply>(&services),
            tool::<work::check::Check>(&services),
            tool::<work::steer::Send>(&services),
            tool::<work::wait::Wait>(&services),
            tool::<work::steer::Kill>(&services),
            tool::<fetch::Fetch>(&services),
            tool::<todo::Todo>(&services),
            tool::<ask_user::AskUser>(&services),
        ];
        let (lsp, mcp) = (tool::<language::Lsp>(&services), tool::<mcp::Mcp>(&services));
        Self { services, tools, lsp, mcp, diagnostics }
    }

    pub fn tools(&self, agent: &Agent) -> Vec<Arc<dyn Tool>> {
        let optional =
            [agent.header.editor.then_some(&self.lsp), agent.has_mcp_servers().then_some(&self.mcp)];
        self.tools.iter().chain(optional.into_iter().flatten()).cloned().collect()
    }

    /// Approval comes first, because a refused call needs neither an offer to save nor a checkpoint.
    pub fn hooks(&self) -> [Arc<dyn Hook>; 4] {
        [
            self.services.gate.clone(),
            self.services.unsaved.clone(),
            self.diagnostics.clone(),
            self.services.reviews.clone(),
        ]
    }

    /// Resumes watching a job that was running when its owner was last in memory.
    pub fn adopt(&self, handle: WorkHandle) {
        work::job::adopt(&self.services, handle);
    }
}
