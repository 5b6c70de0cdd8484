use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::*;

fn header(version: u32) -> String {
    let created = Timestamp::UNIX_EPOCH;
    let header = json!({ "version": version, "id": "a000000", "name": "x", "created": created, "cwd": "/", "project": "/" });
    format!("{header}\n")
}

fn line(id: EntryId, parent: Option<EntryId>, mut body: Value) -> String {
    body["id"] = id.into();
    body["parent"] = parent.into();
    body["at"] = json!(Timestamp::UNIX_EPOCH);
    format!("{body}\n")
}

/// A `parent` of 0 stands for none.
fn note(id: EntryId, parent: EntryId) -> String {
    line(id, (parent > 0).then_some(parent), json!({ "type": "note", "text": "x" }))
}

fn file_with(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

fn open(file: &NamedTempFile) -> Journal {
    Journal::open(file.path().into()).unwrap().1
}

fn branch(journal: &Journal) -> Vec<EntryId> {
    journal.branch().iter().map(|entry| entry.id).collect()
}

#[test]
fn whatever_can_be_read_opens_and_can_be_added_to() {
    let garbage = || "\0\0\0\n".to_owned();
    let unknown = line(2, Some(1), json!({ "type": "unheard_of" }));
    let unfinished = note(2, 1).trim_end().to_owned();
    // Each case has the file's lines, its damaged lines, and its branch after one more entry is added.
    for (case, lines, damaged, expected) in [
        ("no entries", vec![], vec![], vec![1]),
        ("one branch", vec![note(1, 0), note(2, 1)], vec![], vec![1, 2, 3]),
        ("two branches", vec![note(1, 0), note(2, 1), note(3, 1), note(4, 3)], vec![], vec![1, 3, 4, 5]),
        (
            "back to the first branch",
            vec![note(1, 0), note(2, 1), note(3, 1), note(4, 2)],
            vec![],
            vec![1, 2, 4, 5],
        ),
        ("a lost parent", vec![note(1, 0), garbage(), note(3, 2)], vec![3], vec![1, 3, 4]),
        ("a damaged last line keeps its id", vec![note(1, 0), garbage()], vec![3], vec![1, 3]),
        ("an unknown type", vec![note(1, 0), unknown], vec![3], vec![1, 3]),
        ("a torn line", vec![note(1, 0), r#"{"id":2,"par"#.into()], vec![3], vec![1, 3]),
        ("only the newline is missing", vec![note(1, 0), unfinished], vec![], vec![1, 2, 3]),
        ("a repeated id", vec![note(1, 0), note(1, 0), note(2, 1)], vec![3], vec![1, 2, 3]),
        ("ids out of order", vec![note(1, 0), note(5, 1), note(3, 1)], vec![4], vec![1, 5, 7]),
        ("a parent that comes later", vec![note(1, 0), note(2, 9)], vec![], vec![1, 2, 3]),
    ] {
        let text = header(FORMAT) + &lines.concat();
        let file = file_with(&text);
        let mut journal = open(&file);
        journal.commit(Body::Jumped).unwrap();
        for journal in [journal, open(&file)] {
            assert_eq!((journal.damaged_lines(), &branch(&journal)), (&damaged[..], &expected), "{case}");
        }
        assert!(fs::read_to_string(&file).unwrap().starts_with(&text), "{case}");
    }
}

#[test]
fn a_newer_or_damaged_header_is_refused() {
    let newer = " was written by a newer rouse; update to open it";
    for (text, expected) in [
        (header(FORMAT + 1), newer),
        (json!({ "version": FORMAT + 1, "other": "fields" }).to_string(), newer),
        (json!({ "version": FORMAT }).to_string(), ":1: damaged header"),
        (header(FORMAT)[..20].to_owned(), ":1: damaged header"),
        (String::new(), ":1: damaged header"),
    ] {
        let file = file_with(&text);
        let error = Journal::open(file.path().into()).err().unwrap();
        assert_eq!(error.to_string(), format!("{}{expected}", file.path().display()), "{text}");
    }
}

#[test]
fn a_result_that_repeats_its_updates_is_stored_once() {
    let work = json!({ "id": "j000000", "name": "x", "title": "x", "role": "task", "task_bound": false });
    let update = |body: &str| json!({ "type": "news", "work": 1, "news": { "text": "Status\n", "body": body, "wakes": true } });
    let lines = [
        header(FORMAT),
        line(1, None, json!({ "type": "work_started", "work": work })),
        line(2, Some(1), update("first output")),
        line(3, Some(2), update("second output")),
    ];
    let whole = "Status\nfirst output\n\nStatus\nsecond output";
    for (text, repeats_told, copies) in [(whole, true, 1), ("first output, filtered", false, 2)] {
        let file = file_with(&lines.concat());
        let output = ToolOutput::text(text);
        let mut journal = open(&file);
        journal
            .commit(Body::ToolResult { call: "c".into(), output, told: vec![2, 3], repeats_told })
            .unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap().matches("first output").count(), copies);
        for journal in [journal, open(&file)] {
            let Body::ToolResult { output, .. } = &journal.get(4).unwrap().body else { panic!("no result") };
            assert_eq!(output.text, text);
        }
    }
}
