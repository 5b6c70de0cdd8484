//! Changes that rouse saw being made, such as a save or a file tool's edit. A scan finds them again, and
//! must not take them for a command's.

use std::{collections::HashMap, path::PathBuf};

use crate::{
    files::Bytes,
    journal::{Blob, Change},
};

/// Each file's witnessed changes, oldest first.
pub type Witnessed = HashMap<PathBuf, Vec<Change>>;

/// The saves that editors have reported since the last scan: for each file, its bytes before and after.
#[derive(Default)]
pub struct Saves(pub HashMap<PathBuf, Vec<(Bytes, Bytes)>>);

impl Saves {
    /// Joins saves that follow each other directly, so that autosaving does not fill the memory.
    pub fn add(&mut self, path: PathBuf, before: Bytes, after: Bytes) {
        let saves = self.0.entry(path).or_default();
        match saves.last_mut().filter(|(_, last)| *last == before) {
            Some((_, last)) => *last = after,
            None => saves.push((before, after)),
        }
    }
}

/// The parts of `net` that lie before, between and after the witnessed changes.
pub fn unwitnessed(net: Change, witnessed: &[Change]) -> Vec<Change> {
    let Change { path, before, after, .. } = net.clone();
    if witnessed.is_empty() {
        return vec![net];
    }
    if !net.is_stored() || !witnessed.iter().all(Change::is_stored) {
        return Vec::new();
    }
    let (mut known, mut gaps) = (before, Vec::new());
    for step in witnessed {
        let follows = has_same_bytes(&known, &step.before);
        // An editor may report a save after an earlier scan has already seen it.
        if !follows && has_same_bytes(&known, &step.after) {
            continue;
        }
        if !follows {
            gaps.push(Change::new(path.clone(), known, step.before.clone()));
        }
        known = step.after.clone();
    }
    if !has_same_bytes(&known, &after) {
        gaps.push(Change::new(path, known, after));
    }
    gaps
}

/// Takes from the saves that were reported during a scan those that led to the version which it read. If none did,
/// it read the file before them or amid them, and they are made to start from that version for the next scan.
pub fn take_seen(saves: &mut Vec<Change>, seen: &Option<Blob>) -> Option<Vec<Change>> {
    if let Some(last) = saves.iter().rposition(|save| has_same_bytes(&save.after, seen)) {
        return Some(saves.drain(..=last).collect());
    }
    saves.first_mut()?.before.clone_from(seen);
    None
}

/// Whether there are witnessed changes, and none began or ended with this version.
pub fn passes_by(witnessed: &[Change], version: &Option<Blob>) -> bool {
    let mut versions = witnessed.iter().flat_map(|step| [&step.before, &step.after]);
    !witnessed.is_empty() && !versions.any(|other| has_same_bytes(other, version))
}

fn has_same_bytes(a: &Option<Blob>, b: &Option<Blob>) -> bool {
    a.as_ref().map(|blob| &blob.id) == b.as_ref().map(|blob| &blob.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(versions: &str) -> Change {
        let blob = |id: &str| Some(Blob { id: Some(id.into()), ..Blob::default() });
        Change::new("file".into(), blob(&versions[..1]), blob(&versions[1..]))
    }

    #[test]
    fn a_scan_amid_joined_saves_leaves_the_next_no_gap() {
        let mut saves = vec![change("ab"), change("bd")];
        assert_eq!(take_seen(&mut saves, &change("ab").after).map(|seen| seen.len()), Some(1));
        assert!(take_seen(&mut saves, &change("bc").after).is_none());
        assert!(unwitnessed(change("cd"), &saves).is_empty());
    }

    #[test]
    fn only_the_gaps_between_witnessed_changes_are_left() {
        let cases: [(&str, &[&str], &[&str]); 5] = [
            ("ab", &[], &["ab"]),
            ("ac", &["ab", "bc"], &[]),
            ("ad", &["bc"], &["ab", "cd"]),
            ("aa", &["ab"], &["ba"]),
            ("bc", &["ab"], &["bc"]),
        ];
        for (net, witnessed, gaps) in cases {
            let witnessed: Vec<Change> = witnessed.iter().map(|versions| change(versions)).collect();
            let found = unwitnessed(change(net), &witnessed).into_iter();
            let id = |blob: Option<Blob>| blob.unwrap().id.unwrap();
            assert_eq!(found.map(|gap| id(gap.before) + &id(gap.after)).collect::<Vec<_>>(), gaps, "{net}");
        }
    }
}
