//! Signing in to an HTTP server, and keeping its tokens. They are stored by the server's URL, never by its name.

use std::{fs, fs::File, io, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use reqwest::header::AUTHORIZATION;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, CredentialRefreshGuard,
    CredentialStore, OAuthClientConfig, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest,
    StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{net::TcpListener, task::spawn_blocking};
use url::Url;

use crate::{
    auth::Redirect,
    config::{Environment, McpServer, McpTransport, OAuthClient, paths::StateDir},
    http,
    mcp::Target,
    storage::{fingerprint, load_versioned, save, save_json},
};

const FORMAT: u32 = 1;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    version: u32,
    credentials: Option<StoredCredentials>,
    origin: Origin,
}

/// What a refresh needs to know of the sign-in that the tokens come from.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Origin {
    /// The server's refusal that led to the issuer. Some servers name their issuer nowhere else.
    challenge: Option<String>,
    /// The secret that the issuer gave when rouse registered itself.
    client_secret: Option<String>,
}

#[derive(Clone)]
struct Store {
    file: PathBuf,
    /// Saved along with any tokens.
    origin: Origin,
}

/// Sends OAuth's requests through the user's proxies, and with the certificates that they trust.
struct Http(Environment);

/// A sign-in that waits for the user.
pub struct SignIn {
    pub redirect: Arc<Redirect>,
    session: AuthorizationSession,
    store: Store,
}

/// What supplies a connection's tokens, and refreshes them.
pub async fn resume(target: &Target) -> Result<AuthorizationManager> {
    let (url, client) = endpoint(target)?;
    let store = Store::of(target)?;
    let Stored { credentials, origin, .. } = store.read()?;
    let mut manager = new_manager(target).await?;
    manager.set_credential_store(Store { origin: origin.clone(), ..store });
    let Some(credentials) = credentials else { return Ok(manager) };
    let issuer = manager.resolve_metadata_from_challenge(origin.challenge.as_deref()).await;
    let issuer = issuer
        .with_context(|| format!("The issuer of the MCP server {} cannot be found", target.server.name))?;
    manager.set_metadata(issuer.metadata);
    // False if the server has moved to another issuer, which knows neither the client nor its tokens.
    if !manager.initialize_from_store().await? {
        return new_manager(target).await;
    }
    if let Some(secret) = origin.client_secret.or(client.client_secret.clone()) {
        manager.configure_client(
            OAuthClientConfig::new(credentials.client_id, url.as_str()).with_client_secret(secret),
        )?;
    }
    Ok(manager)
}

/// The tokens and the client's secret from the last sign-in or refresh.
pub fn stored_secrets(server: &McpServer, state: &StateDir) -> Vec<String> {
    let McpTransport::Http { url, .. } = &server.transport else { return Vec::new() };
    let Stored { credentials, origin, .. } = Store::at(url, state).read().unwrap_or_default();
    let response = json!(credentials.and_then(|it| it.token_response));
    let tokens = ["access_token", "refresh_token"].map(|name| response[name].as_str().map(str::to_owned));
    tokens.into_iter().flatten().chain(origin.client_secret).collect()
}

/// Keeps a server's refusal for the next sign-in, which learns from it where to go and which scopes to ask for.
pub fn note_challenge(target: &Target, challenge: &str) {
    let note = || anyhow::Ok(save(&Store::of(target)?.challenge(), challenge.as_bytes())?);
    if let Err(error) = note() {
        tracing::warn!("cannot store an MCP server's challenge: {error:#}");
    }
}

/// Forgets the server's tokens. Returns false if there were none.
pub fn sign_out(target: &Target) -> Result<bool> {
    match fs::remove_file(Store::of(target)?.file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => Ok(removed.map(|()| true)?),
    }
}

impl SignIn {
    pub async fn begin(target: &Target) -> Result<Self> {
        let (OAuthClient { client_id, client_secret, callback_port }, mut store) =
            (endpoint(target)?.1, Store::of(target)?);
        let listener = TcpListener::bind(("127.0.0.1", callback_port.unwrap_or(0))).await;
        let listener = listener.context("cannot listen for the browser's redirect")?;
        // Clients that are registered by hand, as for other agents, name `localhost`.
        let host = if callback_port.is_some() { "localhost" } else { "127.0.0.1" };
        let address = format!("http://{host}:{}/callback", listener.local_addr()?.port());

        let mut manager = new_manager(target).await?;
        store.origin.challenge = fs::read_to_string(store.challenge()).ok().filter(|it| !it.is_empty());
        let metadata =
            manager.resolve_metadata_from_challenge(store.origin.challenge.as_deref()).await?.metadata;
        // A sign-in for a further scope must not lose those that the same issuer has granted.
        let earlier = store.read()?.credentials.filter(|it| it.issuer == metadata.issuer);
        manager.set_metadata(metadata);
        let mut scopes = manager.select_initial_scopes(&[]).await;
        scopes.extend(earlier.into_iter().flat_map(|it| it.granted_scopes));
        scopes.sort_unstable();
        scopes.dedup();

        let mut request =
            AuthorizationRequest::new(&address).with_initial_scope_selection().with_scopes(&scopes);
        (request.client_id, request.client_secret) = (client_id.clone(), client_secret.clone());
        if client_id.is_none() {
            let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
            let registered = manager.register_client("rouse", &address, &scopes).await;
            let registered =
                registered.context("rouse cannot register itself; give the entry an `oauth` client")?;
            store.origin.client_secret.clone_from(&registered.client_secret);
            (request.client_id, request.client_secret) =
                (Some(registered.client_id), registered.client_secret);
        }
        manager.set_credential_store(store.clone());
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
        let page = Url::parse(&session.auth_url)?;
        // The page is handed to the desktop, which would open any kind of address.
        ensure!(matches!(page.scheme(), "http" | "https"), "the server's sign-in page is no web page");
        Ok(Self { redirect: Arc::new(Redirect::new(listener, page)), session, store })
    }

    /// Waits for the browser. Earlier tokens stay until the new ones are stored.
    pub async fn finish(self) -> Result<()> {
        let address = self.redirect.arrival().await;
        let said = |wanted: &str| address.query_pairs().find(|(name, _)| name == wanted).map(|(_, it)| it);
        if let Some(error) = said("error_description").or(said("error")) {
            bail!("the sign-in was refused: {error}");
        }
        let _refreshes_wait = self.store.acquire_refresh_guard().await?;
        self.session.handle_callback_url(address.as_str()).await?;
        Ok(())
    }
}

pub fn check_takes_sign_in(target: &Target) -> Result<()> {
    endpoint(target).map(drop)
}

fn endpoint(Target { server, .. }: &Target) -> Result<(&Url, &OAuthClient)> {
    match &server.transport {
        McpTransport::Http { url, headers, oauth } if !headers.contains_key(AUTHORIZATION) => {
            Ok((url, oauth))
        }
        McpTransport::Http { .. } => {
            bail!("{} takes no sign-in: its entry has an Authorization header", server.name)
        }
        McpTransport::Stdio { .. } => {
            bail!("{} takes no sign-in: it is a command, and has no `url`", server.name)
        }
    }
}

async fn new_manager(target: &Target) -> Result<AuthorizationManager> {
    let http = Arc::new(Http(target.env.clone()));
    Ok(AuthorizationManager::new_with_oauth_http_client(endpoint(target)?.0.clone(), http).await?)
}

impl Store {
    fn of(target: &Target) -> Result<Self> {
        fs::create_dir_all(target.state.mcp())?;
        Ok(Self::at(endpoint(target)?.0, &target.state))
    }

    fn at(url: &Url, state: &StateDir) -> Self {
        let name = fingerprint(url.as_str().as_bytes());
        Self { file: state.mcp().join(format!("{name}.tokens")), origin: Origin::default() }
    }

    fn challenge(&self) -> PathBuf {
        self.file.with_extension("challenge")
    }

    fn read(&self) -> Result<Stored> {
        load_versioned(&self.file, FORMAT)
    }
}

fn store_error(error: impl Into<anyhow::Error>) -> AuthError {
    AuthError::CredentialStoreError(format!("{:#}", error.into()))
}

#[async_trait]
impl CredentialStore for Store {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().map_err(store_error)?.credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        if credentials.token_response.is_none() {
            return self.clear().await;
        }
        let stored = Stored { version: FORMAT, credentials: Some(credentials), origin: self.origin.clone() };
        // The file is synced, because losing the newest refresh token would sign the user out.
        save_json(&self.file, &stored).and_then(|()| File::open(&self.file)?.sync_all()).map_err(store_error)
    }

    /// The library clears tokens whenever it finds another issuer, which a passing fault of the server can cause.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    /// A refresh token can be used only once, so the host and the command line take turns.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let lock = File::create(self.file.with_extension("lock")).map_err(store_error)?;
        let locked = spawn_blocking(move || lock.lock().map(|()| lock)).await.map_err(store_error)?;
        Ok(Some(CredentialRefreshGuard::new(locked.map_err(store_error)?)))
    }
}

impl OAuthHttpClient for Http {
    fn execute(&self, OAuthHttpRequest { request, .. }: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request)?;
            *request.timeout_mut() = Some(REQUEST_TIMEOUT);
            let sent = http::client(request.url().as_str(), &self.0)?.execute(request).await;
            let mut response = sent.map_err(|error| http::cause(&error))?;
            let (body, _) =
                http::body(&mut response, LARGEST_ANSWER).await.map_err(|error| http::cause(&error))?;
            let mut answer = ::http::Response::new(body);
            (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
            Ok(answer)
        })
    }
}
