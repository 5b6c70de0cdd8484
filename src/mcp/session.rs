//! A server that is running: its catalogue, and the requests that rouse makes of it.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    Attendant, Catalog, Contents, Nobody, Target,
    client::{Connection, Rejected},
    form,
};
use crate::text;

const MOST_PAGES: usize = 100;
/// Resources are listed only for completion, and some servers have one for each row of a database.
const MOST_LISTED: usize = 2000;
/// How often a server may answer one request by asking for more input.
const MOST_ROUNDS: usize = 10;
const INVALID_PARAMETERS: i32 = -32602;

pub struct Session {
    target: Target,
    connection: Connection,
    catalog: Mutex<Arc<Catalog>>,
}

impl Session {
    /// Starts the server or connects to it, whether or not that has been approved. `executable` is rouse's own.
    pub async fn start(target: Target, executable: &Path) -> Result<Self> {
        let has_handshake = Catalog::stored(&target.server, &target.state).is_some_and(|it| it.has_handshake);
        let connection = Connection::open(&target, executable, has_handshake).await?;
        let session = Self { target, connection, catalog: Mutex::default() };
        session.refresh().await?;
        Ok(session)
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }

    /// What the server offers now, unless it is busy: some servers answer nothing else until a slow call ends.
    pub async fn latest_catalog(&self) -> Result<Arc<Catalog>> {
        if self.connection.is_idle() { self.refresh().await } else { Ok(self.catalog()) }
    }

    /// Asks the server what it offers now, and stores that.
    async fn refresh(&self) -> Result<Arc<Catalog>> {
        self.connection.take_list_changes();
        let about = self.connection.about();
        let offers = |kind: &str| about["capabilities"].get(kind).is_some();
        let mut catalog = Catalog {
            has_handshake: self.connection.has_handshake(),
            instructions: about["instructions"].as_str().unwrap_or_default().trim().to_owned(),
            // Some servers have tools without saying so.
            tools: match self.list("tools").await {
                Err(error) if error.is::<Rejected>() && !offers("tools") => Vec::new(),
                listed => listed?,
            },
            ..Catalog::default()
        };
        if offers("prompts") {
            catalog.prompts = self.list("prompts").await.unwrap_or_default();
        }
        if offers("resources") {
            catalog.resources = self.list("resources").await.unwrap_or_default();
        }
        if let Err(error) = catalog.store(&self.target.server, &self.target.state) {
            tracing::warn!(%error, "cannot store an MCP server's catalogue");
        }
        *self.catalog.lock() = Arc::new(catalog);
        Ok(self.catalog())
    }

    /// Reads a list page by page. A malformed item is left out, so that it does not hide the others.
    async fn list<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<T>> {
        let (method, mut all, mut parameters) = (format!("{kind}/list"), Vec::new(), json!({}));
        for _ in 0..MOST_PAGES {
            let page = self
                .connection
                .request(&method, parameters.clone(), self.target.start_timeout(), &Nobody)
                .await?;
            all.extend(
                page[kind].as_array().into_iter().flatten().filter_map(|item| T::deserialize(item).ok()),
            );
            match page["nextCursor"]
                .as_str()
                .filter(|cursor| !cursor.is_empty() && parameters["cursor"] != *cursor)
            {
                Some(cursor) if all.len() < MOST_LISTED => parameters["cursor"] = cursor.into(),
                _ => break,
            }
        }
        Ok(all)
    }

    /// Whether the server marks the tool as read-only at present. Fails if it has no such tool.
    pub async fn only_reads(&self, tool: &str) -> Result<bool> {
        // Servers of the newer protocol do not announce a new tool unasked.
        if self.connection.take_list_changes() || self.catalog().tool(tool).is_none() {
            self.refresh().await?;
        }
        let catalog = self.catalog();
        let found = catalog.tool(tool).with_context(|| {
            let mut names: Vec<&str> = catalog.tools.iter().map(|tool| tool.name.as_str()).collect();
            names.sort_by_cached_key(|name| strsim::levenshtein(name, text::head(tool, 100)));
            format!("{} has no tool `{tool}`. It has: {}.", self.target.server.name, text::list(names.iter()))
        });
        Ok(found?.only_reads())
    }

    /// Makes the call exactly once. Any failure is returned as contents that say so.
    pub async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        attendant: &dyn Attendant,
    ) -> Contents {
        let result =
            self.request("tools/call", json!({ "name": tool, "arguments": arguments }), attendant).await;
        let mut contents = result.as_ref().map_or_else(Contents::error, Contents::of_call);
        // Servers refuse arguments either with the protocol's error, or with a result that quotes a validator.
        let is_about_arguments = match result {
            Err(error) => error.downcast_ref().is_some_and(|it: &Rejected| it.code == INVALID_PARAMETERS),
            Ok(_) => {
                contents.is_error
                    && ["valid", "argument", "required"].iter().any(|it| contents.text.contains(it))
            }
        };
        if let Some(tool) = self.catalog().tool(tool).filter(|_| is_about_arguments) {
            contents.add_text(&format!("Its arguments: {}", tool.schema()));
        }
        contents
    }

    pub async fn read(&self, uri: &str, attendant: &dyn Attendant) -> Result<Contents> {
        Ok(Contents::of_resource(&self.request("resources/read", json!({ "uri": uri }), attendant).await?))
    }

    pub async fn prompt(
        &self,
        name: &str,
        arguments: BTreeMap<String, String>,
        attendant: &dyn Attendant,
    ) -> Result<Contents> {
        let parameters = json!({ "name": name, "arguments": arguments });
        Ok(Contents::of_prompt(&self.request("prompts/get", parameters, attendant).await?))
    }

    /// In the newer protocol, a server asks its questions by answering that it needs input, and the request
    /// is then continued with the answers.
    async fn request(&self, method: &str, parameters: Value, attendant: &dyn Attendant) -> Result<Value> {
        let (server, mut next) = (&self.target.server, parameters.clone());
        for _ in 0..MOST_ROUNDS {
            let result = self.connection.request(method, next, server.timeout, attendant).await?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            next = parameters.clone();
            for (key, request) in result["inputRequests"].as_object().into_iter().flatten() {
                if request["method"] != "elicitation/create" {
                    bail!("{} wants {}, which rouse does not offer.", server.name, request["method"]);
                }
                next["inputResponses"][key] = form::fill(&server.name, &request["params"], attendant).await;
            }
            if let Some(state) = result.get("requestState") {
                next["requestState"] = state.clone();
            }
        }
        bail!("{} asked for more input {MOST_ROUNDS} times in a row.", server.name)
    }

    /// Why the session can take no further request.
    pub fn failure(&self) -> Option<String> {
        self.connection.failure()
    }

    /// Returns once the server's processes have ended. Dropping the session ends them too.
    pub async fn close(&self) {
        self.connection.close().await;
    }
}
