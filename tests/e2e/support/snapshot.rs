//! Compares whole outputs, because a search for a substring cannot see a doubled or stray line.

use std::fs;

use regex::Regex;
use similar::TextDiff;

use super::{World, eventually};

impl World {
    /// Asserts that `actual`, once [normalised](Self::normalise), equals `expected`.
    ///
    /// `expected` may be indented like the code around it. Blank lines at either end are ignored.
    #[track_caller]
    pub fn assert_snapshot(&self, actual: &str, expected: &str) {
        if let Err(difference) = self.compare(actual, expected) {
            panic!("{difference}");
        }
    }

    /// Like [`Self::assert_snapshot`], but calls `look` until its result matches.
    #[track_caller]
    pub fn until_snapshot(&self, mut look: impl FnMut() -> String, expected: &str) {
        eventually(|| self.compare(&look(), expected));
    }

    /// Replaces the paths, ids and durations that differ between runs, and drops trailing spaces.
    pub fn normalise(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (path, label) in
            [(&self.state(), "[state]"), (&self.project, "[project]"), (&self.root, "[root]")]
        {
            text = text.replace(path.to_str().unwrap(), label);
        }
        // An id can look like a word, so the ids are taken from the state directory and not from a pattern.
        for (folder, label) in [("agents", "[agent]"), ("jobs", "[job]")] {
            for entry in fs::read_dir(self.state().join(folder)).into_iter().flatten().flatten() {
                text = text.replace(entry.path().file_stem().unwrap().to_str().unwrap(), label);
            }
        }
        let patterns = [
            (r"\(f[0-9a-z]{6}\)", "([function])"),
            (r"\b\d+(\.\d)?s\b", "[time]"),
            // A duration in a column is padded according to its length.
            (r" {2,}\[time\]", "  [time]"),
            (r"(?m) +$", ""),
        ];
        for (pattern, label) in patterns {
            text = Regex::new(pattern).unwrap().replace_all(&text, label).into_owned();
        }
        text
    }

    fn compare(&self, actual: &str, expected: &str) -> Result<(), String> {
        let [actual, expected] =
            [self.normalise(actual), dedent(expected)].map(|text| format!("{}\n", text.trim_matches('\n')));
        if actual == expected {
            return Ok(());
        }
        let diff =
            TextDiff::from_lines(&expected, &actual).unified_diff().header("expected", "actual").to_string();
        Err(format!("the output differs:\n{diff}\nThe whole output:\n{actual}"))
    }
}

fn dedent(text: &str) -> String {
    let written = text.lines().filter(|line| !line.trim().is_empty());
    let indent = written.map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    text.lines().map(|line| line.get(indent..).unwrap_or("").trim_end()).collect::<Vec<_>>().join("\n")
}
