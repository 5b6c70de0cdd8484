//! Requests about the host itself.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use crate::{
    config::{Approval, paths},
    host::client::{Client, Greeting},
    provider::AgentEnv,
    rpc::{
        ErrorCode, Health, HostStatus, Origin, ShownMode, UsageReport,
        handshake::{PROTOCOL, VERSION, built},
        request::{CheckHealth, Handle, Hello, ReadDefaultMode, ReadUsage, Shutdown, Status},
    },
    sandbox,
    sandbox::Unavailable,
};

impl Handle<Status> for Client {
    async fn handle(&self, _: Status) -> Result<HostStatus> {
        Ok(HostStatus {
            pid: std::process::id(),
            socket: self.host.state.socket(),
            version: VERSION.to_owned(),
            built: built(),
            protocol: Some(PROTOCOL),
        })
    }
}

impl Handle<Hello> for Client {
    async fn handle(&self, Hello { origin, client: kind, .. }: Hello) -> Result<HostStatus> {
        let is_first = self.greeting.set(Greeting { origin: self.vetted(origin), kind }).is_ok();
        ensure!(is_first, ErrorCode::BadRequest.error("this client has said hello already"));
        let host = &self.host;
        self.lend_environment()?;
        host.board.connect(self.outbox.clone());
        // An agent's job must not choose the programs that the host runs, nor pose as an editor and report
        // the contents of the user's buffers.
        if self.is_user() {
            let Origin { cwd, env } = self.origin()?;
            host.meter.use_environment(&env.outside(&paths::project_of(cwd, env.home().as_deref())));
            if let Some(editor) = self.editor() {
                host.editors.connect(editor);
            }
        }
        self.handle(Status {}).await
    }
}

impl Handle<Shutdown> for Client {
    async fn handle(&self, Shutdown { replaced }: Shutdown) -> Result<Vec<Origin>> {
        self.host.exiting.send_replace(Some(replaced));
        let (mut origins, mut projects) = (Vec::new(), HashSet::new());
        for agent in self.host.agents.loaded().iter().filter(|agent| replaced && !agent.state().is_over()) {
            if let Some(env) = agent.env()
                && projects.insert(agent.header.project.clone())
            {
                origins.push(Origin { cwd: agent.header.project.clone(), env: env.variables.clone() });
            }
        }
        Ok(origins)
    }
}

impl Handle<CheckHealth> for Client {
    async fn handle(&self, CheckHealth { origin }: CheckHealth) -> Result<Health> {
        let config = paths::config_file(&origin.env)?;
        let no_sandbox = self.default_mode(&origin).await.ok().and_then(|(_, checked)| checked.err());
        let project = self.project_of(&origin.cwd)?;
        let servers = match AgentEnv::for_project(origin.env.clone(), &project, false) {
            Ok(env) => self.host.server_states(&env, &project, env.config.approval).await,
            Err(_) => Vec::new(),
        };
        let model = AgentEnv::load(origin.env, None)
            .and_then(|env| Ok(env.usable_model(&env.default_model()?)?.name));
        let problem = model.as_ref().err().map(|error| format!("{error:#}"));
        Ok(Health { config, log: self.host.state.log(), model: model.ok(), problem, no_sandbox, servers })
    }
}

impl Handle<ReadDefaultMode> for Client {
    async fn handle(&self, ReadDefaultMode { origin }: ReadDefaultMode) -> Result<ShownMode> {
        let (approval, checked) = self.default_mode(&origin).await?;
        Ok(ShownMode { approval, lacks_sandbox: approval.wants_sandbox() && checked.is_err() })
    }
}

impl Client {
    /// The mode that a new conversation would have, and whether its commands could be confined.
    async fn default_mode(
        &self,
        Origin { cwd, env }: &Origin,
    ) -> Result<(Approval, Result<(), Unavailable>)> {
        let project = paths::project_of(cwd, env.home().as_deref());
        let config = &AgentEnv::for_project(env.clone(), &project, false)?.config;
        Ok((
            config.approval,
            sandbox::check_project(&project, config).and(self.host.agents.probe.outcome().await),
        ))
    }
}

impl Handle<ReadUsage> for Client {
    async fn handle(&self, _: ReadUsage) -> Result<UsageReport> {
        Ok(self.host.meter.report().await)
    }
}
