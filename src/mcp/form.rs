//! Puts a server's request for input to the user, one question at a time.

use serde_json::{Map, Value, json};

use super::Attendant;
use crate::{
    rpc::{Answer, Question, Topic},
    text,
};

const ACCEPT: &str = "Accept";
const ANSWER: &str = "Answer";
const DECLINE: &str = "Decline";
const SKIP: &str = "Leave it out";
const LARGEST_MESSAGE: usize = 4000;

struct Field<'a> {
    name: &'a str,
    schema: &'a Value,
    is_required: bool,
}

/// Takes the parameters of `elicitation/create`, and returns its result.
pub async fn fill(server: &str, request: &Value, attendant: &dyn Attendant) -> Value {
    converse(server, request, attendant).await.unwrap_or_else(|| json!({ "action": "cancel" }))
}

/// `None` if the user has dismissed a question, or is not there.
async fn converse(server: &str, request: &Value, attendant: &dyn Attendant) -> Option<Value> {
    let schema = &request["requestedSchema"];
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let fields: Vec<Field> = (schema["properties"].as_object().into_iter().flatten())
        .map(|(name, schema)| Field { name, schema, is_required: is_required(name) })
        .collect();
    let mut content: Map<String, Value> =
        fields.iter().filter_map(|field| Some((field.name.to_owned(), field.default()?.clone()))).collect();

    let message = text::head(request["message"].as_str().unwrap_or_default(), LARGEST_MESSAGE);
    let mut prompt = format!("(for the MCP server {server}) {message}");
    prompt.extend(request["url"].as_str().map(|url| format!("\nTo go on, open {url}")));
    let is_filled = fields.iter().all(|field| !field.is_required || field.default().is_some());
    let options: &[&str] = if fields.is_empty() {
        &[ACCEPT, DECLINE]
    } else if is_filled && !content.is_empty() {
        prompt.extend(content.iter().map(|(name, value)| format!("\n{name}: {}", plain(value))));
        &[ACCEPT, ANSWER, DECLINE]
    } else {
        &[ANSWER, DECLINE]
    };
    match choose(attendant, &prompt, options.iter().map(|it| (*it).to_owned()).collect())
        .await
        .map(|it| options[it])?
    {
        DECLINE => return Some(json!({ "action": "decline" })),
        ANSWER => {
            content.clear();
            for field in &fields {
                content
                    .extend(field.ask(server, attendant).await?.map(|value| (field.name.to_owned(), value)));
            }
        }
        _ => {}
    }
    Some(if schema.is_null() {
        json!({ "action": "accept" })
    } else {
        json!({ "action": "accept", "content": content })
    })
}

/// The index of the label that the user picks.
async fn choose(attendant: &dyn Attendant, prompt: &str, labels: Vec<String>) -> Option<usize> {
    let mut question = Question::choice(text::sanitize_for_terminal(prompt), labels);
    for (index, option) in question.options.iter_mut().enumerate() {
        (option.id, option.label) = (index.to_string(), text::headline(&option.label, 200));
    }
    let Answer::Option { id } = attendant.ask(question).await? else { return None };
    id.parse().ok()
}

impl Field<'_> {
    fn default(&self) -> Option<&Value> {
        self.schema.get("default").filter(|value| !value.is_null())
    }

    /// `Some(None)` if the user leaves the field out.
    async fn ask(&self, server: &str, attendant: &dyn Attendant) -> Option<Option<Value>> {
        let mut prompt = format!("(for {server}) {}", self.schema["title"].as_str().unwrap_or(self.name));
        prompt.extend(
            self.schema["description"].as_str().map(|about| format!(": {}", text::headline(about, 300))),
        );
        let mut choices = choices(self.schema);
        if !choices.is_empty() {
            choices.sort_by_key(|(_, value)| Some(value) != self.default());
            let labels = choices.iter().map(|(label, _)| label.clone());
            let labels = labels.chain((!self.is_required).then(|| SKIP.to_owned())).collect();
            let picked = choose(attendant, &prompt, labels).await?;
            return Some(choices.into_iter().nth(picked).map(|(_, value)| value));
        }
        let items: Vec<String> =
            self::choices(&self.schema["items"]).iter().map(|(_, it)| plain(it)).collect();
        prompt.extend(
            (!items.is_empty()).then(|| format!(" (any of {}, with commas between)", items.join(", "))),
        );
        let mut objection = String::new();
        loop {
            let prompt = text::sanitize_for_terminal(&format!("{objection}{prompt}"));
            // Without a default, a terminal would take an empty line for a dismissal.
            let default = self.default().map(plain).or((!self.is_required).then(String::new));
            let question = Question::new(Topic::Input { prompt, default }, Vec::new());
            let Answer::Text { text } = attendant.ask(question).await? else { return None };
            match self.read(&text, &items) {
                _ if text.is_empty() && !self.is_required => return Some(None),
                Ok(value) => return Some(Some(value)),
                Err(why) => objection = format!("{why} "),
            }
        }
    }

    /// `items` are the values that a list may hold.
    fn read(&self, typed: &str, items: &[String]) -> Result<Value, String> {
        let within =
            |size: f64, [least, most]: [&str; 2], what: &str| match (&self.schema[least], &self.schema[most])
            {
                (least, _) if least.as_f64().is_some_and(|it| size < it) => {
                    Err(format!("Give at least {least}{what}."))
                }
                (_, most) if most.as_f64().is_some_and(|it| size > it) => {
                    Err(format!("Give at most {most}{what}."))
                }
                _ => Ok(()),
            };
        match self.schema["type"].as_str() {
            Some(kind @ ("integer" | "number")) => {
                let number = serde_json::from_str(typed)
                    .ok()
                    .filter(|it: &Value| it.is_i64() || (kind == "number" && it.is_number()));
                let number =
                    number.ok_or(if kind == "number" { "Give a number." } else { "Give a whole number." })?;
                within(number.as_f64().unwrap_or_default(), ["minimum", "maximum"], "").map(|()| number)
            }
            Some("array") => {
                let picked: Vec<&str> = typed.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
                match picked.iter().find(|it| !items.iter().any(|item| item == **it)) {
                    Some(other) => Err(format!("`{other}` is not offered.")),
                    None => within(picked.len() as f64, ["minItems", "maxItems"], " of them")
                        .map(|()| json!(picked)),
                }
            }
            _ => within(typed.chars().count() as f64, ["minLength", "maxLength"], " characters")
                .map(|()| typed.into()),
        }
    }
}

/// The values that a schema allows, each with its label. Empty if it does not list them.
fn choices(schema: &Value) -> Vec<(String, Value)> {
    if schema["type"] == "boolean" {
        return vec![("Yes".into(), true.into()), ("No".into(), false.into())];
    }
    let list = |name: &str| schema[name].as_array().into_iter().flatten();
    let titled = list("oneOf").chain(list("anyOf")).map(|choice| (choice.get("title"), &choice["const"]));
    let named = list("enum").enumerate().map(|(index, value)| (schema["enumNames"].get(index), value));
    titled.chain(named).map(|(label, value)| (plain(label.unwrap_or(value)), value.clone())).collect()
}

/// A value as the user would type it.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
