//! A client's environment, and the models that it can use.

use std::{path::Path, sync::Arc};

use anyhow::{Result, bail};

use super::{Model, Provider, Providers, registry::usual_key_variables};
use crate::{
    config::{Config, Environment, Thinking, paths::StateDir},
    library::trust,
    rpc::ErrorCode,
};

/// How many providers' variables a user who has no model is told about.
const SUGGESTED_VARIABLES: usize = 5;

/// Variables that jobs do not inherit. The first two would let a job control the user's Neovim, and the
/// others describe the client's process rather than the job's.
const WITHHELD: [&str; 8] =
    ["NVIM", "NVIM_LISTEN_ADDRESS", "VIM", "VIMRUNTIME", "MYVIMRC", "COLUMNS", "LINES", "CDPATH"];

/// A client's environment variables, with the settings and the providers that were loaded using them.
///
/// The variables hold secrets, so an `AgentEnv` is never written to disk.
pub struct AgentEnv {
    pub variables: Environment,
    /// The variables for a key's command, whose `PATH` leads to nothing that a confined job can write.
    pub(super) for_key_command: Environment,
    pub config: Config,
    pub providers: Providers,
}

impl AgentEnv {
    /// The settings of `trusted_project`, if one is given, override the user's own.
    pub fn load(variables: Environment, trusted_project: Option<&Path>) -> Result<Self> {
        let config = Config::load(&variables, trusted_project)?;
        Ok(Self {
            providers: Providers::load(&config, &variables)?,
            config,
            for_key_command: variables.clone(),
            variables,
        })
    }

    /// Includes the project's own settings if the user has trusted the project, or if `trust_once` is true.
    pub fn for_project(variables: Environment, project: &Path, trust_once: bool) -> Result<Arc<Self>> {
        let is_trusted = trust_once || trust::is_trusted(&StateDir::locate(&variables)?, project)?;
        let for_key_command = variables.outside(project);
        Ok(Arc::new(Self { for_key_command, ..Self::load(variables, is_trusted.then_some(project))? }))
    }

    /// The variables that a job or an MCP server inherits: no provider's key, unless the settings pass it on.
    pub fn job_variables(&self) -> Environment {
        let mut env = self.variables.clone();
        let withheld = self.providers.key_variables().chain(WITHHELD);
        for name in withheld.filter(|name| !self.config.jobs.pass_env.iter().any(|passed| passed == name)) {
            env.remove(name);
        }
        env
    }

    pub fn model(&self, name: &str) -> Result<Model> {
        let (provider, id) = self
            .providers
            .split_model(name)
            .map_err(|error| ErrorCode::BadRequest.error(error.to_string()))?;
        Ok(Model::new(provider, id))
    }

    /// Like [`Self::model`], but fails if the model's provider lacks credentials or an address.
    pub fn usable_model(&self, name: &str) -> Result<Model> {
        let model = self.model(name)?;
        model.check().map(|()| model)
    }

    /// The configured model, or else the model last picked, or else the default of the first provider that is
    /// set up, or else of one that has a key, so that the user learns what else that provider needs.
    pub fn default_model(&self) -> Result<String> {
        let picked = self.providers.picked.model.clone().filter(|name| self.usable_model(name).is_ok());
        let first = |is_wanted: fn(&Provider) -> bool| {
            self.providers.all().filter(|provider| is_wanted(provider)).find_map(Provider::default_model)
        };
        let chosen = self.config.model.clone().or(picked);
        if let Some(model) =
            chosen.or_else(|| first(Provider::is_set_up)).or_else(|| first(Provider::has_key))
        {
            return Ok(model);
        }
        let variables: Vec<_> = usual_key_variables().take(SUGGESTED_VARIABLES).collect();
        bail!(ErrorCode::NoModel.error(format!(
            "no model is available. Run `rouse login`; or set {} or another provider's key; or name a model in {}, \
             such as model = \"ollama/qwen3\"",
            variables.join(", "),
            self.config.file().display()
        )))
    }

    /// The thinking level with which a conversation starts to use a model.
    pub fn thinking_for(&self, model: &str) -> Option<Thinking> {
        let picked = &self.providers.picked;
        let shared =
            || picked.shared_level.filter(|_| self.default_model().is_ok_and(|default| default == model));
        self.config.thinking.or(picked.levels.get(model).copied()).or_else(shared)
    }
}
