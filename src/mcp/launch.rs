//! How a server's command is run, and what it could then load from the project.
//!
//! Agents write the project and the package caches unasked, while a server runs outside the sandbox. So a server
//! is kept away from both where it can be, and whatever it stays exposed to needs the user's approval.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{Target, code};
use crate::{
    config::{Environment, McpTransport, paths},
    storage::{fingerprint, load_json},
};

/// Variables that tell a program where to find code.
const LOADERS: &str = "PATH LD_LIBRARY_PATH LD_PRELOAD DYLD_LIBRARY_PATH DYLD_INSERT_LIBRARIES BASH_ENV NODE_PATH \
    NODE_OPTIONS PYTHONPATH PYTHONHOME PYTHONUSERBASE VIRTUAL_ENV CONDA_PREFIX UV_PROJECT UV_PROJECT_ENVIRONMENT \
    RUBYLIB RUBYOPT GEM_HOME GEM_PATH BUNDLE_GEMFILE PERL5LIB CLASSPATH LUA_PATH LUA_CPATH";
/// Launchers such as `npx` run a server straight from their cache, so servers get caches that no job can write.
const CACHES: &[(&str, &str)] = &[
    ("npm_config_cache", "npm"),
    // pnpm has read npm's variables up to version 10, and its own since.
    ("npm_config_store_dir", "pnpm-store"),
    ("npm_config_cache_dir", "pnpm"),
    ("pnpm_config_store_dir", "pnpm-store"),
    ("pnpm_config_cache_dir", "pnpm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn-berry"),
    ("COREPACK_HOME", "corepack"),
    ("GOCACHE", "go-build"),
    ("GOMODCACHE", "go-mod"),
    ("UV_CACHE_DIR", "uv"),
    ("PIP_CACHE_DIR", "pip"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("DENO_DIR", "deno"),
];
/// Version managers pick an interpreter by these files, in the directory where it starts or in one above.
const VERSION_FILES: &str = ".tool-versions .python-version .node-version .nvmrc mise.toml .mise.toml";
const READ_BY_NPX: &str = "node_modules package.json .npmrc bunfig.toml";
const READ_BY_UVX: &str = "uv.toml pyproject.toml";

pub struct Launch {
    pub words: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: Environment,
    /// The files and directories of the project from which the server could load code.
    pub exposure: Vec<PathBuf>,
}

impl Launch {
    /// `None` for a server that is reached by HTTP.
    pub fn of(Target { server, project, env, state }: &Target) -> Option<Self> {
        let McpTransport::Stdio { command, env: own, cwd } = &server.transport else { return None };
        let is_users = server.project_file.is_none();
        // The user's own server starts in a directory of its own, so `.` is its way to name the project.
        let is_apart = is_users && cwd.is_none();
        let cwd = match is_apart {
            true => state.mcp_run(project, &server.name),
            false => paths::expand(cwd.as_deref().unwrap_or_default(), project, env),
        };
        let word = |word: &String| match word.as_str() {
            "." if is_apart => project.into(),
            _ if is_apart && word.starts_with("./") => project.join(&word[2..]).into(),
            _ if word.starts_with("~/") => paths::expand(word, &cwd, env).into(),
            _ => OsString::from(word),
        };
        let words = command.iter().map(word).collect();
        let mut launch = Self { words, cwd, env: env.clone(), exposure: Vec::new() };

        // A project that takes in the home is never confined, and holds the user's own programs too.
        let spans_home = env.home().is_some_and(|home| home.starts_with(project));
        if is_users && !spans_home {
            launch.load_nothing_from(project);
        }
        for (variable, name) in CACHES {
            launch.env.remove(&variable.to_uppercase());
            launch.env.set(variable, &state.mcp_cache().join(name).to_string_lossy());
        }
        own.iter().for_each(|(name, value)| launch.env.set(name, value));

        let arguments = launch.words.iter().map(|word| word.to_string_lossy().into_owned());
        let mut named: Vec<PathBuf> =
            arguments.chain(own.values().cloned()).flat_map(|it| launch.paths_in(&it, project)).collect();
        if !spans_home {
            launch.exposure = launch.find_exposure(&named, project);
        } else if !is_users {
            named.retain(|path| code::is_code(path));
            launch.exposure = named;
        }
        if !launch.exposure.is_empty() {
            // Python would otherwise prefer the bytecode in `__pycache__` to the sources that were approved.
            launch.env.set("PYTHONPYCACHEPREFIX", &state.mcp_cache().join("python").to_string_lossy());
        }
        Some(launch)
    }

    /// Differs once any code that the server is exposed to has changed. This can walk the whole project.
    pub fn code_digest(&self, project: &Path) -> String {
        fingerprint(format!("{:?}", code::stamps(&self.exposure, project)).as_bytes())
    }

    fn load_nothing_from(&mut self, project: &Path) {
        for name in LOADERS.split_whitespace() {
            let Some(list) = self.env.get(name) else { continue };
            let kept: Vec<&str> =
                list.split(':').filter(|it| self.paths_in(it, project).is_empty()).collect();
            match kept.join(":").as_str() {
                "" => self.env.remove(name),
                rest => self.env.set(name, rest),
            }
        }
    }

    /// `named` are the paths in the project that the entry names.
    fn find_exposure(&self, named: &[PathBuf], project: &Path) -> Vec<PathBuf> {
        let cwd = paths::resolve(&self.cwd);
        let dirs: Vec<&Path> = cwd.ancestors().take_while(|dir| dir.starts_with(project)).collect();
        let lists = LOADERS.split_whitespace().filter_map(|name| self.env.get(name));
        let loaded = lists.flat_map(|list| self.paths_in(list, project));
        let is_projects_program = self.program().starts_with(project);
        match self.read_if_packaged(&dirs, project) {
            Some(read) if !is_projects_program && !named.iter().any(|path| code::is_code(path)) => {
                let names = read.split_whitespace().chain(VERSION_FILES.split(' '));
                names.flat_map(|name| dirs.iter().map(move |dir| dir.join(name))).chain(loaded).collect()
            }
            _ if is_projects_program || !dirs.is_empty() || !named.is_empty() => vec![project.to_owned()],
            _ => loaded.collect(),
        }
    }

    /// If the command plainly runs a server that was installed or is fetched from elsewhere, the names that it
    /// reads in `dirs`. Any other command, such as `python -m server` or `make mcp`, could load any file.
    fn read_if_packaged(&self, dirs: &[&Path], project: &Path) -> Option<&'static str> {
        let program = Path::new(&self.words[0]).file_name()?.to_str()?;
        let first = self.words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
        let is_server = |name: &str| {
            ["mcp", "modelcontextprotocol"].iter().any(|mark| name.to_lowercase().contains(mark))
        };
        let mut arguments = self.words[1..].iter().filter_map(|word| word.to_str());
        let package = arguments.find(|word| !["-y", "--yes", "-q", "--quiet"].contains(word));
        let is_fetched = package.is_some_and(|package| {
            is_server(package)
                && !package.starts_with(['-', '.', '/'])
                && !self.cwd.join(package).exists()
                && !dirs.iter().any(|dir| provides(dir, package))
        });
        let script = paths::resolve(&self.cwd.join(first));
        match program {
            "npx" | "bunx" => is_fetched.then_some(READ_BY_NPX),
            "uvx" => is_fetched.then_some(READ_BY_UVX),
            "docker" | "podman" => (first == "run").then_some(""),
            "node" | "python" | "python3" => (script.is_file() && !script.starts_with(project)).then_some(""),
            _ => is_server(program).then_some(""),
        }
    }

    /// The file that would be run, with symlinks followed.
    fn program(&self) -> PathBuf {
        let name = Path::new(&self.words[0]);
        let on_path = self.env.path().map(|dir| dir.join(name)).find(|file| file.is_file());
        let on_path = on_path.filter(|_| name.parent() == Some(Path::new("")));
        paths::resolve(&on_path.unwrap_or_else(|| self.cwd.join(name)))
    }

    /// The paths in the project that a text may stand for, as in `--config=FILE`, `DIR:DIR` or a shell's line.
    fn paths_in(&self, text: &str, project: &Path) -> Vec<PathBuf> {
        let words = text.split([':', '=', ' ', ';', '"', '\'']).filter(|word| !word.is_empty());
        let parts = text.split([':', '=']).chain(words);
        let parts = parts.filter(|part| part.starts_with(['/', '.', '~']) || self.cwd.join(part).exists());
        let real = parts.map(|part| paths::resolve(&paths::expand(part, &self.cwd, &self.env)));
        real.filter(|path| path.starts_with(project)).collect()
    }
}

/// Whether the Node.js package in `dir` is itself the one that `npx` is asked for.
fn provides(dir: &Path, package: &str) -> bool {
    let name = package.rsplit_once('@').map(|(name, _)| name).filter(|it| !it.is_empty()).unwrap_or(package);
    let file = dir.join("package.json");
    // Opening a named pipe would block.
    file.is_file()
        && load_json::<Value>(&file).map_or(true, |it| {
            it["name"].as_str().is_some_and(|own| own.ends_with(name)) || it["bin"].get(name).is_some()
        })
}
