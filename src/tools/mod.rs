//! The built-in tools, and the approval that stands before them.

mod approval;
mod builtin;
mod files;
mod language;
mod shell;
mod unsaved;
mod work;

use std::sync::Arc;

use builtin::tool;
pub use files::{
    change::see,
    read::{Contents, read_file},
};
pub use work::job::{environment as job_environment, record as job_record, share_command};

use crate::{
    agent::{Agent, Hook, Owned, Tool},
    config::paths::StateDir,
    files::Files,
    job::Supervisor,
    review::Reviews,
};

/// What tools share across agents.
pub struct Kit {
    pub state: StateDir,
    pub jobs: Arc<Supervisor>,
    pub files: Arc<Files>,
    pub reviews: Arc<Reviews>,
    unsaved: Arc<unsaved::SaveOffers>,
}

pub struct Toolbox {
    pub kit: Arc<Kit>,
    tools: Vec<Arc<dyn Tool>>,
    /// Only for agents that were started from an editor.
    lsp: Arc<dyn Tool>,
    approval: Arc<approval::Gate>,
}

impl Toolbox {
    pub fn new(state: StateDir, jobs: Arc<Supervisor>, files: Arc<Files>, reviews: Arc<Reviews>) -> Self {
        let approval = Arc::new(approval::Gate::new(state.clone()));
        let unsaved = Arc::new(unsaved::SaveOffers::new(files.editors.clone()));
        let kit = Arc::new(Kit { state, jobs, files, reviews, unsaved });
        let tools = vec![
            tool::<files::read::Read>(&kit),
            tool::<files::write::Write>(&kit),
            tool::<files::edit::Edit>(&kit),
            tool::<files::grep::Grep>(&kit),
            tool::<files::list::Find>(&kit),
            tool::<files::list::Ls>(&kit),
            tool::<work::bash::Bash>(&kit),
            tool::<work::bash::BackgroundMonitor>(&kit),
            tool::<work::delegate::SpawnAgents>(&kit),
            tool::<work::delegate::BackgroundAgent>(&kit),
            tool::<work::check::Check>(&kit),
            tool::<work::steer::Send>(&kit),
            tool::<work::wait::Wait>(&kit),
            tool::<work::steer::Kill>(&kit),
        ];
        Self { lsp: tool::<language::Lsp>(&kit), kit, tools, approval }
    }

    pub fn tools(&self, agent: &Agent) -> Vec<Arc<dyn Tool>> {
        self.tools.iter().chain(agent.header.editor.then_some(&self.lsp)).cloned().collect()
    }

    /// In order: a call that is refused needs neither a save nor a checkpoint.
    pub fn hooks(&self) -> [Arc<dyn Hook>; 3] {
        [self.approval.clone(), self.kit.unsaved.clone(), self.kit.reviews.clone()]
    }

    /// Takes up a job that was running when its owner was last in memory.
    pub fn adopt(&self, owned: Owned) {
        work::job::adopt(&self.kit, owned);
    }
}
