//! "Sign in with ChatGPT": the authorisation code flow with PKCE, and refreshing and revoking the tokens.

use std::{collections::HashMap, sync::LazyLock, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio_util::task::TaskTracker;
use url::Url;
use uuid::Uuid;

use super::{Accounts, Tokens};
use crate::{
    config::{Environment, paths::StateDir},
    http,
};

const RESOURCE: &str = "https://api.openai.com/v1";
const ELIGIBLE: &str =
    "Other apps can use a Plus or Pro plan, but not a Free account; an API key works with any";
const ANEW: &str = "For another account or workspace, run `rouse login chatgpt --new`";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
/// An access token that expires within this many seconds is refreshed before use.
const EXPIRY_MARGIN_SECONDS: i64 = 120;
const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);

static REFRESHES: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// The sign-in server could not be reached, or was too busy. Trying again later may work.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

/// The sign-in server has refused a request, for the reason that this code gives.
#[derive(Debug, thiserror::Error)]
#[error("OpenAI refused the sign-in ({0}); run `rouse login chatgpt`")]
struct Refused(String);

/// The sign-in server.
pub struct Issuer {
    url: String,
    http: reqwest::Client,
}

/// One attempt to sign in.
pub struct SignIn {
    issuer: Issuer,
    state_dir: StateDir,
    /// `None` if this attempt registers rouse with the user's account.
    client_id: Option<String>,
    redirect: String,
    verifier: String,
    state: String,
    nonce: String,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    refresh_token: Option<String>,
    id_token: Option<String>,
    expires_in: i64,
    scope: Option<String>,
}

impl SignIn {
    pub fn new(issuer: Issuer, state_dir: &StateDir, client_id: Option<String>, port: u16) -> Self {
        let secret = || format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let redirect = format!("http://127.0.0.1:{port}/auth/callback");
        let state_dir = state_dir.clone();
        Self { issuer, state_dir, client_id, redirect, verifier: secret(), state: secret(), nonce: secret() }
    }

    /// The consent page that the user must open.
    pub async fn url(&self) -> Result<Url> {
        let new_id = || Uuid::new_v4().urn().to_string();
        let host_id =
            Accounts::change(&self.state_dir, |accounts| accounts.host_id.get_or_insert_with(new_id).clone())
                .await?;
        let parameters = [
            ("client_id", self.client_id.as_deref().unwrap_or("dynamic_agent_client")),
            ("ext_agent_host_id", &host_id),
            ("response_type", "code"),
            ("redirect_uri", &self.redirect),
            ("resource", RESOURCE),
            ("scope", &format!("openid profile email offline_access resource.invoke {PLAN_SCOPE}")),
            ("state", &self.state),
            ("nonce", &self.nonce),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(Sha256::digest(&self.verifier))),
            ("code_challenge_method", "S256"),
        ];
        let parameters =
            parameters.into_iter().chain(self.client_id.is_none().then_some(("agent_name_hint", "rouse")));
        Ok(Url::parse_with_params(&format!("{}/api/accounts/authorize", self.issuer.url), parameters)?)
    }

    /// `callback` holds the query parameters of the redirect.
    pub async fn finish(&self, callback: &HashMap<String, String>) -> Result<Tokens> {
        if let Some(error) = callback.get("error_description").or(callback.get("error")) {
            bail!("OpenAI refused: {error}. {}", if self.client_id.is_some() { ANEW } else { ELIGIBLE });
        }
        let given = |name: &str| callback.get(name).with_context(|| format!("the address has no `{name}`"));
        let client_id = self.client_id.as_ref().map_or_else(|| given("client_id"), Ok)?;
        ensure!(
            callback.get("client_id").is_none_or(|named| named == client_id),
            "OpenAI answered for another registration. {ANEW}"
        );
        Accounts::change(&self.state_dir, |accounts| accounts.registration = Some(client_id.clone())).await?;
        let form = [
            ("grant_type", "authorization_code"),
            ("client_id", client_id),
            ("code", given("code")?),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect),
            ("resource", RESOURCE),
        ];
        let grant = match self.issuer.grant(&form).await {
            // An account whose plan is not eligible gets this code, and no description.
            Err(error) if error.downcast_ref().is_some_and(|Refused(code)| code == "invalid_grant") => {
                bail!("OpenAI refused the sign-in (invalid_grant). {ELIGIBLE}. {ANEW}")
            }
            grant => grant?,
        };
        let may_use_plan =
            grant.scope.iter().flat_map(|scope| scope.split(' ')).any(|scope| scope == PLAN_SCOPE);
        ensure!(may_use_plan, "this account did not grant the use of its ChatGPT plan");
        self.validate(grant.id_token.as_deref().unwrap_or_default(), client_id)
            .context("OpenAI's ID token is not valid")?;
        Ok(grant.tokens(client_id, ""))
    }

    /// Checks the ID token's claims. The signature is not checked: OpenID Connect allows that for a token
    /// that comes straight from the issuer over TLS.
    fn validate(&self, id_token: &str, client_id: &str) -> Result<()> {
        let claims = id_token.split('.').nth(1).context("it is not a JWT")?;
        let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(claims)?)?;
        let issuer = claims["iss"].as_str().unwrap_or_default();
        ensure!(issuer.trim_end_matches('/') == self.issuer.url, "it has another issuer");
        ensure!(
            claims["aud"] == client_id
                || claims["aud"].as_array().is_some_and(|all| all.contains(&client_id.into())),
            "it is for another client"
        );
        ensure!(claims["nonce"] == self.nonce, "it is for another sign-in");
        ensure!(claims["exp"].as_i64() > Some(Timestamp::now().as_second()), "it has expired");
        Ok(())
    }
}

impl Grant {
    fn tokens(self, client_id: &str, old_refresh: &str) -> Tokens {
        Tokens {
            client_id: client_id.to_owned(),
            access: self.access_token,
            refresh: self.refresh_token.unwrap_or_else(|| old_refresh.to_owned()),
            expires_at: Timestamp::now().as_second().saturating_add(self.expires_in),
        }
    }
}

impl Issuer {
    pub fn new(url: String, env: &Environment) -> Result<Self> {
        Ok(Self { http: http::client(&url, env)?, url })
    }

    /// Ends the session at OpenAI, so that no copy of the tokens works any more.
    pub async fn revoke(&self, tokens: &Tokens) -> Result<()> {
        let form = [
            ("token", &*tokens.refresh),
            ("token_type_hint", "refresh_token"),
            ("client_id", &tokens.client_id),
        ];
        let status = self.post("revoke", &form).await?.status();
        ensure!(status.is_success(), "{} answered {status}", self.url);
        Ok(())
    }

    async fn grant(&self, form: &[(&str, &str)]) -> Result<Grant> {
        let response = self.post("token", form).await?;
        let status = response.status();
        // The body may hold a token, so errors quote neither the body nor a parser's message about the body.
        let body: Value = response.json().await.unwrap_or_default();
        let code = body["error"].as_str().or(body["error"]["code"].as_str()).unwrap_or("no reason given");
        ensure!(status.is_success(), Refused(code.to_owned()));
        serde_json::from_value(body).ok().context("OpenAI's answer holds no token")
    }

    async fn post(&self, action: &str, form: &[(&str, &str)]) -> Result<reqwest::Response> {
        let url = &self.url;
        let request =
            self.http.post(format!("{url}/api/accounts/oauth/{action}")).form(form).timeout(TOKEN_TIMEOUT);
        let unreachable = |error: reqwest::Error| {
            Unreachable(format!("cannot reach {url}: {:#}", anyhow::Error::from(error.without_url())))
        };
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        ensure!(
            !status.is_server_error() && status.as_u16() != 429,
            Unreachable(format!("{url} answered {status}"))
        );
        Ok(response)
    }
}

/// Returns an access token, after refreshing it if it is about to expire or the provider has `rejected` it.
pub async fn access_token(
    state: &StateDir,
    issuer: &str,
    env: &Environment,
    rejected: Option<&str>,
) -> Result<String> {
    let signed_out = "nobody is signed in; run `rouse login chatgpt`";
    let tokens = Accounts::load(state)?.chatgpt.context(signed_out)?;
    let expires_soon = tokens.expires_at - EXPIRY_MARGIN_SECONDS <= Timestamp::now().as_second();
    if !expires_soon && rejected != Some(tokens.access.as_str()) {
        return Ok(tokens.access);
    }
    let (state, issuer) = (state.clone(), Issuer::new(issuer.to_owned(), env)?);
    // The refresh runs as a separate task, so that stopping the turn cannot cancel it. A refresh token works
    // only once, so a cancellation between using the old token and saving the new one would sign the user
    // out.
    let refresh = REFRESHES.spawn(async move {
        let mut locked = Accounts::lock(&state).await?;
        let current = locked.accounts.chatgpt.clone().context(signed_out)?;
        // Another task or process may have refreshed the token while this task waited for the lock.
        if current.access != tokens.access {
            return Ok(current.access);
        }
        let form = [
            ("grant_type", "refresh_token"),
            ("client_id", &current.client_id),
            ("refresh_token", &current.refresh),
            ("resource", RESOURCE),
        ];
        let fresh = issuer.grant(&form).await?.tokens(&current.client_id, &current.refresh);
        locked.accounts.chatgpt = Some(fresh.clone());
        locked.save()?;
        Ok(fresh.access)
    });
    refresh.await?
}

/// Waits until every refresh in progress has saved its tokens. Call this before the process exits.
pub async fn finish_refreshes() {
    REFRESHES.close();
    REFRESHES.wait().await;
}
