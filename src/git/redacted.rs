//! Diffs that are fit to send to a model.

use anyhow::Result;
use bstr::ByteSlice;

use super::Repo;
use crate::{secrets::is_secret, text};

impl Repo {
    /// `git diff` with these options, less the files that may hold secrets, which it names. `against` is a commit,
    /// or `--cached`.
    pub async fn redacted_diff(&self, against: &str, options: &[&str]) -> Result<String> {
        let names = self.git(["diff", "--name-only", "--no-renames", "-z", against, "--"]).run().await?;
        let home = self.env.home();
        let secrets: Vec<&[u8]> = names
            .split_str("\0")
            .filter(|name| {
                !name.is_empty() && is_secret(&self.top.join(name.to_path_lossy()), home.as_deref())
            })
            .collect();
        // `Repo::git` would take each exclusion for a file's name. A `textconv` may decrypt, as that of sops does.
        let diff = self
            .as_typed(["--no-literal-pathspecs", "diff", "--no-color", "--no-ext-diff", "--no-textconv"])
            .args(options)
            .args(["--submodule=short", against, "--"])
            .args(secrets.iter().map(|name| [b":(exclude,literal)", *name].concat()))
            .text()
            .await?;
        if secrets.is_empty() {
            return Ok(diff);
        }
        let names = text::list(secrets.iter().map(|name| name.as_bstr()));
        Ok(format!("[Left out, because they may hold secrets: the changes to {names}]\n{diff}"))
    }
}
