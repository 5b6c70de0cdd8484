//! Doing without what a server refuses.
//!
//! When an error names something that a request can do without, the request is changed and sent again. A change
//! that led to a reply is stored for the model, so that later requests are right the first time.

mod rules;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::PathBuf,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::rules::{Change, Fix};
use super::{Access, Failure, Model, Prompt, wire, wire::Draft};
use crate::{
    config::{Feature, Thinking, paths::StateDir},
    storage::{fingerprint, load_existing, save_json},
};

const FORMAT: u32 = 1;
/// Accounts get verified and servers get updated, so what was refused is tried again after this long.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);
const MOST_TRIES: usize = 10;

/// How a model's requests depart from its configured dialect.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Quirks {
    version: u32,
    /// For people who read the file, whose name is a hash.
    model: String,
    learned: Timestamp,
    features: BTreeMap<Feature, bool>,
    refused_levels: BTreeSet<Thinking>,
    output_cap: Option<u64>,
}

/// The search for a form of one request that the server accepts.
pub struct Negotiation<'a> {
    model: &'a Model,
    prompt: &'a Prompt<'a>,
    file: PathBuf,
    stored: Quirks,
    /// The fixes in force, each with the message of the failure that it answers.
    fixes: Vec<(Fix, String)>,
    tried: Vec<Change>,
}

impl<'a> Negotiation<'a> {
    pub fn begin(model: &'a Model, prompt: &'a Prompt<'a>, state: &StateDir) -> Self {
        let provider = &model.provider;
        // Whoever changes the address or the dialect may have mended the cause, so the file's name depends on
        // them. A server that the host runs has a new port each time.
        let address = Some(&provider.base_url).filter(|_| provider.access != Access::Managed);
        let identity = json!([model.name, address, format!("{:?}", provider.api), provider.dialect]);
        let file = state.quirks().join(format!("{}.json", fingerprint(identity.to_string().as_bytes())));
        // A file that cannot be read costs only one more refusal.
        let stored = load_existing::<Quirks>(&file, FORMAT).ok();
        let stored = stored.filter(|quirks| Timestamp::now().duration_since(quirks.learned) < KEPT_FOR);
        Self { model, prompt, file, stored: stored.unwrap_or_default(), fixes: Vec::new(), tried: Vec::new() }
    }

    /// The request in the form to try next.
    pub fn request(&self) -> Draft<'a> {
        self.quirks(|_| true).draft(self.model, self.prompt)
    }

    /// Changes the request in answer to `failure`. Returns false if no change is left that could help.
    pub fn concede(&mut self, failure: &Failure) -> bool {
        let Some(objection) = &failure.objection else { return false };
        // A fix that left the error as it was is a wrong guess, and must not be stored along with a right one.
        self.fixes.pop_if(|(_, answered)| *answered == failure.message);
        let refused = self.request();
        let output_limit = wire::encode(&refused).output_limit();
        for fix in rules::fixes(objection, failure.remedy, self.prompt.thinking, output_limit) {
            if self.tried.len() == MOST_TRIES || self.tried.contains(&fix.change) {
                continue;
            }
            self.fixes.push((fix, failure.message.clone()));
            if !wire::is_same(&self.request(), &refused) {
                self.tried.push(fix.change);
                return true;
            }
            self.fixes.pop();
        }
        false
    }

    /// Stores the lasting fixes, now that the server has replied. Returns a sentence for the user about each.
    pub fn conclude(self) -> Vec<String> {
        if self.fixes.iter().any(|(fix, _)| fix.lasts)
            && let Err(error) = self.store()
        {
            tracing::warn!("cannot write {}: {error}", self.file.display());
        }
        let name = &self.model.name;
        // A passing fix may be needed for every request, with other figures in each refusal. Its sentence leaves
        // the refusal out, so that it can be recognised as a repeat.
        let sentence = |(fix, refusal): &(Fix, String)| match fix.lasts {
            true => format!("Requests to {name} now {}, because it answered: {refusal}", fix.effect),
            false => format!("For the moment, requests to {name} {}.", fix.effect),
        };
        self.fixes.iter().map(sentence).collect()
    }

    fn store(&self) -> io::Result<()> {
        let (model, learned) = (self.model.name.clone(), Timestamp::now());
        self.file.parent().map_or(Ok(()), fs::create_dir_all)?;
        save_json(&self.file, &Quirks { version: FORMAT, model, learned, ..self.quirks(|fix| fix.lasts) })
    }

    fn quirks(&self, is_included: impl Fn(&Fix) -> bool) -> Quirks {
        let mut quirks = self.stored.clone();
        for (fix, _) in self.fixes.iter().filter(|(fix, _)| is_included(fix)) {
            match fix.change {
                Change::Set(features) => quirks.features.extend(features.iter().copied()),
                Change::OmitLevel => quirks.refused_levels.extend(self.prompt.thinking),
                Change::CapOutput(tokens) => quirks.output_cap = Some(tokens),
            }
        }
        quirks
    }
}

impl Quirks {
    fn draft<'a>(&self, model: &'a Model, prompt: &Prompt<'a>) -> Draft<'a> {
        let thinking = prompt.thinking.filter(|level| !self.refused_levels.contains(level));
        let mut draft = Draft::new(model, Prompt { thinking, ..*prompt });
        draft.output_cap = self.output_cap;
        for (feature, is_on) in &self.features {
            draft.dialect.set(*feature, *is_on);
        }
        draft
    }
}
