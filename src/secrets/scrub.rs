//! Making a text fit to be published, as in a bug report.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{Mask, values};
use crate::config::Environment;

/// A key may have hyphens, but its runs of letters and digits are longer than those in a model's name.
static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)[\w-]*?([[:alnum:]]{14,})[\w-]*").expect("the pattern is valid"));

/// Masks the environment's secrets, and any word that looks generated. The second rule catches keys that rouse
/// does not know as such: one in the wrong setting, in an address's path, or in a command's error.
pub fn scrub(text: String, env: &Environment) -> String {
    let mut found = Vec::new();
    for (name, value) in env.iter() {
        let name = name.to_string_lossy();
        let secrets = values::in_variable(&name, &value.to_string_lossy());
        found.extend(secrets.into_iter().map(|secret| (secret, format!("${name}"))));
    }
    let text = Mask::new(found.iter().map(|(secret, source)| (secret.as_str(), source.as_str()))).apply(text);

    let mask = |word: &Captures| match looks_generated(&word[1]) {
        true => "[masked]".to_owned(),
        false => word[0].to_owned(),
    };
    WORD.replace_all(&text, mask).into_owned()
}

pub fn generated_words(text: &str) -> impl Iterator<Item = &str> {
    WORD.captures_iter(text).filter(|word| looks_generated(&word[1])).map(|word| word.get_match().as_str())
}

/// Names in camel case switch often too, but seldom hold a digit.
fn looks_generated(run: &str) -> bool {
    values::is_generated(run)
        || (run.contains(|c: char| c.is_ascii_digit()) && values::switches(run.as_bytes()) >= 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_go_and_names_stay() {
        let mut env = Environment::default();
        env.set("MY_TOKEN", "correct-horse");
        let names = "Qwen3-4B-Instruct-2507-GGUF generativelanguage.googleapis.com streamRawPredict";
        let text = format!("correct-horse sk-ant-x7Kq2Lm9Zp4Rt8Vw1-b_c /v1/0f3a9c1e7b5d2f8a4c6e/ {names}");
        assert_eq!(scrub(text, &env), format!("[masked: $MY_TOKEN] [masked] /v1/[masked]/ {names}"));
    }
}
