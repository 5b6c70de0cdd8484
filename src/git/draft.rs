//! Having a model draft a commit message.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Repo;
use crate::{agent::Agents, provider::AgentEnv, text};

const INSTRUCTIONS: &str = "Write the commit message for the staged changes, in the style of the repository's recent \
    ones. Say why where the diff shows it. Reply with the message alone: no quotes, fences or remarks.";
const LARGEST_DIFF: usize = 60_000;

pub async fn message(repo: &Repo, agents: &Arc<Agents>) -> Result<String> {
    let diff = repo.redacted_diff("--cached", &["--stat", "--patch"]).await?;
    ensure!(!diff.is_empty(), "nothing is staged");
    // `git log` fails before the first commit.
    let recent = repo
        .git(["log", "--no-merges", "--max-count=12", "--format=%B----"])
        .text()
        .await
        .unwrap_or_default();
    let request = format!(
        "Recent messages:\n{}\n\nStaged changes:\n{}",
        text::head(&recent, 6000),
        text::head(&diff, LARGEST_DIFF)
    );
    let agent_env = AgentEnv::for_project(repo.env.clone(), &repo.top, false)?;
    let model = agent_env.default_model()?;
    Ok(agents.consult(&agent_env, &model, &repo.top, INSTRUCTIONS, &request).await?.trim().to_owned())
}
