//! The package registries that jobs reach unasked: the public ones, and the user's own mirrors.

use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use super::Destination;
use crate::{
    config::{Environment, HostPattern, in_home},
    secrets, text,
};

const REGISTRIES: &str = "index.crates.io static.crates.io registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com \
    nodejs.org jsr.io npm.jsr.io pypi.org files.pythonhosted.org proxy.golang.org sum.golang.org \
    repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org \
    rubygems.org index.rubygems.org";
/// A registry's index may be kept on one of these, but they take anybody's uploads.
const FORGES: [&str; 4] = ["github.com", "gitlab.com", "bitbucket.org", "codeberg.org"];
/// The tools' variables start with one of these, in any letter case.
const TOOLS: [&str; 9] = ["bun_", "cargo_", "corepack_", "goproxy", "npm_", "pip_", "pnpm_", "uv_", "yarn_"];
/// The user's own settings, beyond [`secrets::REGISTRY_SETTINGS`]. A project's are left out, because a job can edit
/// them.
const SETTINGS: &[&str] = &[".npmrc", ".cargo/config.toml", ".cargo/config", ".m2/settings.xml"];
const SYSTEM_SETTINGS: [&str; 2] = ["/etc/pip.conf", "/etc/uv/uv.toml"];

static URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)https?://[!#-&(-+\--;=?-\[\]-{]+"#).expect("the pattern is valid"));

pub fn hosts(env: &Environment) -> impl Iterator<Item = HostPattern> {
    let variables = env.iter().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let variables = variables.filter(|line| TOOLS.iter().any(|tool| line.to_lowercase().starts_with(tool)));
    let files = SETTINGS.iter().chain(secrets::REGISTRY_SETTINGS).flat_map(|name| in_home(name, env));
    let files = files.chain(SYSTEM_SETTINGS.map(Into::into));
    let named = ["PIP_CONFIG_FILE", "UV_CONFIG_FILE", "NPM_CONFIG_USERCONFIG"].map(|name| env.get(name));
    let files = files.chain(named.into_iter().flatten().map(Into::into));
    let mirrors =
        variables.chain(files.filter_map(|file| text::read(&file).ok())).flat_map(|text| named_in(&text));
    REGISTRIES.split(' ').map(|host| host.parse().expect("the table holds host names")).chain(mirrors)
}

/// The hosts of the URLs in the settings whose names suggest a registry.
fn named_in(settings: &str) -> Vec<HostPattern> {
    let mut is_registry = false;
    let mut hosts = Vec::new();
    for line in settings.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        let name = line.split("http").next().unwrap_or_default().to_lowercase();
        // A line that starts with a URL goes on with the list that the line before began.
        if name.contains(char::is_alphabetic) {
            is_registry =
                ["registry", "index", "url", "links", "goproxy"].iter().any(|word| name.contains(word));
        }
        if is_registry && line.contains("://") {
            let urls = URL.find_iter(line).filter_map(|url| Url::parse(url.as_str()).ok());
            let destinations = urls.filter_map(|url| Destination::of_url(&url));
            hosts
                .extend(destinations.filter(|it| !FORGES.contains(&it.host.as_str())).map(|it| it.pattern()));
        }
    }
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_are_found_in_each_tools_settings() {
        for (settings, hosts) in [
            ("registry=https://me:pw@npm.corp/a/\nproxy=http://proxy.corp:3128", "npm.corp"),
            ("@own:registry=http://127.0.0.1:4873/\n; registry=https://old.corp", "localhost:4873"),
            (
                "[global]\nextra-index-url =\n  https://a.corp/simple\n  https://b.corp:8443",
                "a.corp b.corp:8443",
            ),
            ("[source.m]\nregistry = \"sparse+https://crates.corp/index/\"", "crates.corp"),
            ("[registries.m]\nindex = 'https://github.com/corp/index'", ""),
            ("GOPROXY=https://a.corp,https://b.corp|direct", "a.corp b.corp"),
            ("<settings xmlns=\"http://maven.apache.org/\">\n<url>https://m.corp/r</url>", "m.corp"),
        ] {
            let found: Vec<String> = named_in(settings).iter().map(HostPattern::to_string).collect();
            assert_eq!(found.join(" "), hosts, "{settings}");
        }
    }
}
