//! A request's failure: a code for the client to act on, and a message for a person to read.

use serde::{Deserialize, Serialize};

/// Any code in the host can return this inside an `anyhow::Error` to choose the code that the client gets.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct RpcError {
    pub code: ErrorCode,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// The user has to set up a model first.
    NoModel,
    /// Another agent is editing the checkout, so the user is to be offered a worktree.
    Edited,
    /// The agent, job or question does not exist.
    NotFound,
    /// The request is malformed, or names a model that no provider could have.
    BadRequest,
    /// This caller may not make the request.
    Refused,
    /// The request was in order, and could not be carried out.
    Failed,
    /// The host has a bug.
    Internal,
}

impl ErrorCode {
    pub fn error(self, message: impl Into<String>) -> RpcError {
        RpcError { code: self, message: message.into() }
    }

    /// The code that an error was given, or `Failed` if it was given none.
    pub fn of(error: &anyhow::Error) -> Self {
        error.downcast_ref::<RpcError>().map_or(Self::Failed, |error| error.code)
    }
}
