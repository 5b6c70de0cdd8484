//! Requests about extensions that concern no one conversation.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};

use crate::{
    config::paths,
    host::client::Client,
    journal::Settings,
    provider::AgentEnv,
    rpc::{
        Called, Inventory, Origin, Reloaded,
        request::{CallExtension, EnterProject, Handle, Reload, TakeInventory},
    },
};

impl Handle<Reload> for Client {
    async fn handle(&self, Reload { cwd }: Reload) -> Result<Reloaded> {
        let (project, extensions) = (self.project_of(&cwd)?, &self.host.extensions);
        let agents = extensions.reload(&self.host.agents, &|_, _| true).await;
        let agent_env = AgentEnv::for_project(self.origin()?.env.clone(), &project, false)?;
        let mut report = extensions.inventory(&agent_env.config, &project, &[]).await.report;
        // A conversation may have extensions and instruction files that a new one would not.
        for (_, own) in agents.into_iter().filter(|(agent, _)| agent.header.belongs_to(&project)) {
            for (all, more) in [(&mut report.problems, own.problems), (&mut report.warnings, own.warnings)] {
                let new: Vec<_> = more.into_iter().filter(|line| !all.contains(line)).collect();
                all.extend(new);
            }
        }
        Ok(report)
    }
}

impl Handle<TakeInventory> for Client {
    async fn handle(&self, TakeInventory { origin }: TakeInventory) -> Result<Inventory> {
        let (project, agent_env) = project_of(&origin, false)?;
        Ok(self.host.extensions.inventory(&agent_env.config, &project, &[]).await)
    }
}

impl Handle<EnterProject> for Client {
    async fn handle(&self, EnterProject { origin }: EnterProject) -> Result<()> {
        let editor = self.editor().context("only an editor enters a project")?;
        let project = paths::project_of(&origin.cwd, origin.env.home().as_deref());
        self.host.extensions.enter(editor, project, origin.env).await;
        Ok(())
    }
}

impl Handle<CallExtension> for Client {
    async fn handle(
        &self,
        CallExtension { name, argument, trust, extensions }: CallExtension,
    ) -> Result<Called> {
        let (host, origin) = (&self.host, self.origin()?);
        let (project, agent_env) = project_of(origin, trust)?;
        let settings =
            Settings { approval: agent_env.config.approval, trust, extensions, ..Settings::default() };
        let agent = host.agents.create(paths::resolve(&origin.cwd), project, false, false, settings)?;
        agent.hold();
        agent.supply(agent_env);
        Ok(host.extensions.try_out(agent, &name, &argument, &self.gone).await)
    }
}

fn project_of(Origin { cwd, env }: &Origin, trust_once: bool) -> Result<(PathBuf, Arc<AgentEnv>)> {
    let project = paths::project_of(cwd, env.home().as_deref());
    let agent_env = AgentEnv::for_project(env.clone(), &project, trust_once)?;
    Ok((project, agent_env))
}
