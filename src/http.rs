//! HTTP clients, with the proxies and the trusted certificates that a client's environment names.

use std::{
    env::split_paths,
    net::IpAddr,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use parking_lot::Mutex;
use reqwest::{Certificate, Client, ClientBuilder, Proxy, Response, redirect};
use serde_json::Value;
use url::{Host, Url};

use crate::config::Environment;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The variables whose certificates replace the system's. The TLS library also reads them from its own
/// process, so the host must be started without them, or its first client's would apply to all.
pub const TRUST_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];
/// Names certificates to trust in addition. Other coding agents run on Node.js, so offices often set this one.
const EXTRA_TRUST_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";
const SECURE_PROXY_VARIABLES: [&str; 2] = ["HTTPS_PROXY", "https_proxy"];
const PLAIN_PROXY_VARIABLES: [&str; 2] = ["HTTP_PROXY", "http_proxy"];
const ANY_PROXY_VARIABLES: [&str; 2] = ["ALL_PROXY", "all_proxy"];
const NO_PROXY_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];
const MOST_CLIENTS: usize = 16;
const LARGEST_JSON: usize = 64 << 20;

/// How one environment reaches one kind of address. Equal routes share a client, and so its connections.
#[derive(PartialEq)]
struct Route {
    /// The variable that names the proxy, and its value.
    proxy: Option<(&'static str, String)>,
    /// `None` if no TLS is involved. Loading the system's certificates is slow, and is then skipped.
    trust: Option<Vec<Roots>>,
}

/// A file or a directory of certificates.
#[derive(PartialEq)]
struct Roots {
    variable: &'static str,
    path: PathBuf,
    /// Makes a route differ once the user has mended the file.
    modified: Option<SystemTime>,
}

/// The client with which `env` reaches `url`.
pub fn client(url: &str, env: &Environment) -> Result<Client> {
    static CLIENTS: Mutex<Vec<(Route, Client)>> = Mutex::new(Vec::new());
    let route = Route::to(&Url::parse(url)?, env);
    if let Some((_, client)) = CLIENTS.lock().iter().find(|(known, _)| *known == route) {
        return Ok(client.clone());
    }
    let client = route.build(|builder| builder)?;
    let mut clients = CLIENTS.lock();
    clients.truncate(MOST_CLIENTS - 1);
    clients.insert(0, (route, client.clone()));
    Ok(client)
}

/// Like [`client`], but with settings of the caller's, and so shared with nobody.
pub fn own_client(
    url: &Url,
    env: &Environment,
    adjust: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Result<Client> {
    Route::to(url, env).build(adjust)
}

/// What went wrong with a request, without its URL, which may hold a secret.
pub fn cause(error: &reqwest::Error) -> String {
    anyhow::Chain::new(error).skip(1).last().map_or("the request failed".into(), ToString::to_string)
}

/// Every variable that has a say in who can read a request on its way.
pub fn route_variables() -> impl Iterator<Item = &'static str> {
    let proxies = [SECURE_PROXY_VARIABLES, PLAIN_PROXY_VARIABLES, ANY_PROXY_VARIABLES, NO_PROXY_VARIABLES];
    proxies.into_iter().flatten().chain(TRUST_VARIABLES).chain([EXTRA_TRUST_VARIABLE, "PWD"])
}

/// The variable that names the proxy for `url`.
pub fn proxy_variable(url: &str, env: &Environment) -> Option<&'static str> {
    Some(Route::to(&Url::parse(url).ok()?, env).proxy?.0)
}

/// Whether `url` is on this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}

/// Reads the body of a successful response as JSON.
pub async fn json(mut response: Response) -> Result<Value> {
    ensure!(response.status().is_success(), "the server answered {}", response.status());
    let (body, is_cut) = body(&mut response, LARGEST_JSON).await.map_err(reqwest::Error::without_url)?;
    ensure!(!is_cut, "the answer is over {} MiB", LARGEST_JSON >> 20);
    serde_json::from_slice(&body).context("the answer is not JSON")
}

/// Reads at most `limit` bytes of a body. Also returns whether there were more.
pub async fn body(response: &mut Response, limit: usize) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            body.truncate(limit);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

impl Route {
    fn to(url: &Url, env: &Environment) -> Self {
        let is_secure = url.scheme() == "https";
        let own = if is_secure { SECURE_PROXY_VARIABLES } else { PLAIN_PROXY_VARIABLES };
        let no_proxy = NO_PROXY_VARIABLES.into_iter().find_map(|name| env.get(name)).unwrap_or_default();
        let is_direct = is_loopback(url) || no_proxy.split([',', ' ']).any(|entry| exempts(entry, url));
        let mut names = own.into_iter().chain(ANY_PROXY_VARIABLES).filter(|_| !is_direct);
        let proxy = names.find_map(|name| Some((name, env.get(name)?.trim().to_owned())));
        let uses_tls = is_secure || proxy.as_ref().is_some_and(|(_, proxy)| proxy.starts_with("https:"));
        Self { proxy, trust: uses_tls.then(|| Roots::named_in(env)) }
    }

    fn build(&self, adjust: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<Client> {
        let mut builder = Client::builder()
            .user_agent(concat!("rouse/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would carry the API key to another host.
            .redirect(redirect::Policy::none())
            .no_proxy();
        builder = adjust(builder);
        if let Some((variable, address)) = &self.proxy {
            // The library's error is left out, because it quotes the address with its password.
            let proxy =
                Proxy::all(address).ok().with_context(|| format!("${variable} is not a proxy's URL"))?;
            builder = builder.proxy(proxy);
        }
        let Some(trust) = &self.trust else { return Ok(builder.tls_certs_only([]).build()?) };
        let certificates: Vec<Certificate> = trust.iter().flat_map(|roots| load(&roots.path)).collect();
        let builder = match trust.iter().find(|roots| roots.variable != EXTRA_TRUST_VARIABLE) {
            None => builder.tls_certs_merge(certificates),
            Some(Roots { variable, path, .. }) => {
                ensure!(
                    !certificates.is_empty(),
                    "${variable}: there is no certificate in {}",
                    path.display()
                );
                builder.tls_certs_only(certificates)
            }
        };
        builder.build().context("cannot load the trusted certificates")
    }
}

/// Whether an entry of `NO_PROXY` covers `url`. The HTTP library's own reading knows neither ports nor
/// `*.example.com`, and lets `*` cover no IP address.
fn exempts(entry: &str, url: &Url) -> bool {
    let entry = entry.trim().to_lowercase();
    let own_port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    let covers = |pattern: &str| {
        let address: IpAddr = match url.host() {
            _ if pattern == "*" => return true,
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            Some(Host::Domain(name)) => {
                let domain = pattern.trim_matches(['*', '.']);
                return format!(".{}", name.trim_end_matches('.')).ends_with(&format!(".{domain}"));
            }
            None => return false,
        };
        pattern.trim_matches(['[', ']']).parse() == Ok(address)
            || pattern.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
    };
    covers(&entry) || entry.strip_suffix(&own_port).is_some_and(covers)
}

impl Roots {
    fn named_in(env: &Environment) -> Vec<Self> {
        let mut all = Vec::new();
        for variable in TRUST_VARIABLES.into_iter().chain([EXTRA_TRUST_VARIABLE]) {
            for path in env.get(variable).into_iter().flat_map(split_paths) {
                // The host's own directory is not the shell's, to which a relative path refers.
                let path = Path::new(env.get("PWD").unwrap_or_default()).join(path);
                let modified = path.metadata().and_then(|file| file.modified()).ok();
                all.push(Self { variable, path, modified });
            }
        }
        all
    }
}

fn load(path: &Path) -> impl Iterator<Item = Certificate> + use<> {
    let (file, dir) = if path.is_dir() { (None, Some(path)) } else { (Some(path), None) };
    let found = rustls_native_certs::load_certs_from_paths(file, dir).certs;
    found.into_iter().filter_map(|certificate| Certificate::from_der(&certificate).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_people_write_it() {
        for (list, host, is_direct) in [
            ("corp.invalid", "corp.invalid", true),
            ("other.invalid, CORP.invalid", "llm.corp.invalid", true),
            ("other.invalid .corp.invalid", "llm.corp.invalid.", true),
            ("*.corp.invalid", "llm.corp.invalid", true),
            ("corp.invalid", "notcorp.invalid", false),
            ("corp.invalid", "corp.invalid.other.invalid", false),
            ("corp.invalid:443", "corp.invalid", true),
            ("corp.invalid:8443", "corp.invalid", false),
            (",, .", "corp.invalid", false),
            ("*", "192.0.2.7", true),
            ("192.0.2.7:8000", "192.0.2.7:8000", true),
            ("192.0.2.0/24", "192.0.2.7", true),
            ("192.0.2.0/30,2.7", "192.0.2.7", false),
            ("[2001:db8::1]", "[2001:db8::1]", true),
            ("2001:db8::/32", "[2001:db8::1]", true),
        ] {
            for variable in NO_PROXY_VARIABLES {
                let mut env = Environment::default();
                env.set("HTTPS_PROXY", "http://proxy.invalid");
                env.set(variable, list);
                let proxy = proxy_variable(&format!("https://{host}/v1"), &env);
                assert_eq!(proxy.is_none(), is_direct, "{host} with {list}");
            }
        }
    }

    #[test]
    fn the_proxy_follows_the_scheme_and_is_never_used_for_this_machine() {
        let mut env = Environment::default();
        for name in ["https_proxy", "ALL_PROXY"] {
            env.set(name, "http://proxy.invalid");
        }
        assert_eq!(proxy_variable("https://model.invalid", &env), Some("https_proxy"));
        assert_eq!(proxy_variable("http://localhost.invalid", &env), Some("ALL_PROXY"));
        for host in ["localhost", "LocalHost.", "llm.localhost", "127.0.0.2", "0.0.0.0", "[::1]"] {
            assert_eq!(proxy_variable(&format!("https://{host}:1/v1"), &env), None, "{host}");
        }
    }
}
