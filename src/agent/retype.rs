//! Turning a sent message back into text for a prompt, from which it can be sent again.

use std::path::PathBuf;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};

use super::Agent;
use crate::{
    journal::{Attachment, Image, Message},
    sandbox::Place,
    storage,
};

impl Agent {
    /// The message's own text, followed by each attachment that the text does not mention.
    pub(super) fn retyped(&self, message: &Message) -> String {
        let unmentioned = message.attachments.iter().filter(|it| !mentions(&message.text, &it.label));
        unmentioned
            .fold(message.text.clone(), |text, attachment| format!("{text}\n\n{}", self.as_text(attachment)))
    }

    /// An image becomes the mention of a copy, since one from the clipboard has no file any more.
    fn as_text(&self, attachment: &Attachment) -> String {
        match attachment.image.as_ref().map(|image| self.save_copy(image)) {
            None => attachment.text.clone(),
            Some(Ok(copy)) => format!("@\"{}\"", copy.display()),
            Some(Err(error)) => format!("(Attach {} again: {error})", attachment.label),
        }
    }

    fn save_copy(&self, Image { media_type, data }: &Image) -> Result<PathBuf> {
        let place = Place::of(&self.header.project, &self.agents.state);
        let name = storage::fingerprint(data.as_bytes());
        let copy = place.outputs().join(name).with_extension(media_type.trim_start_matches("image/"));
        place.create()?;
        storage::save(&copy, &BASE64_STANDARD.decode(data)?)?;
        Ok(copy)
    }
}

/// Whether sending the text would attach this again. An attachment without a label comes with another, or from rouse.
fn mentions(text: &str, label: &str) -> bool {
    let ends_name = |rest: &str| {
        let rest = rest.trim_start_matches([',', '.', ';', ':', '!', '?', ')', '"']);
        rest.chars().next().is_none_or(char::is_whitespace)
    };
    let marks = text.match_indices(label).filter(|(at, _)| ends_name(&text[at + label.len()..]));
    let mut before = marks.map(|(at, _)| &text[..at]);
    label.is_empty() || before.any(|before| before == "/" || before.ends_with('@') || before.ends_with("@\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mention_or_a_command_stands_for_an_attachment() {
        for (text, label) in
            [("see @a.rs, then", "a.rs"), ("@\"a b\"", "a b"), ("/skill x", "skill"), ("x", "")]
        {
            assert!(mentions(text, label), "{text}");
        }
        for (text, label) in
            [("fix a.rs", "a.rs"), ("the details", "details"), ("@a.rs.bak", "a.rs"), ("Go.", ".")]
        {
            assert!(!mentions(text, label), "{text}");
        }
    }
}
