//! The built-in tools, and the approval that stands before them.

mod approval;
mod builtin;
mod files;
mod shell;
mod work;

use std::sync::Arc;

use builtin::tool;
pub use files::read::{Contents, read_file};
pub use work::job::{environment as job_environment, record as job_record, share_command};

use crate::{
    agent::{Hook, Owned, Tool},
    config::paths::StateDir,
    job::Supervisor,
};

/// What tools share across agents.
pub struct Kit {
    pub state: StateDir,
    pub jobs: Arc<Supervisor>,
    locks: files::Locks,
}

pub struct Toolbox {
    pub kit: Arc<Kit>,
    tools: Vec<Arc<dyn Tool>>,
    approval: Arc<approval::Gate>,
}

impl Toolbox {
    pub fn new(state: StateDir, jobs: Arc<Supervisor>) -> Self {
        let approval = Arc::new(approval::Gate::new(state.clone()));
        let kit = Arc::new(Kit { state, jobs, locks: files::Locks::default() });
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
        Self { kit, tools, approval }
    }

    pub fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.tools.clone()
    }

    pub fn approval(&self) -> Arc<dyn Hook> {
        self.approval.clone()
    }

    /// Takes up a job that was running when its owner was last in memory.
    pub fn adopt(&self, owned: Owned) {
        work::job::adopt(&self.kit, owned);
    }
}
