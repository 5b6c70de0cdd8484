//! `ctx`: the functions that an extension calls, and those of them that reach the user.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use mlua::{Lua, MultiValue, Table, UserDataRef};
use serde_json::{Value, json};

use super::{action::Action, command, conversation, script::Scope, timer, values, work};
use crate::{
    config::HumanDuration,
    rpc::{Answer, Question, Segment, Topic, wire},
    text,
};

const EDITOR_CODE_TIMEOUT: Duration = Duration::from_secs(10);
const WIDEST_SEGMENT: usize = 80;

/// Every function but `process`, whose result is not JSON.
#[derive(Clone, Copy, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Verb {
    After,
    Background,
    Compact,
    Complete,
    Configure,
    Confirm,
    Editor,
    Env,
    Every,
    Exec,
    Get,
    HasEditor,
    Input,
    Kill,
    Messages,
    NewConversation,
    Notify,
    Select,
    Send,
    Set,
    Settings,
    Sleep,
    Spawn,
    Status,
    Stop,
    Usage,
    Wait,
    Work,
}

pub fn table(lua: &Lua) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    for &verb in <Verb as strum::VariantArray>::VARIANTS {
        let function = move |lua: Lua, (scope, given): (UserDataRef<Scope>, MultiValue)| {
            let action = Action::new(&lua, &scope, given);
            async move {
                let result = async { perform(&action?, verb).await }.await;
                values::outcome(&lua, result.with_context(|| format!("ctx.{verb}")))
            }
        };
        table.set(verb.to_string(), lua.create_async_function(function)?)?;
    }
    table.set("process", command::process_functions(lua)?)?;
    Ok(table)
}

async fn perform(action: &Action, verb: Verb) -> Result<Value> {
    let Action { script, owner, .. } = action;
    let prompt = || action.argument::<String>(0, "prompt");
    let mut result = Value::Null;
    match verb {
        Verb::Exec => result = command::exec(action).await?,

        Verb::Background => result = json!(work::background(action)?),
        Verb::Spawn => result = json!(work::spawn(action).await?),
        Verb::Work => result = work::list(action)?,
        Verb::Send => work::send(action).await?,
        Verb::Wait => result = work::wait(action).await?,
        Verb::Kill => work::kill(action).await?,

        Verb::Messages => result = json!(action.agent()?.context().plain_messages()),
        Verb::Usage => result = conversation::usage(action),
        Verb::Complete => result = conversation::complete(action).await?.into(),
        Verb::Settings => result = conversation::settings(action)?,
        Verb::Configure => conversation::configure(action).await?,
        Verb::Stop => conversation::stop(action)?,
        Verb::Compact => {
            let focus: Option<String> = action.argument(0, "focus")?;
            action.agent_with_model()?.compact(focus.unwrap_or_default())?;
        }
        Verb::NewConversation => result = json!(conversation::hand_over(action)?),
        Verb::Get => result = action.agent()?.recall(&key(action)?),
        Verb::Set => action.agent()?.remember(key(action)?, action.argument(1, "value")?)?,

        Verb::Notify => owner.note(action.argument(0, "text")?),
        Verb::Status => set_segment(action)?,
        Verb::Editor => result = run_in_editor(action).await?,
        Verb::HasEditor => result = owner.editor(&script.services).is_some().into(),
        Verb::Select => {
            let choices: Vec<String> = action.argument(1, "choices")?;
            result = ask(action, Question::choice(prompt()?, choices)).await?.into();
        }
        Verb::Input => {
            let topic = Topic::Input { prompt: prompt()?, default: action.argument(1, "default")? };
            result = ask(action, Question::new(topic, Vec::new())).await?.into();
        }
        Verb::Confirm => {
            let answer = ask(action, Question::choice(prompt()?, ["Yes", "No"])).await?;
            result = (answer.as_deref() == Some("Yes")).into();
        }

        Verb::After => timer::start(action, timer::Fires::Once)?,
        Verb::Every => timer::start(action, timer::Fires::Repeatedly)?,
        Verb::Sleep => tokio::time::sleep(action.argument::<HumanDuration>(0, "duration")?.0).await,
        Verb::Env => {
            let name: String = action.argument(0, "name")?;
            result = owner.env().await.variables.get(&name).into();
        }
    }
    Ok(result)
}

/// Each extension has keys of its own.
fn key(action: &Action) -> Result<String> {
    Ok(format!("{}/{}", action.script.name, action.argument::<String>(0, "key")?))
}

fn set_segment(action: &Action) -> Result<()> {
    // A function of a replaced script may still be running, and must not overwrite the new script's segment.
    if action.script.retired.is_cancelled() {
        return Ok(());
    }
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.@-".contains(c));
    let highlight = match action.argument(2, "highlight")? {
        // A number is the count that `string.gsub` returns after its text.
        Value::Null | Value::Number(_) | Value::Bool(false) => None,
        Value::String(name) if is_name(&name) => Some(name).filter(|name| !name.is_empty()),
        other => bail!("{other} is not the name of a highlight group"),
    };
    let text = values::text(action.argument(1, "text")?).filter(|text| !text.is_empty());
    let segment = text.map(|text| Segment { text: text::headline(&text, WIDEST_SEGMENT), highlight });
    action.owner.set_segment(key(action)?, segment);
    Ok(())
}

async fn run_in_editor(action: &Action) -> Result<Value> {
    let editor = action.owner.editor(&action.script.services).context("the agent has no editor")?;
    let arguments = match action.argument(1, "args")? {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        single => vec![single],
    };
    let arguments = arguments.iter().map(wire::encode).collect::<Result<_>>()?;
    let source: String = action.argument(0, "source")?;
    let answer = tokio::time::timeout(EDITOR_CODE_TIMEOUT, editor.exec(&source, arguments)).await;
    wire::decode(&answer.context("the editor is busy")??)
}

/// The chosen label or the typed text. `None` if the user declines, or if no client could answer.
async fn ask(action: &Action, question: Question) -> Result<Option<String>> {
    let agent = action.agent()?;
    if !agent.is_attended() {
        return Ok(None);
    }
    let mut question = agent.ask(Question { work: action.lineage.work.clone(), ..question });
    if let Some(editor) = action.owner.editor(&action.script.services) {
        editor.present(agent.id().clone(), question.id);
    }
    Ok(tokio::select! {
        biased;
        answer = question.answer() => match answer {
            Some(Answer::Option { id: text } | Answer::Text { text }) => Some(text),
            Some(Answer::Decline { .. }) | None => None,
        },
        () = agent.unattended() => None,
    })
}
