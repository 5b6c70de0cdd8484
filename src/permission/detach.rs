//! Recognises a command line that leaves a process running behind it.

use super::shell::{Script, Word, is_preamble, program};

const DETACHERS: &[&str] = &["nohup", "setsid", "disown"];
/// Commands that make no use of a background process. If only these follow `x &`, starting `x` was the point.
const IDLE: &[&str] = &[":", "echo", "exit", "jobs", "printf", "sleep", "true"];

impl Script {
    /// The program or the `&` with which the script leaves something running in the background, if it does.
    pub fn detaches(&self) -> Option<&'static str> {
        let detacher = self.commands.iter().find_map(|words| {
            let asks_about = words.get(1).and_then(Word::literal) == Some("-v");
            let names = words.iter().map_while(|word| program(std::slice::from_ref(word)));
            let name = names.into_iter().find(|name| !is_preamble(name)).filter(|_| !asks_about)?;
            DETACHERS.iter().copied().find(|detacher| *detacher == name)
        });
        let is_idle = |words: &Vec<Word>| program(words).is_some_and(|name| IDLE.contains(&name));
        detacher.or(self.backgrounded.filter(|from| self.commands[*from..].iter().all(is_idle)).map(|_| "&"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_that_backgrounds_itself_is_caught() {
        for (command, culprit) in [
            ("sleep 600 &", Some("&")),
            ("(cd x && serve &) ; echo started", Some("&")),
            ("nohup sleep 600 >/dev/null 2>&1 & echo started", Some("nohup")),
            ("cd x && env A=1 /usr/bin/setsid serve", Some("setsid")),
            ("serve & disown", Some("disown")),
            ("a && b 2>&1 &> log |& c", None),
            ("echo 'a &' \"b &\" c\\&", None),
            ("cat <<EOF\nnohup x &\nEOF", None),
            ("a & b & wait", None),
            ("for x in 1 2; do work $x & done; wait", None),
            ("serve & curl localhost; kill $!", None),
            ("grep nohup notes; command -v setsid", None),
        ] {
            assert_eq!(Script::parse(command).detaches(), culprit, "{command}");
        }
    }
}
