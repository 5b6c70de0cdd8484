//! Decides whether a shell command line may run without a question.

#[cfg(test)]
mod tests;

use std::path::Path;

use super::{
    Objection,
    places::Places,
    prefix,
    prefix::Prefix,
    reach::{HARMLESS_FILES, Reach, UNSURE},
    reading::Reading,
    shell::{Script, Word},
};
use crate::config::Approval;

const MODE_ASKS: &str = "every command asks in this mode";

/// Accepts a line if each of its commands only reads or starts with a granted prefix, and if no argument or
/// redirect leads to a path that must ask. Looks at the disk, and may walk a large tree.
pub fn judge(
    line: &str,
    cwd: &Path,
    places: &Places,
    mode: Approval,
    granted: &[Prefix],
) -> Result<(), Objection> {
    let script = Script::parse(line);
    if script.opaque {
        return Err(UNSURE.to_owned().into());
    }
    let mut reach = Reach::new(places, cwd)?;
    let mut unapproved = Vec::new();
    let mut any_granted = false;
    for words in &script.commands {
        let only_reads = check_command(words, &mut reach)?;
        let is_granted = granted.iter().any(|prefix| prefix::covers(prefix, words));
        any_granted |= is_granted;
        let is_free = only_reads && (mode == Approval::Edits || words[0].literal() == Some("cd"));
        if !is_granted && !is_free {
            unapproved.push(words.as_slice());
        }
    }

    for file in reach.expand(&script.reads)? {
        reach.read(&file)?;
    }
    let mut written = reach.expand(&script.writes)?;
    written.retain(|file| !HARMLESS_FILES.contains(&file.as_str()));
    for file in &written {
        reach.write(file)?;
    }

    if !unapproved.is_empty() {
        return Err(object_to(&unapproved, mode));
    }
    match written.first() {
        Some(file) if !any_granted || mode == Approval::Ask => Err(format!("it writes to {file}").into()),
        None if !any_granted && mode == Approval::Ask => Err(MODE_ASKS.to_owned().into()),
        _ => Ok(()),
    }
}

/// Whether every command of a line is on the read-only list and no redirect writes a file. Looks only at the
/// syntax, so the line may still read a path that must ask.
pub fn only_reads(line: &str) -> bool {
    let script = Script::parse(line);
    let is_harmless = |file: &Word| file.literal().is_some_and(|file| HARMLESS_FILES.contains(&file));
    !script.opaque
        && script.commands.iter().all(|words| Reading::of(words).is_some())
        && !script.reads.contains(&Word::Unknown)
        && script.writes.iter().all(is_harmless)
}

/// Checks the paths that one command names, and returns whether the command only reads.
fn check_command(words: &[Word], reach: &mut Reach) -> Result<bool, String> {
    let program = words[0].literal().ok_or(UNSURE)?;
    if let Some(reading) = Reading::of(words) {
        reach.check_reading(&reading)?;
        if program != "git" || !reach.may_be_in_bare_repository() {
            return Ok(true);
        }
    } else if program == "cd" {
        // The paths of later commands cannot be checked without knowing the directory.
        return Err(UNSURE.into());
    }
    reach.check_unknown(&words[1..])?;
    Ok(false)
}

/// Offers "always" only if each command has a prefix to offer, since otherwise the line would ask again.
fn object_to(commands: &[&[Word]], mode: Approval) -> Objection {
    let reason = match mode {
        Approval::Ask => MODE_ASKS.to_owned(),
        _ => format!(
            "this use of `{}` is not known to only read",
            commands[0][0].literal().unwrap_or_default()
        ),
    };
    let mut always: Vec<Prefix> =
        commands.iter().map(|words| prefix::of(words)).collect::<Option<_>>().unwrap_or_default();
    always.dedup();
    Objection { reason, always }
}
