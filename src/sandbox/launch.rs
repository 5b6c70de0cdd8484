//! The worker's side of a confined job, from before its shell starts until it has ended.

use std::{
    ffi::OsString,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::Arc,
    thread,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    Policy, SANDBOX_VARIABLE, Scope, TMP,
    network::{Ask, Network},
    planted, proxy, system,
    system::Broker,
};

/// Variables that lead to services which a job cannot reach. Without them, programs do not try.
const REMOVED: &str = "ALL_PROXY all_proxy DBUS_SESSION_BUS_ADDRESS DISPLAY GPG_AGENT_INFO NVIM RUSTC_WRAPPER SSH_AUTH_SOCK \
    STY TMUX TMUX_PANE WAYLAND_DISPLAY XAUTHORITY";
const PROXY_VARIABLES: &str = "HTTP_PROXY http_proxy HTTPS_PROXY https_proxy npm_config_proxy \
    npm_config_https_proxy YARN_HTTP_PROXY YARN_HTTPS_PROXY CARGO_HTTP_PROXY";
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// A job that is about to start.
pub struct Launch {
    policy: Policy,
    proxy: TcpListener,
}

/// A job whose shell has started under its policy. Its connections wait until [`Self::serve`] is called.
pub struct Confined {
    policy: Policy,
    proxy: TcpListener,
    broker: Broker,
}

pub struct Served(Arc<Network>);

/// What a confined job did that its agent or the user should hear of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Incidents {
    /// The hosts and sockets that it could not reach.
    pub refused: Vec<String>,
    /// The files that appeared where git would load or run them, by their present names.
    pub planted: Vec<PathBuf>,
}

impl Launch {
    pub fn new(policy: &Policy) -> Result<Self> {
        policy.place.create().context("cannot make the sandbox's scratch directory")?;
        let proxy =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot start the sandbox's proxy")?;
        Ok(Self { policy: policy.clone(), proxy })
    }

    /// The command for [`Self::start`], with the variables that a confined program needs.
    pub fn command(&self, program: &Path) -> Result<Command> {
        let mut command = system::command(program, &self.policy);
        for name in REMOVED.split(' ') {
            command.env_remove(name);
        }
        command.envs(self.variables()?);
        Ok(command)
    }

    /// If this fails, no part of the command has run. Call it before the process has started any thread.
    pub fn start(self, command: Command) -> Result<(Child, Confined)> {
        let (child, broker) = system::start(command, &self.policy).context("cannot set up the sandbox")?;
        Ok((child, Confined { policy: self.policy, proxy: self.proxy, broker }))
    }

    fn variables(&self) -> Result<Vec<(&'static str, OsString)>> {
        let Policy { scope, place, substitutes, pnpm_store, .. } = &self.policy;
        let (port, tmp) = (self.proxy.local_addr()?.port(), TMP.map_or(place.scratch(), PathBuf::from));
        // Java ignores the usual variables.
        let properties =
            ["http", "https"].map(|it| format!(" -D{it}.proxyHost=127.0.0.1 -D{it}.proxyPort={port}"));
        let java = std::env::var("JAVA_TOOL_OPTIONS").unwrap_or_default() + &properties.concat();
        let mut set: Vec<(&str, OsString)> = vec![
            (SANDBOX_VARIABLE, "1".into()),
            ("NODE_USE_ENV_PROXY", "1".into()),
            // uv would warn each time that it cannot link across mounts.
            ("UV_LINK_MODE", "copy".into()),
            ("JAVA_TOOL_OPTIONS", java.trim().into()),
            // A headless Neovim fails if it cannot write its ShaDa file.
            ("XDG_STATE_HOME", tmp.join(".state").into()),
        ];
        set.extend(["TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"].map(|name| (name, tmp.clone().into())));
        set.extend(["NO_PROXY", "no_proxy", "npm_config_noproxy"].map(|name| (name, NOT_PROXIED.into())));
        set.extend(PROXY_VARIABLES.split(' ').map(|name| (name, format!("http://127.0.0.1:{port}").into())));
        let npmrc = substitutes.values().find(|copy| copy.ends_with(".npmrc"));
        set.extend(npmrc.map(|copy| ("NPM_CONFIG_USERCONFIG", copy.into())));
        for name in ["npm_config_store_dir", "pnpm_config_store_dir"] {
            set.extend(pnpm_store.iter().map(|store| (name, store.into())));
        }
        // `npm install` would have Husky install git's hooks, and fail with it.
        set.extend((*scope != Scope::Repository).then(|| ("HUSKY", "0".into())));
        Ok(set)
    }
}

impl Confined {
    /// Starts the threads that handle the job's connections.
    pub fn serve(self, ask: Ask) -> Served {
        let Self { policy, proxy, broker } = self;
        let network = Arc::new(Network::new(policy, ask));
        network.listeners.trust(&proxy);
        let (for_proxy, for_broker) = (network.clone(), network.clone());
        thread::spawn(move || proxy::serve(&proxy, &for_proxy));
        thread::spawn(move || broker.serve(&for_broker));
        Served(network)
    }
}

impl Served {
    /// Call this once the job's processes are gone.
    pub fn finish(self) -> Incidents {
        let Network { policy, listeners, .. } = &*self.0;
        listeners.forget();
        let planted = policy.absent.iter().flat_map(|file| planted::disarm(file));
        Incidents { refused: self.0.refusals(), planted: planted.collect() }
    }
}
