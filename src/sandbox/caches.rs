//! The package caches that jobs may write.
//!
//! A tool's `bin` and settings are never among them, nor is all of `~/.cache`, from which Neovim runs bytecode.

use std::{
    collections::HashMap,
    fs,
    fs::File,
    path::{Path, PathBuf},
};

use crate::config::{Environment, in_home};

struct Cache {
    /// The programs that use it. It is made only if one of them is on the `PATH` or at the top of the project.
    programs: &'static str,
    /// Variables that move it, each perhaps with a path to add.
    variables: &'static [&'static str],
    /// Its usual path in the home. macOS has `Library/Caches` in place of `.cache`.
    usual: &'static str,
}

const fn cache(programs: &'static str, variables: &'static [&'static str], usual: &'static str) -> Cache {
    Cache { programs, variables, usual }
}

const CACHES: &[Cache] = &[
    cache("cargo", &[], ".cargo/registry"),
    cache("cargo", &[], ".cargo/git"),
    cache("cargo", &[], ".cargo/.package-cache"),
    cache("cargo", &[], ".cargo/.package-cache-mutate"),
    cache("cargo", &[], ".cargo/.global-cache"),
    cache("npm", &["npm_config_cache", "NPM_CONFIG_CACHE"], ".npm"),
    cache("npm", &[], ".cache/node-gyp"),
    cache("pnpm yarn", &["COREPACK_HOME"], ".cache/node/corepack"),
    cache("pnpm", &["npm_config_store_dir", "PNPM_HOME/store"], ".local/share/pnpm/store"),
    cache("pnpm", &[], ".cache/pnpm"),
    cache("yarn", &["YARN_CACHE_FOLDER"], ".cache/yarn"),
    cache("yarn", &["YARN_GLOBAL_FOLDER"], ".yarn/berry"),
    cache("bun", &["BUN_INSTALL_CACHE_DIR", "BUN_INSTALL/install/cache"], ".bun/install/cache"),
    cache("deno", &["DENO_DIR"], ".cache/deno"),
    cache("pip pip3 python3", &["PIP_CACHE_DIR"], ".cache/pip"),
    cache("uv", &["UV_CACHE_DIR"], ".cache/uv"),
    cache("poetry", &["POETRY_CACHE_DIR"], ".cache/pypoetry"),
    cache("go", &["GOCACHE"], ".cache/go-build"),
    cache("go", &["GOMODCACHE", "GOPATH/pkg/mod"], "go/pkg/mod"),
    cache("go", &["GOPATH/pkg/sumdb"], "go/pkg/sumdb"),
    cache("golangci-lint", &["GOLANGCI_LINT_CACHE"], ".cache/golangci-lint"),
    cache("staticcheck", &["STATICCHECK_CACHE"], ".cache/staticcheck"),
    cache("mvn mvnw", &[], ".m2/repository"),
    cache("mvnw", &[], ".m2/wrapper"),
    cache("gradle gradlew", &[], ".gradle/caches"),
    cache("gradle gradlew", &[], ".gradle/daemon"),
    cache("gradle gradlew", &[], ".gradle/native"),
    cache("gradle gradlew", &[], ".gradle/.tmp"),
    cache("gradlew", &[], ".gradle/wrapper"),
    cache("ccache", &["CCACHE_DIR"], ".cache/ccache"),
    cache("zig", &["ZIG_GLOBAL_CACHE_DIR"], ".cache/zig"),
];
/// Cargo keeps these files beside its `bin`, so their directory cannot be writable.
const FILES: [&str; 3] = [".package-cache", ".package-cache-mutate", ".global-cache"];

/// Returns the caches of the user's tools. A missing one is made now, since a job could not make it.
pub fn create(env: &Environment, top: &Path) -> Vec<PathBuf> {
    let dirs: Vec<PathBuf> = env.path().chain([top.to_owned()]).collect();
    let mut known = HashMap::new();
    let mut is_installed =
        |program| *known.entry(program).or_insert_with(|| dirs.iter().any(|dir| dir.join(program).is_file()));
    let mut caches = Vec::new();
    for cache in CACHES {
        for path in cache.paths(env).into_iter().filter(|path| !path.starts_with(top)) {
            if path.exists() || (cache.programs.split(' ').any(&mut is_installed) && make(&path).is_ok()) {
                caches.push(path);
            }
        }
    }
    caches
}

impl Cache {
    fn paths(&self, env: &Environment) -> Vec<PathBuf> {
        let moved = self.variables.iter().find_map(|variable| {
            let (name, rest) = variable.split_once('/').unwrap_or((variable, ""));
            let dir = std::env::split_paths(env.get(name)?).next().filter(|dir| dir.is_absolute())?;
            Some(dir.components().chain(Path::new(rest).components()).collect())
        });
        let on_macos = self.usual.strip_prefix(".cache/").filter(|_| cfg!(target_os = "macos"));
        let on_macos = on_macos.and_then(|name| Some(env.home()?.join("Library/Caches").join(name)));
        moved.or_else(|| in_home(self.usual, env).last()).into_iter().chain(on_macos).collect()
    }
}

fn make(path: &Path) -> std::io::Result<()> {
    if !FILES.iter().any(|name| path.ends_with(name)) {
        return fs::create_dir_all(path);
    }
    fs::create_dir_all(path.with_file_name(""))?;
    File::options().create(true).append(true).open(path).map(drop)
}
