//! What a server returns, as text and binary data. No base64 is left in the text.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

#[derive(Default)]
pub struct Contents {
    pub text: String,
    pub blobs: Vec<Blob>,
    pub is_error: bool,
}

pub struct Blob {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

impl Contents {
    pub fn error(error: &anyhow::Error) -> Self {
        Self { text: format!("{error:#}"), is_error: true, ..Self::default() }
    }

    pub(super) fn of_call(result: &Value) -> Self {
        let mut contents = Self { is_error: result["isError"] == true, ..Self::default() };
        items(&result["content"]).for_each(|block| contents.add_block(block));
        // The structured form usually repeats the text.
        if let Some(data) = result.get("structuredContent").filter(|_| contents.text.trim().is_empty()) {
            contents.add_text(&format!("{data:#}"));
        }
        contents
    }

    pub(super) fn of_resource(result: &Value) -> Self {
        let mut contents = Self::default();
        items(&result["contents"]).for_each(|resource| contents.add_data(resource));
        contents
    }

    /// A prompt's messages become one, in which the assistant's are marked.
    pub(super) fn of_prompt(result: &Value) -> Self {
        let mut contents = Self::default();
        for message in items(&result["messages"]) {
            let is_assistants = message["role"] == "assistant";
            is_assistants.then(|| contents.add_text("<assistant>"));
            contents.add_block(&message["content"]);
            is_assistants.then(|| contents.add_text("</assistant>"));
        }
        contents
    }

    pub fn add_text(&mut self, text: &str) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
        self.text.push_str(text);
    }

    fn add_block(&mut self, block: &Value) {
        let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match block["type"].as_str() {
            Some("resource_link") => {
                let about = block.get("description").unwrap_or(&block["name"]);
                self.add_text(&format!("[Resource {}: {}]", string(&block["uri"]), string(about)));
            }
            Some("resource") => {
                self.add_text(&format!("[Resource {}]", string(&block["resource"]["uri"])));
                self.add_data(&block["resource"]);
            }
            _ => self.add_data(block),
        }
    }

    fn add_data(&mut self, block: &Value) {
        let media_type = block["mimeType"].as_str().unwrap_or("application/octet-stream").to_owned();
        let encoded = block["data"].as_str().or(block["blob"].as_str());
        match (block["text"].as_str(), encoded.map(|data| STANDARD.decode(data.replace(['\r', '\n'], "")))) {
            (Some(text), _) => self.add_text(text),
            (None, Some(Ok(bytes))) if is_text(&media_type) => {
                self.add_text(&crate::text::decode(&bytes));
            }
            (None, Some(Ok(bytes))) => self.blobs.push(Blob { media_type, bytes }),
            (None, Some(Err(_))) => self.add_text(&format!("[Damaged data of the type {media_type}]")),
            (None, None) => self.add_text(&format!("[Content of the unknown type {}]", block["type"])),
        }
    }
}

fn is_text(media_type: &str) -> bool {
    let kind = media_type.split(';').next().unwrap_or_default().trim();
    let is_structured = ["json", "xml", "yaml", "toml"].iter().any(|format| kind.ends_with(format));
    kind.starts_with("text/") || (kind.starts_with("application/") && is_structured)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
