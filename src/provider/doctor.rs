//! `rouse doctor`: trying a model with the three kinds of request that every turn is made of.

use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::Position;

use super::{
    AgentEnv, CallResult, Content, Endpoint, Exchange, Failure, Prompt, Remedy, Report, ToolSpec, listing,
    resolve::Key, stream,
};
use crate::{
    config::{Access, Thinking, ThinkingChoice},
    http,
    journal::{Reply, Stop},
    rpc::{Finding, Verdict},
    text,
};

const SYSTEM: &str = "You are being tested. Be brief.";
const GREETING: &str = "Say hello.";
const TASK: &str = "Call the tool `echo` with the word \"hello\", and then say what it answered.";
const TOOL: &str = "echo";
const NEEDS_TOOLS: &str = "rouse works through tool calls. Pick a model that is trained for them, or turn them on \
    in the server: llama-server needs --jinja, and vLLM --enable-auto-tool-choice with a --tool-call-parser.";

/// The findings so far, and what every request of the examination has in common.
struct Examination<'a> {
    endpoint: &'a Endpoint,
    thinking: Option<Thinking>,
    findings: Mutex<Vec<Finding>>,
}

/// A step that failed, and what to change if the error does not say so itself.
struct Fault(anyhow::Error, Option<&'static str>);

/// Describes the way to the model, and tries it up to the first step that fails.
pub async fn examine(endpoint: &Endpoint, env: &AgentEnv) -> Vec<Finding> {
    let thinking = endpoint.model.thinking(env.thinking_for(&endpoint.model.name));
    let examination = Examination { endpoint, thinking, findings: Mutex::default() };
    examination.describe(env);
    examination.try_requests().await;
    examination.check_window();
    examination.findings.into_inner()
}

impl Examination<'_> {
    fn describe(&self, env: &AgentEnv) {
        let (model, provider) = (&self.endpoint.model, &self.endpoint.model.provider);
        let url = self.endpoint.url("");
        // The query and the login are left out, since either can be a key.
        let address = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]);
        let key = match &provider.key {
            _ if provider.access == Access::Managed => "generated for the server".to_owned(),
            Key::None => "none".to_owned(),
            Key::Variable { .. } | Key::Command(_) | Key::Stored(_) => {
                format!("from {}", self.endpoint.key_source())
            }
        };
        let headers = Vec::from_iter(provider.headers.keys().map(|name| name.as_str())).join(", ");
        let facts = [
            ("Model", Some(model.name.clone())),
            ("API", Some(format!("{:?}, at {}", provider.api, address.trim_end_matches('/')))),
            ("Key", Some(key)),
            ("Headers", Some(headers).filter(|names| !names.is_empty())),
            (
                "Proxy",
                http::proxy_variable(&provider.base_url, &env.variables).map(|name| format!("from {name}")),
            ),
            ("Thinking", Some(ThinkingChoice(self.thinking).into())),
        ];
        for (subject, text) in facts.into_iter().filter_map(|(subject, text)| Some((subject, text?))) {
            self.add(Verdict::Fact, subject, text, None);
        }
        if let Some(warning) = model.address_warning() {
            self.add(Verdict::Warning, "Address", warning, None);
        }
    }

    async fn try_requests(&self) -> Option<Reply> {
        let said = |text: &'static str| Exchange::User(vec![Content::Text(text.into())]);
        let has_text = |reply: &Reply| match reply.text().trim() {
            "" => {
                Err(Fault(anyhow!("the model made a call where it should have answered"), Some(NEEDS_TOOLS)))
            }
            _ => Ok(()),
        };
        self.step("Text", &[], &[said(GREETING)], has_text).await?;

        let word = json!({ "type": "string", "description": "The word to repeat" });
        let tool = ToolSpec {
            name: TOOL.into(),
            description: "Repeats a word.".into(),
            parameters: json!({ "type": "object", "properties": { "word": word }, "required": ["word"] }),
            grammar: None,
        };
        let has_call = |reply: &Reply| check_call(reply).map_err(|error| Fault(error, Some(NEEDS_TOOLS)));
        let reply = self.step("Tool call", &[&tool], &[said(TASK)], has_call).await?;

        let results =
            reply.calls().map(|call| CallResult { call, text: "hello".into(), image: None, is_error: false });
        let answered =
            Exchange::Model { reply: &reply, native: Some(&reply.native), results: results.collect() };
        self.step("Tool result", &[&tool], &[said(TASK), answered], has_text).await
    }

    /// Sends one request, and records how it went. Returns the reply if it passed `check`.
    async fn step(
        &self,
        subject: &str,
        tools: &[&ToolSpec],
        exchanges: &[Exchange<'_>],
        check: impl FnOnce(&Reply) -> Result<(), Fault>,
    ) -> Option<Reply> {
        let prompt = Prompt {
            system: SYSTEM,
            tools,
            conversation: &exchanges.to_vec(),
            thinking: self.thinking,
            cache_key: "rouse",
            may_pause: false,
            may_search: false,
        };
        let on_report = |report| match report {
            Report::Adapted(sentence) => self.add(Verdict::Warning, subject, sentence, None),
            Report::Limits(_) | Report::Discarded(_) => {}
        };
        let started = Instant::now();
        let reply =
            stream(self.endpoint, &prompt, &mut super::Encoding::default(), &mut |_, _| (), &on_report).await;
        let reply = reply.map_err(|failure| fault_of(failure, !tools.is_empty()));
        match reply.and_then(|reply| check_ending(&reply).and_then(|()| check(&reply)).map(|()| reply)) {
            Ok(reply) => {
                let (seconds, tokens) = (started.elapsed().as_secs_f64(), reply.usage.tokens() as usize);
                self.add(
                    Verdict::Passed,
                    subject,
                    format!("{seconds:.1} s, {}", text::count(tokens, "token")),
                    None,
                );
                Some(reply)
            }
            Err(Fault(error, advice)) => {
                self.add(Verdict::Failed, subject, format!("{error:#}"), advice);
                None
            }
        }
    }

    fn check_window(&self) {
        let model = &self.endpoint.model;
        let unknown = "Set `context_window` for the provider. Until then, rouse compacts only after the server \
            has refused a request.";
        let (verdict, advice) = match model.context_window() {
            None => return self.add(Verdict::Warning, "Window", "not known".into(), Some(unknown)),
            Some(window) if window >= listing::SMALLEST_USEFUL_WINDOW => (Verdict::Fact, None),
            Some(_) if model.is_on_ollama() => (Verdict::Failed, Some(listing::ENLARGE_OLLAMAS_WINDOW)),
            Some(_) => {
                (Verdict::Warning, Some("That leaves little room for files. Give the server a larger one."))
            }
        };
        let tokens = model.context_window().unwrap_or_default();
        self.add(verdict, "Window", format!("{tokens} tokens"), advice);
    }

    fn add(&self, verdict: Verdict, subject: &str, text: String, advice: Option<&str>) {
        let (subject, advice) = (subject.to_owned(), advice.map(str::to_owned));
        self.findings.lock().push(Finding { verdict, subject, text, advice });
    }
}

fn fault_of(failure: Failure, has_tools: bool) -> Fault {
    let advice = match failure.remedy {
        Remedy::Simplify if has_tools && failure.message.contains("tool") => Some(NEEDS_TOOLS),
        Remedy::Simplify | Remedy::DropReasoning | Remedy::DropImages => {
            Some("If that names a field, turn it off in the provider's `dialect`; see :help rouse-dialect.")
        }
        Remedy::Retry { .. } | Remedy::AwaitReset { .. } => {
            Some("An agent would try again. If it lasts, check the address above, and the provider's status.")
        }
        Remedy::Shrink => Some("Lower `max_output` for the provider, or give the server a larger window."),
        Remedy::RetryBriefly | Remedy::Nudge => Some("Check the provider's `base_url` and `api`."),
        Remedy::None if failure.message.contains("is not trusted") => {
            Some("Name your certificate authority's file in SSL_CERT_FILE.")
        }
        Remedy::Reauthorize | Remedy::None => None,
    };
    Fault(failure.into(), advice)
}

fn check_ending(reply: &Reply) -> Result<(), Fault> {
    match reply.stop {
        Stop::Finished | Stop::Continue => Ok(()),
        Stop::Length => Err(Fault(
            anyhow!("the reply was cut off"),
            Some("Raise `max_output`, or lower the thinking level."),
        )),
        Stop::Refused | Stop::Interrupted => Err(Fault(anyhow!("the model refused to answer"), None)),
    }
}

fn check_call(reply: &Reply) -> Result<()> {
    ensure!(
        reply.calls().count() > 0,
        "the model made no call, and wrote: {}",
        text::headline(&reply.text(), 120)
    );
    for call in reply.calls() {
        ensure!(
            call.name == TOOL,
            "the model called `{}`, which does not exist",
            text::headline(&call.name, 60)
        );
        let is_object =
            serde_json::from_str(&call.arguments).is_ok_and(|arguments: Value| arguments.is_object());
        ensure!(
            is_object,
            "the call's arguments are not a JSON object: {}",
            text::headline(&call.arguments, 120)
        );
    }
    Ok(())
}
