//! `/context`: what fills the model's window.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use super::{
    Agent,
    context::{BYTES_PER_TOKEN, Context, attachment_tokens, estimate},
    prompt,
};
use crate::{journal::Body, provider::AgentEnv};

const MOST_PARTS: usize = 15;

impl Agent {
    /// The size of the next request, and an estimate for each of its parts, largest first.
    pub fn describe_context(&self, agent_env: &AgentEnv) -> String {
        let (context, instructions, added) = {
            let core = self.core.lock();
            (core.context.clone(), core.instructions.clone(), core.prompt_additions.len())
        };
        let instructions = instructions
            .unwrap_or_else(|| prompt::build(&self.header, agent_env, self.presumed_mode()).text.into());
        let tools = self.declared_tools();
        let schemas = tools.iter().map(|tool| tool.spec());
        let schemas: usize =
            schemas.map(|spec| spec.description.len() + spec.parameters.to_string().len()).sum();

        let mut parts = Vec::from_iter(conversation(&context));
        parts.push(("System prompt".to_owned(), (instructions.len() / BYTES_PER_TOKEN) as u64));
        parts.push(("Extensions' instructions".to_owned(), (added / BYTES_PER_TOKEN) as u64));
        parts.push((format!("Definitions of {} tools", tools.len()), (schemas / BYTES_PER_TOKEN) as u64));
        parts.retain(|(_, tokens)| *tokens > 0);
        parts.sort_by_key(|(_, tokens)| Reverse(*tokens));
        let estimated: u64 = parts.iter().map(|(_, tokens)| tokens).sum();
        if parts.len() > MOST_PARTS {
            let rest = parts.drain(MOST_PARTS..).map(|(_, tokens)| tokens).sum();
            parts.push(("The rest".to_owned(), rest));
        }

        let used = context.tokens().max(estimated);
        let heading = match agent_env.model(&self.settings().model).ok().and_then(|it| it.context_window()) {
            Some(window) => format!("About {used} of {window} tokens ({}%)", 100 * used / window.max(1)),
            None => format!("About {used} tokens, in a window of unknown size"),
        };
        parts.iter().fold(heading, |text, (name, tokens)| format!("{text}\n{tokens:>7}  {name}"))
    }
}

fn conversation(context: &Context) -> BTreeMap<String, u64> {
    let mut parts = BTreeMap::from([("Summary of the start".to_owned(), context.summary_tokens())]);
    let mut add = |name: String, tokens: u64| *parts.entry(name).or_default() += tokens;
    let mut tools = HashMap::new();
    for body in context.bodies() {
        match body {
            Body::Queued { message, .. } => {
                add("Your messages".to_owned(), (message.text.len() / BYTES_PER_TOKEN) as u64);
                for attachment in &message.attachments {
                    add(format!("Attached {}", attachment.label), attachment_tokens(attachment) as u64);
                }
            }
            Body::Reply(reply) => {
                tools.extend(reply.calls().map(|call| (&call.id, call.tool.as_ref().unwrap_or(&call.name))));
                add("Replies and calls".to_owned(), estimate(body));
            }
            Body::ToolResult { call, .. } => {
                add(format!("Results of {}", tools.get(call).map_or("a call", |tool| tool)), estimate(body));
            }
            _ => add("Notices".to_owned(), estimate(body)),
        }
    }
    parts
}
