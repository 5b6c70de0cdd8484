//! Picks the values that are worth masking out of a secret file or an environment variable.
//!
//! A value that also turns up in ordinary output, such as `true`, `postgres` or a path, is never picked.

use std::{collections::BTreeSet, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex::Regex;

pub const SHORTEST_VALUE: usize = 8;
/// A longer run of letters or digits is no longer taken for a word or a number.
const LONGEST_WORD: usize = 12;

/// Words that make a name look secret, also at the end of a longer word, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[&str] =
    &["apikey", "credential", "credentials", "passphrase", "passwd", "password", "secret", "token"];
/// Words that make a name look secret only on their own.
const SECRET_WORDS: &[&str] =
    &["auth", "key", "keys", "pass", "pat", "pw", "pwd", "salt", "secrets", "tokens"];
/// Words for an address that works as a password.
const SECRET_ADDRESSES: &[&str] = &["dsn", "webhook"];
/// Last words of a name whose value describes a secret without being one, as in `TOKEN_FILE`.
const DESCRIPTIONS: &str = "algorithm audience backend dir domain email endpoint file header host id issuer \
    method mode name path prefix provider region sock type uri url user username";

/// `NAME=value` as in `.env`, `.npmrc` and INI files, or `name: value` as in YAML and JSON. A line that is
/// commented out counts too, since it often holds the key for another stage.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"^[ \t#;]*(?:export[ \t]+)?(?:(?:[^\s=]*:)?([\w.-]+)[ \t]*=|"?([\w.-]+)"?:[ \t])[ \t]*"#;
    let value = r#"(?:"((?s:[^"\\]|\\.)*)"|'([^']*)'|`([^`]*)`|(.*))"#;
    Regex::new(&format!("(?m){name}{value}")).expect("the pattern is valid")
});
static NETRC_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:^|\s)password[ \t]+"?([^\s"]+)"#).expect("the pattern is valid"));
/// A login in an inline table of TOML, or in the `"name" "value"` form of Yarn 1.
static INLINE_LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:[{,] *(?:token|password) *=|_(?:auth|authToken|password)"?) *["']([^"'\s]+)"#)
        .expect("the pattern is valid")
});
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----(.*?)-----END").expect("the pattern is valid")
});
static URL_LOGIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"://([^\s:/@"']*)(?::([^\s/"']+))?@"#).expect("the pattern is valid"));
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\$(?:[({]|[A-Z_]+$)").expect("the pattern is valid"));

/// The secrets in a file whose lines end in `\n`. Each comes after a name for it.
pub fn in_file(text: &str) -> Vec<(&str, String)> {
    let mut found = Vec::new();
    let mut position = 0;
    while let Some(assignment) = ASSIGNMENT.captures_at(text, position) {
        // The search goes on at the next line, so that a stray quote cannot swallow the assignments after it.
        let start = assignment.get_match().start();
        position = text[start..].find('\n').map_or(text.len(), |end| start + end + 1);
        let mut groups = assignment.iter().skip(1).flatten().map(|group| group.as_str());
        let (Some(name), Some(written)) = (groups.next(), groups.next()) else { continue };
        let is_quoted = assignment.get(6).is_none();
        for value in if is_quoted { quoted_readings(written) } else { bare_readings(written) } {
            found.extend(in_variable(name, &value).into_iter().map(|secret| (name, secret)));
        }
    }
    let logins = NETRC_PASSWORD.captures_iter(text).chain(INLINE_LOGIN.captures_iter(text));
    let passwords = logins.map(|login| login[1].to_owned());
    let passwords = passwords.filter(|password| !is_everyday(password)).chain(in_urls(text));
    found.extend(passwords.map(|password| ("a password", password)));
    found.extend(PRIVATE_KEY.captures_iter(text).map(|key| ("a private key", key[1].trim().to_owned())));
    found
}

/// The secrets in one variable: its value if its name looks secret, the values in a list of HTTP headers, and
/// the password of any URL in it.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    let mut found = in_urls(value);
    if name.ends_with("_HEADERS") {
        // The last word leaves out a scheme such as `Bearer`.
        let values = value.lines().filter_map(|header| header.split_once(':')?.1.split_whitespace().last());
        found.extend(values.filter(|value| !is_everyday(value)).map(str::to_owned));
    }
    if looks_secret(name) && !is_everyday(value.trim()) {
        found.push(value.trim().to_owned());
    }
    found
}

/// How often the text switches between digits, small letters and capitals. A generated key does so at about
/// every second character, and words hardly ever.
pub fn switches(text: &[u8]) -> usize {
    let kind = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let is_switch =
        |pair: &&[u8]| pair.iter().all(u8::is_ascii_alphanumeric) && kind(pair[0]) != kind(pair[1]);
    text.windows(2).filter(is_switch).count()
}

/// A quoted value as the file shows it, and as a program gets it.
fn quoted_readings(written: &str) -> Vec<String> {
    let escapes = [("\\n", "\n"), ("\\\"", "\""), ("\\$", "$"), ("\\\\", "\\")];
    let unescaped =
        escapes.iter().fold(written.to_owned(), |text, (escape, meant)| text.replace(escape, meant));
    vec![written.to_owned(), unescaped]
}

/// Loaders disagree on where a value without quotes ends: at ` #`, at any `#`, or as a shell's word does.
fn bare_readings(written: &str) -> Vec<String> {
    let ends = [written.find(" #"), written.find('#'), written.find([' ', '\t', ';'])];
    ends.into_iter().map(|end| written[..end.unwrap_or(written.len())].to_owned()).collect()
}

fn in_urls(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for login in URL_LOGIN.captures_iter(text) {
        let user = &login[1];
        match login.get(2).map(|password| password.as_str()) {
            Some(password) if REFERENCE.is_match(password) => {}
            // A password such as `postgres` is masked only together with what marks it as a password.
            Some(password) if is_everyday(password) => found.push(format!("{user}:{password}@")),
            Some(password) => {
                found.extend([password.to_owned(), percent_decode_str(password).decode_utf8_lossy().into()]);
            }
            None if user.len() > LONGEST_WORD && is_generated(user) => found.push(user.to_owned()),
            None => {}
        }
    }
    found
}

fn looks_secret(name: &str) -> bool {
    let words = words(name);
    let has = |listed: &[&str]| words.iter().any(|word| listed.contains(&word.as_str()));
    let has_ending = words.iter().any(|word| SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)));
    // `GIT_CONFIG_KEY_0` holds the name of a setting.
    let describes = name.starts_with("GIT_CONFIG_KEY_")
        || words.last().is_some_and(|last| DESCRIPTIONS.split_whitespace().any(|word| word == last));
    has(SECRET_ADDRESSES) || ((has_ending || has(SECRET_WORDS)) && !describes)
}

/// The words of `API_KEY`, `api-key` or `apiKey`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if previous.is_ascii_lowercase() && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn is_everyday(value: &str) -> bool {
    let is_word = value.bytes().all(|byte| byte.is_ascii_alphabetic()) && switches(value.as_bytes()) <= 1;
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
    // Base64 can start with a slash too.
    let is_path =
        ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start)) && !is_generated(value);
    let is_site =
        value.split_once("://").is_some_and(|(_, rest)| !rest.trim_end_matches('/').contains(['/', '@']));
    let is_filler = value.bytes().collect::<BTreeSet<_>>().len() < 4;
    value.len() < SHORTEST_VALUE
        || ((is_word || is_number) && value.len() <= LONGEST_WORD)
        || is_path
        || is_site
        || is_filler
        || value.parse::<std::net::IpAddr>().is_ok()
        || REFERENCE.is_match(value)
}

pub fn is_generated(value: &str) -> bool {
    switches(value.as_bytes()) * 3 >= value.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_however_it_is_written() {
        for (text, name, value) in [
            ("API_KEY=fake-key-1", "API_KEY", "fake-key-1"),
            ("A=1\n  export DB_PASS = fake-key-1 # old", "DB_PASS", "fake-key-1"),
            ("# PGPASSWORD='fake \"key\" #1'", "PGPASSWORD", "fake \"key\" #1"),
            (r#"SECRET="fake\"key\$1""#, "SECRET", "fake\"key$1"),
            ("SECRET=\"fake-line-1\nfake-line-2\"", "SECRET", "fake-line-1\nfake-line-2"),
            ("SECRET=fake-key-1#2", "SECRET", "fake-key-1"),
            ("SECRET=fake-key-1#2", "SECRET", "fake-key-1#2"),
            ("SECRET=/aB3dE5fG7hJ9k==", "SECRET", "/aB3dE5fG7hJ9k=="),
            ("# Note: 'tis\nSECRET=fake-key-1\nA='b'", "SECRET", "fake-key-1"),
            ("SECRET=fake:key=1", "SECRET", "fake:key=1"),
            ("//registry.test/:_authToken=fake-key-1", "_authToken", "fake-key-1"),
            ("  \"apiKey\": \"fake-key-1\",", "apiKey", "fake-key-1"),
            ("DATABASE_URL=postgres://app:fake%40pw1@db/app", "DATABASE_URL", "fake%40pw1"),
            ("DATABASE_URL=postgres://app:fake%40pw1@db/app", "DATABASE_URL", "fake@pw1"),
            ("DATABASE_URL=postgres://app:short@db/app", "DATABASE_URL", "app:short@"),
            ("WEBHOOK_URL=https://chat.test/fake/1", "WEBHOOK_URL", "https://chat.test/fake/1"),
            ("https://a1b2c3d4e5f6a7b8@git.test", "a password", "a1b2c3d4e5f6a7b8"),
            ("machine a.test login me password fake-key-1", "a password", "fake-key-1"),
            ("-----BEGIN EC PRIVATE KEY-----\nZmFrZQ==\n-----END EC", "a private key", "ZmFrZQ=="),
        ] {
            assert!(in_file(text).contains(&(name, value.to_owned())), "{text}: {:?}", in_file(text));
        }
    }

    #[test]
    fn everyday_values_and_other_names_are_left() {
        let text =
            "USE_AUTH=true\nTOKEN_TTL=86400000\nAUTH=localhost\nDB_PASSWORD=postgres\nSECRET=Development
            TLS_KEY=/etc/ssl/app.key\nKEY=./keys/dev\nTOKEN_FILE=keys/token.txt\nAUTH=192.168.10.20
            AUTH=http://localhost:3000/\nAPI_KEY=xxxxxxxxxxxxxxxx\nAPI_KEY=${OTHER_KEY}\nKEY=\nKEY=\"\"
            TOKENIZER=bert-base-uncased\nGIT_AUTHOR=someone-1\nGIT_CONFIG_KEY_0=safe.directory
            URL=postgres://app:${PASSWORD}@db/app\nREMOTE=ssh://git@git.test/a\nMODEL=some-model-4";
        assert_eq!(in_file(text), []);
    }
}
