//! The one table of paths that may hold secrets. Every name in it is in lower case.

use std::path::{Component, Path};

/// Files that hold credentials wherever they are.
const NAMES: &[&str] = &[".git-credentials", ".netrc", "_netrc", ".npmrc", ".pgpass", ".pypirc"];
/// Extensions of private keys and key stores.
const EXTENSIONS: &[&str] = &["jks", "key", "keystore", "p12", "p8", "pem", "pfx", "ppk"];
/// The names that ssh gives private keys. People add to them, as in `id_rsa_work` and `id_rsa.old`.
const SSH_KEYS: &[&str] = &["id_dsa", "id_ecdsa", "id_ed25519", "id_rsa"];
/// Endings that editors and `sed -i` give the copy of a file.
const BACKUPS: &[&str] = &[".bak", ".old", ".orig", "~"];
/// Words that mark a `.env` file as a pattern to copy, as in `.env.example` and `sample.env`.
const EXAMPLES: &[&str] = &["dist", "example", "examples", "sample", "schema", "template", "tmpl", "tpl"];
/// Folders and files of the home that hold credentials.
pub const IN_HOME: &[&str] = &[
    ".aws",
    ".azure",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/containers/auth.json",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/hub",
    ".config/op",
    ".config/rclone",
    ".config/sops",
    ".docker/config.json",
    ".gem/credentials",
    ".gnupg",
    ".gradle/gradle.properties",
    ".kube",
    ".local/share/keyrings",
    ".m2/settings.xml",
    ".my.cnf",
    ".password-store",
    ".s3cfg",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    "library/keychains",
];
/// Files of the home that name a package registry, often with a login. Confined commands can read them, since a tool
/// that missed them would install from the public registry instead.
pub const REGISTRY_SETTINGS: &[&str] = &[
    ".bunfig.toml",
    ".config/go/env",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".pip/pip.conf",
    ".yarnrc",
    ".yarnrc.yml",
];

/// Whether an absolute path may hold secrets, judged by its name alone and in any letter case. No symlink is
/// followed, so `home` must be spelled as it is in `path`.
pub fn is_secret(path: &Path, home: Option<&Path>) -> bool {
    is_secret_name(&lower_case(path.file_name().unwrap_or_default().as_ref()))
        || home.is_some_and(|home| is_credential_of_home(path, home))
}

/// Whether the path is, or lies in, a hidden entry of the home, such as `~/.bashrc` or `~/.config`. Programs
/// keep their logins, histories and start-up scripts there, under more names than a table can list.
pub fn is_dot_path(path: &Path, home: Option<&Path>) -> bool {
    let first = home.and_then(|home| path.strip_prefix(home).ok()?.components().next());
    matches!(first, Some(Component::Normal(name)) if name.as_encoded_bytes().starts_with(b"."))
}

/// Whether `home` makes a difference to [`is_secret`] for any file below `dir`.
pub fn meets_credentials(dir: &Path, home: &Path) -> bool {
    let dir = lower_case(dir);
    let in_home = Path::new(&dir).strip_prefix(lower_case(home));
    let is_above = |in_home: &Path| listed_in_home().any(|listed| Path::new(listed).starts_with(in_home));
    lower_case(home).starts_with(&dir)
        || is_credential_of_home(dir.as_ref(), home)
        || in_home.is_ok_and(is_above)
}

/// Git's pathspecs for every path that [`is_secret`] in a project, and for some that are not.
pub fn pathspecs() -> impl Iterator<Item = String> {
    let extensions = EXTENSIONS.iter().chain(&["env"]).map(|extension| format!(".{extension}"));
    let parts = NAMES.iter().chain(SSH_KEYS).map(ToString::to_string).chain(extensions);
    parts.map(|part| format!(":(icase)*{part}*"))
}

fn is_secret_name(name: &str) -> bool {
    let name = BACKUPS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    if name.starts_with(".env") || extension == "env" {
        return !name.split(['.', '-', '_']).any(|word| EXAMPLES.contains(&word));
    }
    let is_ssh_key = SSH_KEYS.iter().any(|key| name.starts_with(key)) && extension != "pub";
    is_ssh_key || NAMES.contains(&name) || EXTENSIONS.contains(&extension)
}

fn is_credential_of_home(path: &Path, home: &Path) -> bool {
    let path = lower_case(path);
    let in_home = Path::new(&path).strip_prefix(lower_case(home));
    in_home.is_ok_and(|in_home| listed_in_home().any(|listed| in_home.starts_with(listed)))
}

fn listed_in_home() -> impl Iterator<Item = &'static str> {
    IN_HOME.iter().chain(REGISTRY_SETTINGS).copied()
}

fn lower_case(path: &Path) -> String {
    path.to_string_lossy().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOME: &str = "/home/Ann";

    fn is_secret_in_home(path: &str) -> bool {
        is_secret(&Path::new(HOME).join(path), Some(Path::new(HOME)))
    }

    #[test]
    fn env_files_keys_and_the_credentials_of_the_home_are_secret() {
        let paths = "p/.env p/.ENV.local p/.env-prod p/.envrc p/prod.env p/.env.distant p/.npmrc .netrc .pypirc \
            .git-credentials p/id_rsa p/id_ed25519_work p/id_rsa.old p/tls.KEY p/a.pem p/a.p12 p/example.pem \
            .ssh .ssh/config .SSH/id_rsa.pub .gnupg/a/b .aws/credentials .kube/config .docker/config.json \
            .config/gh/hosts.yml .cargo/credentials .cargo/credentials.toml Library/Keychains/a";
        for path in paths.split_whitespace() {
            assert!(is_secret_in_home(path), "{path}");
        }
    }

    #[test]
    fn examples_public_keys_and_similar_names_are_not() {
        let paths = "p/.env.example p/.env.local.Sample p/.env.template p/.env.dist p/.env-example p/example.env \
            p/env p/env.rs p/key p/key.rs p/id_rsa.pub p/.env/lib/a.py p/.aws/notes .sshd .config .config/ghostty \
            .docker/daemon.json .cargo/config.toml";
        for path in paths.split_whitespace() {
            assert!(!is_secret_in_home(path), "{path}");
        }
        assert!(!is_secret(Path::new("/home/Ann/.aws/config"), None));
    }
}
