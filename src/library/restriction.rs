//! Which tools, commands and paths a preset allows, however the agent that it was written for says so.

use anyhow::{Context, Result, bail, ensure};
use yaml_rust2::Yaml;

use super::frontmatter::{Document, Field};
use crate::{
    aliases,
    journal::{Limit, Limited, Ruling, ToolKind},
};

/// The tools that read, wait for and end what `bash` started. Other agents' shells include them.
const JOB_TOOLS: [&str; 3] = ["check", "wait", "kill"];
const EVERYTHING: [&str; 3] = ["*", "**", "**/*"];

#[derive(Clone, Debug, Default)]
pub struct Restriction {
    /// One list for each field. A tool must pass them all, and in each the last rule that matches decides.
    lists: Vec<Vec<Rule>>,
    is_read_only: bool,
    pub limits: Vec<Limit>,
    /// The tools that are withheld because the preset allows them on a condition that rouse cannot check.
    pub unchecked: Vec<String>,
}

#[derive(Clone, Debug)]
struct Rule {
    /// A tool in any agent's words, or the start of some names followed by `*`.
    name: String,
    allows: bool,
}

impl Restriction {
    pub fn of(document: &Document) -> Result<Self> {
        let is =
            |key, value: &str| document.fields(key).any(|field| field.text().eq_ignore_ascii_case(value));
        let is_read_only =
            is("sandbox_mode", "read-only") || is("permissionMode", "plan") || document.is_true("readonly");
        let mut restriction = Self { is_read_only, ..Self::default() };
        for field in document.fields("tools").chain(document.fields("allowed-tools")) {
            match field.yaml() {
                Ok(Yaml::Hash(switches)) => restriction.add_switches(switches.iter())?,
                _ => restriction.add_allowed(field)?,
            }
        }
        for field in document.fields("disallowedTools") {
            restriction.add_disallowed(field);
        }
        for field in document.fields("permission").chain(document.fields("permissions")) {
            restriction.add_permissions(&field.yaml()?)?;
        }
        for field in document.fields("hooks") {
            restriction.add_hooks(&field.yaml()?);
        }
        let limits = restriction.lists.iter().filter_map(|list| limit_on_servers(list));
        restriction.limits.extend(limits);
        Ok(restriction)
    }

    pub fn read_only() -> Self {
        Self { is_read_only: true, ..Self::default() }
    }

    pub fn allows(&self, tool: &str, kind: ToolKind) -> bool {
        let passes = |list: &Vec<Rule>| {
            let allows_a_server = |rule: &Rule| rule.allows && rule.name.starts_with(aliases::MCP_PREFIX);
            list.iter().rfind(|rule| rule.matches(tool, kind)).is_none_or(|rule| rule.allows)
                || (tool == aliases::MCP && list.iter().any(allows_a_server))
        };
        let is_harmless = matches!(kind, ToolKind::Read | ToolKind::Search);
        ((is_harmless || !self.is_read_only) && self.lists.iter().all(passes))
            || (JOB_TOOLS.contains(&tool) && self.allows("bash", ToolKind::Execute))
    }

    /// Whether the preset names any tool to have, in which case having none is not what its author meant.
    pub fn wants_tools(&self) -> bool {
        self.lists.iter().flatten().any(|rule| rule.allows)
    }

    /// `tools: Read, Grep`.
    fn add_allowed(&mut self, field: &Field) -> Result<()> {
        let Some(names) = field.list() else { return Ok(()) };
        let is_switch = |name: &String| name.to_lowercase().contains("false") || name.ends_with(':');
        ensure!(!names.iter().any(is_switch), "`tools` is neither a list nor a table of true and false");
        let (mut list, mut scopes) = (vec![Rule::new("*", false)], Vec::new());
        for name in &names {
            let (tool, scope) = split_scope(name);
            let is_every_tool = ["all", "inherit"].contains(&tool.to_lowercase().as_str());
            if scope == "*" || limited_by(tool).is_some() {
                list.push(Rule::new(if is_every_tool { "*" } else { tool }, true));
            } else {
                self.unchecked.push(tool.to_owned());
            }
            scopes.extend(limited_by(tool).map(|on| (on, scope, Ruling::Allow)));
        }
        let otherwise = scopes.iter().map(|(on, ..)| (*on, "*", Ruling::Deny));
        self.add_limits(&otherwise.chain(scopes.iter().copied()).collect::<Vec<_>>());
        self.lists.push(list);
        Ok(())
    }

    /// Claude Code's `disallowedTools: Write, Bash(rm *)`.
    fn add_disallowed(&mut self, field: &Field) {
        let (names, mut list, mut scopes) = (field.list().unwrap_or_default(), Vec::new(), Vec::new());
        for name in &names {
            let (tool, scope) = split_scope(name);
            match limited_by(tool) {
                Some(on) if scope != "*" => scopes.push((on, scope, Ruling::Deny)),
                _ => list.push(Rule::new(tool.trim_end_matches(':'), false)),
            }
        }
        self.add_limits(&scopes);
        self.lists.push(list);
    }

    /// Adds one field's rules for commands and paths, of which the last that matches decides.
    fn add_limits(&mut self, rules: &[(Limited, &str, Ruling)]) {
        for on in [Limited::Commands, Limited::Reads, Limited::Writes] {
            let rules = rules.iter().filter(|rule| rule.0 == on);
            let mut rules: Vec<_> =
                rules.map(|(_, pattern, ruling)| ((*pattern).to_owned(), *ruling)).collect();
            rules.drain(..rules.iter().rposition(|(pattern, _)| pattern == "*").unwrap_or(0));
            if rules.iter().any(|(_, ruling)| *ruling != Ruling::Allow) {
                self.limits.push(Limit { on, rules });
            }
        }
    }

    /// opencode's `tools: { write: false }`.
    fn add_switches<'a>(&mut self, switches: impl Iterator<Item = (&'a Yaml, &'a Yaml)>) -> Result<()> {
        let rule = |(name, on): (&Yaml, &Yaml)| Some(Rule::new(name.as_str()?, on.as_bool()?));
        let switches: Option<Vec<Rule>> = switches.map(rule).collect();
        let switches = switches.context("`tools` is neither a list nor a table of true and false")?;
        // Whoever only turns tools on means those alone. And whoever turns off one way to change files means
        // the others too, unless they are turned on.
        let mut list = vec![Rule::new("*", switches.iter().any(|rule| !rule.allows))];
        if switches.iter().any(|rule| !rule.allows && rule.changes_files()) {
            list.extend(["edit", "write"].map(|tool| Rule::new(tool, false)));
        }
        let (off, on): (Vec<_>, Vec<_>) =
            switches.into_iter().partition(|rule| !rule.allows && rule.name != "*");
        let (general, on): (Vec<_>, Vec<_>) = on.into_iter().partition(|rule| rule.name == "*");
        list.extend(general.into_iter().filter(|rule| !rule.allows).chain(on).chain(off));
        self.lists.push(list);
        Ok(())
    }

    /// opencode's `permission`, as one word, as a table by tool and then by pattern, or as a list of rules.
    fn add_permissions(&mut self, permissions: &Yaml) -> Result<()> {
        let any = Yaml::String("*".into());
        let rules: Vec<[&Yaml; 3]> = match permissions {
            Yaml::Null => Vec::new(),
            Yaml::Array(rules) => {
                rules.iter().map(|it| [&it["action"], &it["resource"], &it["effect"]]).collect()
            }
            Yaml::Hash(tools) => (tools.iter())
                .flat_map(|(tool, value)| match value.as_hash() {
                    Some(patterns) => {
                        // Older versions let the narrowest pattern decide, so people put `*` last.
                        let mut rules: Vec<_> =
                            patterns.iter().map(|(pattern, effect)| [tool, pattern, effect]).collect();
                        rules.sort_by_key(|[_, pattern, _]| **pattern != any);
                        rules
                    }
                    None => vec![[tool, &any, value]],
                })
                .collect(),
            effect => vec![[&any, &any, effect]],
        };
        let (mut list, mut scopes) = (Vec::new(), Vec::new());
        for [tool, pattern, effect] in rules {
            let (Some(tool), Some(Ok(ruling))) = (tool.as_str(), effect.as_str().map(str::parse::<Ruling>))
            else {
                bail!("`permission` must give each tool allow, ask or deny");
            };
            let pattern = pattern.as_str().filter(|pattern| !EVERYTHING.contains(pattern)).unwrap_or("*");
            if limited_by(tool).is_none() && (pattern == "*" || ruling != Ruling::Allow) {
                list.push(Rule::new(tool, ruling == Ruling::Allow));
                let is_conditional = pattern != "*" || ruling == Ruling::Ask;
                self.unchecked.extend((is_conditional && tool != "*").then(|| tool.to_owned()));
            }
            // There, one permission covers every way to change a file.
            let covered: &[&str] = match limited_by(tool) {
                Some(Limited::Commands) => &["bash"],
                Some(Limited::Reads) => &["read"],
                Some(Limited::Writes) => &["edit", "write"],
                None if tool == "*" => &["bash", "read", "edit", "write"],
                Some(Limited::Mcp) | None => &[],
            };
            scopes.extend(covered.iter().filter_map(|tool| Some((limited_by(tool)?, pattern, ruling))));
            if pattern == "*" || ruling != Ruling::Deny {
                list.extend(covered.iter().map(|tool| Rule::new(tool, ruling != Ruling::Deny)));
            }
        }
        scopes.dedup();
        self.add_limits(&scopes);
        self.lists.push(list);
        Ok(())
    }

    /// Claude Code's `hooks`, of which those that run before a call can refuse it.
    fn add_hooks(&mut self, hooks: &Yaml) {
        for hook in hooks["PreToolUse"].as_vec().into_iter().flatten() {
            for tool in hook["matcher"].as_str().unwrap_or_default().split(['|', ',']).map(str::trim) {
                let is_name = !tool.is_empty() && tool.chars().all(|c| c.is_alphanumeric() || c == '_');
                // A pattern could match any tool.
                let name = if is_name {
                    Some(tool)
                } else {
                    tool.starts_with(aliases::MCP_PREFIX).then_some(aliases::MCP)
                };
                self.is_read_only |= name.is_none();
                self.unchecked.push(name.unwrap_or("*").to_owned());
                self.lists.extend(name.map(|name| vec![Rule::new(name, false)]));
            }
        }
    }
}

/// The list as a limit on MCP servers' tools, if it may name any: as `mcp__SERVER__TOOL`, or as opencode's
/// `SERVER_TOOL`.
fn limit_on_servers(list: &[Rule]) -> Option<Limit> {
    let is_servers = |rule: &Rule| rule.name.contains('_') && aliases::listed_name(&rule.name).is_none();
    let rules =
        list.iter().map(|rule| (rule.name.clone(), if rule.allows { Ruling::Allow } else { Ruling::Deny }));
    list.iter().any(is_servers).then(|| Limit { on: Limited::Mcp, rules: rules.collect() })
}

/// `Bash(git log:*)` as the tool and the pattern. A bare name has the pattern `*`.
fn split_scope(name: &str) -> (&str, &str) {
    let (tool, scope) = name.split_once('(').unwrap_or((name, "*"));
    let scope = scope.strip_suffix(')').unwrap_or(scope).trim();
    (tool.trim(), if EVERYTHING.contains(&scope) { "*" } else { scope })
}

/// What the patterns that go with a tool are matched against.
fn limited_by(tool: &str) -> Option<Limited> {
    match aliases::listed_name(tool)? {
        "bash" => Some(Limited::Commands),
        "read" => Some(Limited::Reads),
        "edit" | "write" => Some(Limited::Writes),
        _ => None,
    }
}

impl Rule {
    fn new(name: &str, allows: bool) -> Self {
        Self { name: name.to_lowercase(), allows }
    }

    fn matches(&self, tool: &str, kind: ToolKind) -> bool {
        if let Some((start, end)) = self.name.split_once('*') {
            return tool.to_lowercase().strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
        }
        // Without the shell means without any other way to run a command, too.
        let denies_commands = !self.allows && aliases::listed_name(&self.name) == Some("bash");
        aliases::is_listed(tool, &[&self.name]) || (denies_commands && kind == ToolKind::Execute)
    }

    fn changes_files(&self) -> bool {
        limited_by(&self.name) == Some(Limited::Writes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOOLS: [(&str, ToolKind); 6] = [
        ("read", ToolKind::Read),
        ("find", ToolKind::Search),
        ("edit", ToolKind::Edit),
        ("write", ToolKind::Edit),
        ("bash", ToolKind::Execute),
        ("background_monitor", ToolKind::Execute),
    ];
    const ALL: &str = "read find edit write bash background_monitor";
    const NO_COMMANDS: &str = "read find edit write";
    const NO_CHANGES: &str = "read find bash background_monitor";

    fn allowed(fields: &str) -> Result<String> {
        let restriction = Restriction::of(&Document::parse(&format!("---\n{fields}\n---"))?)?;
        let allowed = TOOLS.iter().filter(|(tool, kind)| restriction.allows(tool, *kind));
        let mut words: Vec<String> = allowed.map(|(tool, _)| (*tool).to_owned()).collect();
        // A tool that is withheld needs no rule.
        for Limit { on, rules } in
            restriction.limits.iter().filter(|it| it.rules != [("*".into(), Ruling::Deny)])
        {
            words.extend(rules.iter().map(|(pattern, ruling)| format!("[{on:?} {ruling} {pattern}]")));
        }
        Ok(words.join(" "))
    }

    #[test]
    fn a_preset_never_gets_more_than_it_says() {
        for (fields, expected) in [
            ("name: x", ALL),
            ("tools:", ALL),
            ("tools: *", ALL),
            ("tools: []", ""),
            ("tools: \"\"", ""),
            ("tools: mcp__x__y, WebFetch", "[Mcp deny *] [Mcp allow mcp__x__y] [Mcp allow webfetch]"),
            ("disallowedTools: mcp__x", &format!("{ALL} [Mcp deny mcp__x]")),
            ("Tools: Read, GLOB, MultiEdit", "read find edit"),
            ("allowed-tools: Read Bash(*)", "read bash"),
            (
                "tools: Bash(git diff:*), Bash (ls), Agent(write, edit), Glob(src)",
                "bash [Commands deny *] [Commands allow git diff:*] [Commands allow ls]",
            ),
            ("tools: Bash(ls), Bash", "bash"),
            ("tools: Bash(echo (a) write", "bash [Commands deny *] [Commands allow echo (a) write]"),
            ("description: x\n tools: Read", "read"),
            ("description: |\n  tools: Read", ALL),
            ("tools: Read, Edit\ntools: Read, Bash", "read"),
            ("disallowedTools: Write, Edit", NO_CHANGES),
            ("tools: Read, Bash\ndisallowed_tools:\n  - Bash(rm *)", "read bash [Commands deny rm *]"),
            ("disallowedTools: Bash", NO_COMMANDS),
            ("permissionMode: plan", "read find"),
            ("permissionMode: bypassPermissions\ntools: Read", "read"),
            ("hooks:\n  PreToolUse:\n    - matcher: \"Bash\"\n      hooks: []", NO_COMMANDS),
            ("hooks:\n  PreToolUse:\n    - matcher: \".*\"", "read find"),
            ("hooks:\n  Stop:\n    - hooks: []", ALL),
            ("tools:\n  write: false\n  bash: false", "read find"),
            ("tools: { write: false, edit: true }", "read find edit bash background_monitor"),
            ("tools:\n  read: true\n  glob: true", "read find"),
            ("tools:\n  read: true\n  \"*\": false", "read"),
            ("permission: deny", ""),
            ("permission:\n  edit: deny\n  webfetch: ask", NO_CHANGES),
            (
                "permission:\n\tbash: ask\n\tglob: ask",
                "read edit write bash background_monitor [Commands ask *]",
            ),
            ("permission: ask", "read edit write bash [Commands ask *] [Reads ask *] [Writes ask *]"),
            ("permission:\n  edit:\n    \"*.key\": deny", &format!("{ALL} [Writes deny *.key]")),
            (
                "permission:\n  bash:\n    \"git log*\": allow\n    \"*\": deny",
                "read find edit write bash [Commands deny *] [Commands allow git log*]",
            ),
            (
                "permission:\n  \"*\": deny\n  edit:\n    docs/*: allow",
                "edit write [Writes deny *] [Writes allow docs/*]",
            ),
            ("permission:\n  \"*\": deny\n  read: allow\n  edit: allow", "read edit write"),
            ("permissions:\n- action: shell\n  resource: \"*\"\n  effect: deny", NO_COMMANDS),
        ] {
            assert_eq!(allowed(fields).unwrap(), expected, "{fields}");
        }
    }

    #[test]
    fn a_restriction_that_cannot_be_read_makes_the_preset_unusable() {
        for fields in [
            "tools:\n  - bash: false",
            "tools:\n  bash: nope",
            "tools:\n  bash: false\n write: false",
            "permission:\n  bash: [",
            "permission:\n  - bash",
            "permission: &a [*a, *a]",
        ] {
            assert!(allowed(fields).is_err(), "{fields}");
        }
    }
}
