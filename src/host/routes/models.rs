//! Requests that list models and set them up.

use std::sync::Arc;

use anyhow::{Context, Result};
use strum::VariantNames;
use tokio_util::sync::CancellationToken;

use crate::{
    auth::BrowserSignIn,
    config::{ThinkingChoice, paths},
    host::{client::Client, slash},
    provider::{AgentEnv, doctor, listing, setup},
    rpc::{
        Finding, ModelList, Offer, Origin, Picked, SetupChoices,
        request::{
            BeginSignIn, CancelSignIn, ExamineModel, FinishSignIn, GiveSignInAddress, Handle, ListModels,
            ListSetupChoices, PickLocalModel, PickModel, SaveKey, UseServer,
        },
    },
};

impl Handle<ListModels> for Client {
    async fn handle(&self, ListModels { origin }: ListModels) -> Result<ModelList> {
        let Origin { cwd, env } = self.vetted(origin);
        // Listing runs the keys' commands, which a confined job could have planted in the project.
        let env = env.outside(&paths::project_of(&cwd, env.home().as_deref()));
        let (offers, problems) = listing::offers(&AgentEnv::load(env, None)?).await;
        Ok(ModelList {
            offers,
            problems,
            thinking_levels: ThinkingChoice::VARIANTS.iter().map(|level| level.to_string()).collect(),
        })
    }
}

impl Handle<ExamineModel> for Client {
    async fn handle(&self, ExamineModel { origin, model }: ExamineModel) -> Result<Vec<Finding>> {
        let project = paths::project_of(&origin.cwd, origin.env.home().as_deref());
        let env = AgentEnv::for_project(origin.env, &project, false)?;
        let model = listing::study(&env, &model.map_or_else(|| env.default_model(), Ok)?).await?;
        let (endpoint, _lease) =
            self.host.agents.connect(&model.name, &origin.cwd, &env, None, &|_| ()).await?;
        Ok(doctor::examine(&endpoint, &env).await)
    }
}

impl Handle<ListSetupChoices> for Client {
    async fn handle(&self, ListSetupChoices { origin }: ListSetupChoices) -> Result<SetupChoices> {
        setup::choices(&AgentEnv::load(origin.env, None)?)
    }
}

impl Handle<PickModel> for Client {
    async fn handle(&self, PickModel { origin, model, thinking }: PickModel) -> Result<Picked> {
        let thinking = thinking.as_deref().map(slash::one_of).transpose()?;
        setup::pick(&AgentEnv::load(origin.env, None)?, &origin.cwd, Some(&model), thinking).await
    }
}

impl Handle<PickLocalModel> for Client {
    async fn handle(&self, PickLocalModel { origin, source }: PickLocalModel) -> Result<Picked> {
        setup::pick_local(&AgentEnv::load(origin.env, None)?, &origin.cwd, &source).await
    }
}

impl Handle<SaveKey> for Client {
    async fn handle(&self, SaveKey { origin, provider, key }: SaveKey) -> Result<()> {
        setup::save_key(&AgentEnv::load(origin.env, None)?, &provider, &key).await
    }
}

impl Handle<UseServer> for Client {
    async fn handle(&self, UseServer { origin, address }: UseServer) -> Result<Vec<Offer>> {
        setup::use_server(&AgentEnv::load(origin.env, None)?, &address).await
    }
}

impl Handle<BeginSignIn> for Client {
    async fn handle(&self, BeginSignIn { origin, anew }: BeginSignIn) -> Result<String> {
        self.handle(CancelSignIn {}).await?;
        let sign_in = Arc::new(setup::begin_sign_in(&AgentEnv::load(origin.env, None)?, anew).await?);
        *self.sign_in.lock() = Some((sign_in.clone(), self.gone.child_token()));
        Ok(sign_in.redirect.page.to_string())
    }
}

impl Handle<FinishSignIn> for Client {
    async fn handle(&self, FinishSignIn { origin }: FinishSignIn) -> Result<Option<String>> {
        let ((sign_in, cancel), env) = (self.current_sign_in()?, AgentEnv::load(origin.env, None)?);
        let Some(model) = cancel.run_until_cancelled(setup::finish_sign_in(&env, &sign_in)).await else {
            return Ok(None);
        };
        self.sign_in.lock().take();
        model.map(Some)
    }
}

impl Handle<GiveSignInAddress> for Client {
    async fn handle(&self, GiveSignInAddress { address }: GiveSignInAddress) -> Result<()> {
        self.current_sign_in()?.0.redirect.accept_address(&address)
    }
}

impl Handle<CancelSignIn> for Client {
    async fn handle(&self, _: CancelSignIn) -> Result<()> {
        if let Some((_, cancel)) = self.sign_in.lock().take() {
            cancel.cancel();
        }
        Ok(())
    }
}

impl Client {
    fn current_sign_in(&self) -> Result<(Arc<BrowserSignIn>, CancellationToken)> {
        self.sign_in.lock().clone().context("no sign-in is under way")
    }
}
