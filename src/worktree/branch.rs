//! Naming a worktree's branch, as a person would for a pull request.

use anyhow::Result;

use super::place::Worktree;

const LONGEST_SLUG: usize = 40;

/// A name that no branch has, here or on a remote.
pub async fn free_name(worktree: &Worktree) -> Result<String> {
    let agent = &worktree.agent;
    let name = worktree.name();
    // A child that its parent did not name has only a number.
    let is_numbered = name.strip_prefix("agent-").is_some_and(|number| number.parse::<u32>().is_ok());
    let [task, _] = agent.task_titles();
    let slug = slug(if is_numbered { &task } else { &name }).unwrap_or_else(|| agent.id().to_string());

    let listing = ["for-each-ref", "--format=%(refname)/", "refs/heads", "refs/remotes", "refs/rouse"];
    // Letter case does not count, because refs are files, and some file systems ignore it.
    let refs = worktree.project.git(listing).text().await?.to_lowercase();
    // Git cannot have both a branch `rouse` and branches below `rouse/`.
    let separator = if refs.lines().any(|name| name == "refs/heads/rouse/") { '-' } else { '/' };
    let first = format!("rouse{separator}{slug}");
    let (mut name, mut number) = (first.clone(), 1);
    while refs.contains(&format!("/{name}/")) {
        number += 1;
        name = format!("{first}-{number}");
    }
    Ok(name)
}

/// The first words of a text, in lower case and joined by hyphens.
fn slug(text: &str) -> Option<String> {
    let text = text.to_lowercase();
    let mut words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug: String = words.next()?.chars().take(LONGEST_SLUG).collect();
    for word in words {
        if slug.chars().chain(word.chars()).count() >= LONGEST_SLUG {
            break;
        }
        slug = format!("{slug}-{word}");
    }
    Some(slug)
}
