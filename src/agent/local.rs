//! How an agent reaches a `local/…` model, whose server a higher layer runs.

use std::{any::Any, path::Path};

use anyhow::Result;
use async_trait::async_trait;

use crate::provider::AgentEnv;

pub type OnProgress<'a> = &'a (dyn Fn(&str) + Sync);

#[async_trait]
pub trait LocalModels: Send + Sync {
    /// Returns once the model's server is ready.
    async fn lease(
        &self,
        id: &str,
        cwd: &Path,
        agent_env: &AgentEnv,
        on_progress: OnProgress<'_>,
    ) -> Result<Lease>;
}

pub struct Lease {
    pub base_url: String,
    pub key: String,
    /// Keeps the server running until the lease is dropped.
    pub _in_use: Box<dyn Any + Send + Sync>,
}
