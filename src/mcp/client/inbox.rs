//! Passes what a server sends unasked to the request that it concerns.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::{
        ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ProgressNotificationParam,
        ProgressToken, ProtocolVersion,
    },
    service::{NotificationContext, RequestContext},
};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::rpc::handshake::VERSION;

/// Further progress is dropped while a request has this many events waiting.
const BACKLOG: usize = 64;

#[derive(Default)]
pub struct Inbox {
    /// The requests in progress, oldest first.
    requests: Mutex<Vec<(ProgressToken, mpsc::Sender<Event>)>>,
    has_list_changes: AtomicBool,
}

pub enum Event {
    Progress(String),
    /// The parameters of `elicitation/create`, and where its result goes.
    Question(Value, oneshot::Sender<Value>),
}

impl Inbox {
    /// A request counts as in progress until the receiver is dropped.
    pub fn subscribe(&self, token: ProgressToken) -> mpsc::Receiver<Event> {
        let ((sender, receiver), mut requests) = (mpsc::channel(BACKLOG), self.requests.lock());
        requests.retain(|(_, sender)| !sender.is_closed());
        requests.push((token, sender));
        receiver
    }

    pub fn is_idle(&self) -> bool {
        self.newest(|_| true).is_none()
    }

    pub fn take_list_changes(&self) -> bool {
        self.has_list_changes.swap(false, Ordering::Relaxed)
    }

    fn newest(&self, is_wanted: impl Fn(&ProgressToken) -> bool) -> Option<mpsc::Sender<Event>> {
        let requests = self.requests.lock();
        requests
            .iter()
            .rfind(|(token, sender)| is_wanted(token) && !sender.is_closed())
            .map(|it| it.1.clone())
    }
}

impl ClientHandler for Inbox {
    fn get_info(&self) -> ClientConfig {
        // Roots are not offered, because some servers let them replace the directories that the user gave.
        let capabilities = serde_json::from_value(json!({ "elicitation": { "form": {}, "url": {} } }));
        let mut info =
            ClientConfig::new(capabilities.expect("these are valid"), Implementation::new("rouse", VERSION));
        info.protocol_version = ProtocolVersion::V_2025_11_25;
        info
    }

    async fn on_progress(&self, step: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        let total = step.total.map(|total| format!("/{total}")).unwrap_or_default();
        let line = format!("{}{total} {}", step.progress, step.message.unwrap_or_default());
        if let Some(request) = self.newest(|token| *token == step.progress_token) {
            let _ = request.try_send(Event::Progress(line));
        }
    }

    /// The older protocol does not say which request a question belongs to, so it goes to the newest.
    async fn create_elicitation(
        &self,
        parameters: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let asking = async {
            let (reply, result) = oneshot::channel();
            self.newest(|_| true)?.send(Event::Question(json!(parameters), reply)).await.ok()?;
            result.await.ok()
        };
        let result = context.ct.run_until_cancelled(asking).await.flatten();
        serde_json::from_value(result.unwrap_or_else(|| json!({ "action": "cancel" })))
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.has_list_changes.store(true, Ordering::Relaxed);
    }

    async fn on_prompt_list_changed(&self, context: NotificationContext<RoleClient>) {
        self.on_tool_list_changed(context).await;
    }

    async fn on_resource_list_changed(&self, context: NotificationContext<RoleClient>) {
        self.on_tool_list_changed(context).await;
    }
}
