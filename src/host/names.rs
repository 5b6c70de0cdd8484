//! Naming top-level agents, and finding an agent or job by its name.

use std::{collections::HashSet, ffi::OsStr, sync::Arc};

use anyhow::{Result, bail, ensure};

use super::Host;
use crate::{
    agent::Agent,
    id::Id,
    journal::saved,
    rpc::{ErrorCode, Row},
    text,
};

const WIDEST_NAME: usize = 60;
const DEFAULT_WORDS: usize = 3;
const LONGEST_DEFAULT: usize = 24;
/// Words that tell no task from another.
const FILLERS: &str = "a an and are as at be by can could do for i in is it its let me my of on or our please s \
    so that the their them then these this to us we what why will with would you your";

impl Host {
    /// Names the agent after its task, unless it has a name, and then runs `list`. That must publish the agent's
    /// row if it has none yet, so that no other agent takes the same name.
    pub(super) fn name_after_task<T>(&self, agent: &Arc<Agent>, task: &str, list: impl FnOnce() -> T) -> T {
        let _naming = self.naming.lock();
        agent.name_by_default(|title| for_task(title.unwrap_or(task), &self.board.names()));
        list()
    }

    /// The one unfinished agent or job with this name, or else the newest. A project's directory also names the
    /// project's top-level agents.
    pub(super) fn named(&self, name: &str) -> Result<Option<Id>> {
        let (mut matches, others): (Vec<_>, Vec<_>) =
            self.board.rows().into_iter().partition(|row| row.name == name);
        if matches.is_empty() {
            let is_top_level = |row: &Row| row.agent().is_some() && row.owner.is_none();
            matches = others;
            matches.retain(|row| is_top_level(row) && row.project.file_name() == Some(OsStr::new(name)));
        }
        let live: Vec<&Row> = matches.iter().filter(|row| !row.state.is_over()).collect();
        if live.len() > 1 {
            let describe = |row: &&Row| {
                format!("\n  {}  {} ({}): {}", row.id, row.name, row.state, text::headline(&row.title, 50))
            };
            let lines: String = live.iter().map(describe).collect();
            bail!(
                ErrorCode::BadRequest.error(format!("`{name}` matches {}; give an id:{lines}", live.len()))
            );
        }
        let listed = live.first().copied().or(matches.last()).map(|row| row.id.clone());
        Ok(listed.or_else(|| tokio::task::block_in_place(|| self.saved_as(name))))
    }

    /// The search may read every journal.
    fn saved_as(&self, name: &str) -> Option<Id> {
        let top_level = || saved::list(&self.state, |header| header.child.is_none());
        (saved::list(&self.state, |header| header.name == name).next())
            .or_else(|| top_level().find(|saved| saved.name.as_deref() == Some(name)))
            .map(|saved| saved.id)
    }
}

/// A name as the user wrote it, on one line.
pub fn chosen(written: &str) -> Result<String> {
    let name = text::headline(written, WIDEST_NAME);
    ensure!(!name.is_empty(), ErrorCode::BadRequest.error("the name is empty"));
    Ok(name)
}

pub fn for_task(task: &str, taken: &HashSet<String>) -> String {
    unique(&stem(task), taken)
}

/// The first telling words of a task, in a form that needs no quotes in a shell.
fn stem(task: &str) -> String {
    let line = text::headline(task, 200).to_lowercase().replace(['\'', '’'], "");
    let words = line.split(|c: char| !c.is_alphanumeric());
    let telling = words.filter(|word| !word.is_empty() && !FILLERS.split(' ').any(|filler| filler == *word));
    let mut stem = String::new();
    for word in telling.take(DEFAULT_WORDS) {
        if stem.is_empty() {
            stem.extend(word.chars().take(LONGEST_DEFAULT));
        } else if stem.chars().count() + word.chars().count() < LONGEST_DEFAULT {
            stem.extend(["-", word]);
        } else {
            break;
        }
    }
    if stem.is_empty() { "agent".to_owned() } else { stem }
}

fn unique(stem: &str, taken: &HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    let mut names = [stem.to_owned()].into_iter().chain(numbered);
    names.find(|name| !taken.contains(name)).expect("the numbers do not end")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_name_is_the_first_telling_words() {
        for (task, name) in [
            ("Please fix the failing test in @src/a.rs", "fix-failing-test"),
            ("\n  Don't touch Überprüfung\nsecond line", "dont-touch-überprüfung"),
            ("internationalise documentation everywhere", "internationalise"),
            ("$(rm -rf) `x`", "rm-rf-x"),
            ("?? do it", "agent"),
        ] {
            assert_eq!(stem(task), name);
        }
    }
}
