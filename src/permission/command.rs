//! Decides whether a shell command line may run without a question.

#[cfg(test)]
mod tests;

use std::path::Path;

use super::{
    Objection, UNSURE,
    places::Places,
    prefix,
    prefix::Prefix,
    reach::Reach,
    reading::{Reading, only_reads},
    readonly::is_listed,
    shell::{HARMLESS_FILES, Script, Word},
};
use crate::config::Approval;

const MODE_ASKS: &str = "every command asks in this mode";
/// Listed programs that bash has built in, and never looks for on the `PATH`.
const BUILTINS: [&str; 5] = ["cd", "echo", "false", "pwd", "true"];

/// Accepts a line if each of its commands only reads or starts with a granted prefix, and if no argument or
/// redirect leads to a path that must ask. Looks at the disk, and may walk a large tree or run git.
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
    reach.check_program("bash")?;
    // A line that only reads runs without the script.
    if !only_reads(line) {
        reach.check_start_up_script()?;
    }
    let mut unapproved = Vec::new();
    let mut any_granted = false;
    for words in &script.commands {
        let doubt = check_command(words, &mut reach)?;
        let is_granted = granted.iter().any(|prefix| prefix::covers(prefix, words));
        any_granted |= is_granted;
        let is_free = doubt.is_none() && (mode == Approval::Edits || words[0].literal() == Some("cd"));
        if !is_granted && !is_free {
            unapproved.push((words.as_slice(), doubt));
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
        return Err(object_to(unapproved, mode));
    }
    match written.first() {
        Some(file) if !any_granted || mode == Approval::Ask => Err(format!("it writes to {file}").into()),
        None if !any_granted && mode == Approval::Ask => Err(MODE_ASKS.to_owned().into()),
        _ => Ok(()),
    }
}

/// Checks the paths that one command names or prints. Returns why the command needs a grant, or `None` if it
/// only reads.
fn check_command(words: &[Word], reach: &mut Reach) -> Result<Option<String>, String> {
    let program = words[0].literal().ok_or(UNSURE)?;
    if is_listed(program) && !BUILTINS.contains(&program) {
        reach.check_program(program)?;
    }
    let doubt = match Reading::of(words) {
        Some(reading) => {
            reach.check_reading(&reading)?;
            if program != "git" {
                return Ok(None);
            }
            let Some(objection) = reach.git_objection()? else {
                return reach.check_git_reading(&reading).map(|()| None);
            };
            objection
        }
        // The paths of later commands cannot be checked without knowing the directory.
        None if program == "cd" => return Err(UNSURE.into()),
        None => format!("this use of `{program}` is not known to only read"),
    };
    reach.check_unknown(&words[1..])?;
    if program == "git" {
        reach.check_other_git(words)?;
    }
    Ok(Some(doubt))
}

/// Offers "always" only if each command has a prefix to offer, since otherwise the line would ask again.
fn object_to(commands: Vec<(&[Word], Option<String>)>, mode: Approval) -> Objection {
    let mut always: Vec<Prefix> =
        commands.iter().map(|(words, _)| prefix::of(words)).collect::<Option<_>>().unwrap_or_default();
    always.dedup();
    let doubt = commands.into_iter().find_map(|(_, doubt)| doubt).filter(|_| mode != Approval::Ask);
    Objection { reason: doubt.unwrap_or_else(|| MODE_ASKS.to_owned()), always }
}
