//! Reloading, which is the same whoever asks for it, and saying what is loaded.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::{Extensions, Wanted, loader, owner::Shown, script::Script};
use crate::{
    agent::{Agent, Agents, Call, CallPlan, Effect, Tool},
    config::{Config, paths::PROJECT_DIR},
    id::EntryId,
    journal::{Body, ToolKind, ToolOutput},
    library,
    library::{Preset, Skill, Template},
    provider::ToolSpec,
    rpc::{Inventory, Preview, Reloaded},
    sandbox, text,
};

/// How long a reload waits for the `editor_attached` and `project` handlers, so that it can report their errors.
const FIRST_EFFECTS: Duration = Duration::from_secs(1);

pub struct ReloadTool(pub Arc<Extensions>);

impl Extensions {
    /// Reloads for the top-level agents in memory and for the projects, as far as they are `wanted`.
    pub async fn reload(&self, agents: &Agents, wanted: Wanted<'_>) -> Vec<(Arc<Agent>, Reloaded)> {
        self.loader.forget_descriptions();
        let (mut roots, residents) = (agents.loaded(), self.residents.running().await);
        roots.retain(|agent| agent.header.child.is_none() && agent.env().is_some());
        roots.retain(|agent| wanted(&agent.header.project, &own_sources(agent)));
        let reports =
            join_all(roots.into_iter().map(async |root| (root.clone(), self.reload_agent(&root).await)))
                .await;
        self.residents.renew(residents, wanted).await;
        self.drop_unwanted_servers(agents);
        reports
    }

    /// An MCP server stays for as long as any conversation of its project has its entry.
    fn drop_unwanted_servers(&self, agents: &Agents) {
        let loaded = agents.loaded();
        let envs: Vec<_> = loaded.iter().filter_map(|it| Some((&it.header.project, it.env()?))).collect();
        let mut by_project: HashMap<_, Vec<_>> = HashMap::new();
        for (project, agent_env) in &envs {
            by_project.entry(*project).or_default().push(&agent_env.config.mcp);
        }
        for (project, wanted) in by_project {
            self.services.tools.mcp.keep_only(&wanted, project);
        }
    }

    /// Like [`Self::reload`], and reports on one agent, which is reloaded in any case.
    pub async fn reload_from(&self, agent: &Arc<Agent>, wanted: Wanted<'_>) -> Reloaded {
        let (root, reports) = (agent.root(), self.reload(agent.agents(), wanted).await);
        match reports.into_iter().find(|(other, _)| Arc::ptr_eq(other, &root)) {
            Some((_, report)) => report,
            None => self.reload_agent(&root).await,
        }
    }

    /// Reads one agent's settings, skills, prompts, presets and extensions afresh. Settings or an extension that
    /// fail to load keep their previous version.
    pub async fn reload_agent(&self, agent: &Arc<Agent>) -> Reloaded {
        let (root, old) = (agent.root(), agent.await_env().await);
        let loaded = root.load_env(old.variables.clone());
        let problem = loaded.as_ref().err().map(|error| format!("{error:#}; the settings stay as they were"));
        let agent_env = loaded.unwrap_or(old);
        root.supply(agent_env.clone());
        let warnings = root.renew_instructions(&agent_env);

        let suite = self.suite(&root);
        let mut is_loaded = suite.is_loaded.lock().await;
        self.replace(&root, &suite, &agent_env).await;
        *is_loaded = true;
        let greeting = self.greet_editor(&root, &suite);
        drop(is_loaded);
        if let Some(greeting) = greeting {
            let _ = timeout(FIRST_EFFECTS, greeting).await;
        }

        let (config, extra) = (&agent_env.config, root.settings().extensions);
        let mut report = self.inventory(config, &root.header.project, &extra).await.report;
        report.problems.splice(..0, problem);
        report.warnings.extend(warnings);
        report
    }

    /// The present segments of an agent and of its project, and their handlers' errors after the entry `since`.
    async fn shown(&self, agent: &Agent, since: EntryId) -> Shown {
        let residents = self.suite(agent).residents.lock().clone();
        let (mut all, deadline) = (Shown::default(), Instant::now() + FIRST_EFFECTS);
        for Shown { warnings, segments } in join_all(residents.iter().map(|it| it.shown_by(deadline))).await {
            all.warnings.extend(warnings);
            all.segments.extend(segments);
        }
        for entry in agent.entries().iter().filter(|entry| entry.id > since) {
            if let Body::Warning { text } = &entry.body
                && text.starts_with("extension ")
            {
                all.warnings.push(text.clone());
            }
        }
        all.segments.extend(agent.segment_texts());
        all
    }

    /// What a conversation with `config` and the `extra` extension files has.
    pub async fn inventory(&self, config: &Config, project: &Path, extra: &[PathBuf]) -> Inventory {
        let in_brackets = |names: &[String]| {
            if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
        };
        let (mut extensions, mut offers, mut problems) = (Vec::new(), Vec::new(), Vec::new());
        for path in loader::paths(config, extra) {
            let description = self.loader.describe(&path).await;
            if description.is_loaded {
                extensions.push(format!(
                    "{}{}",
                    Script::file(&path).display(),
                    in_brackets(&description.offers())
                ));
            }
            offers.extend(description.offers());
            problems.extend(description.problem);
        }
        let (skills, prompts) = (Skill::all(config).names(), Template::all(config).names());
        let summary = format!(
            "Loaded {}{}, {} and {}",
            text::count(extensions.len(), "extension"),
            in_brackets(&offers),
            text::count(skills.len(), "skill"),
            text::count(prompts.len(), "prompt"),
        );
        let warnings = library::problems(config).into_iter().chain(library::untrusted_note(config, project));
        Inventory {
            project: project.to_owned(),
            is_trusted: config.project.is_some(),
            extensions,
            skills,
            prompts,
            presets: Preset::all(config).names(),
            report: Reloaded {
                summary,
                problems,
                warnings: warnings.collect(),
                searched: library::searched(config),
            },
        }
    }
}

/// Where a top-level agent loads code from, other than the user's settings directory.
fn own_sources(agent: &Agent) -> Vec<PathBuf> {
    let (settings, trusted) = (agent.settings(), agent.env().and_then(|env| env.config.project.clone()));
    trusted.map(|project| project.join(PROJECT_DIR)).into_iter().chain(settings.extensions).collect()
}

#[async_trait]
impl Tool for ReloadTool {
    fn spec(&self) -> &ToolSpec {
        static SPEC: LazyLock<ToolSpec> = LazyLock::new(|| ToolSpec {
            name: "reload".into(),
            description: "Load rouse's extensions, skills, prompts and settings afresh.".into(),
            parameters: json!({ "type": "object", "properties": {} }),
            grammar: None,
        });
        &SPEC
    }

    fn for_children(&self) -> bool {
        false
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Other
    }

    fn normalize(&self, _: &mut Value) {}

    fn plan(&self, _: &Value, _: &Arc<Agent>) -> Result<CallPlan> {
        Ok(CallPlan::new(self.kind(), "", [Effect::Control]))
    }

    async fn preview(&self, _: &Value, _: &Call) -> Result<Preview> {
        Ok(Preview::default())
    }

    /// The sandbox guards only the code that this agent loads itself. Another conversation may load code that this
    /// one can write, as from a project inside this project, and then that conversation is left as it is.
    async fn run(&self, _: Value, Call { agent, agent_env, .. }: &Call) -> Result<ToolOutput> {
        let (config, project) = (&agent_env.config, &agent.header.project);
        let mut writable = Vec::new();
        if agent.mode(config).await.confines {
            writable = sandbox::added_dirs(config, project, &agent_env.variables);
            writable.push(agent.header.checkout().to_owned());
        }
        let guarded = [own_sources(agent), vec![config.dir.clone()]].concat();
        let is_below = |path: &PathBuf, dirs: &[PathBuf]| dirs.iter().any(|dir| path.starts_with(dir));
        let is_safe = |source: &PathBuf| is_below(source, &guarded) || !is_below(source, &writable);
        let since = agent.leaf();
        // A transcript has each warning once in a task, and a mistake that is still there must be reported again.
        agent.forget_warnings();
        let mut reloaded = self.0.reload_from(agent, &|_, sources| sources.iter().all(is_safe)).await;

        let Shown { warnings, segments } = self.0.shown(agent, since).await;
        reloaded.problems.extend(warnings.into_iter().map(|warning| format!("A handler failed: {warning}")));
        let mut text = reloaded.to_string();
        if !segments.is_empty() {
            text += &format!("\nThe statusline shows: {}", segments.join(" · "));
        }
        Ok(ToolOutput { is_error: !reloaded.problems.is_empty(), ..ToolOutput::text(text) })
    }
}
