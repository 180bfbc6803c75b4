//! Our failures as the protocol's errors.

use serde_json::json;

use crate::{
    dialects::acp::protocol::RpcError,
    driver::Verdict,
    messages::{ErrorCode, Failure, Fault},
};

pub(super) fn invalid_params(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, message)
}

pub(super) fn not_open(id: &str) -> RpcError {
    RpcError::new(RpcError::RESOURCE_NOT_FOUND, format!("no session {id:?} is open; load it, or begin a new one"))
}

pub(super) fn busy() -> RpcError {
    RpcError::new(RpcError::INVALID_REQUEST, "the session is working on a prompt; wait for its reply, or cancel it")
}

pub(super) fn of_fault(fault: Fault) -> RpcError {
    let code = match fault.code {
        ErrorCode::UnknownConversation => RpcError::RESOURCE_NOT_FOUND,
        ErrorCode::BadCommand
        | ErrorCode::BadOptions
        | ErrorCode::BadPrompt
        | ErrorCode::TooLarge
        | ErrorCode::Unsupported => RpcError::INVALID_PARAMS,
        _ => RpcError::INTERNAL_ERROR,
    };
    RpcError { code, message: fault.message, data: json!({ "code": fault.code }) }
}

/// The error for a prompt that the agent has worked on, and failed.
pub(super) fn of_verdict(verdict: &Verdict, sign_in_hint: Option<String>) -> RpcError {
    let mut error = RpcError::new(RpcError::INTERNAL_ERROR, verdict.error.as_deref().unwrap_or("the turn failed"));
    error.data = json!({ "failure": verdict.failure });
    if let Some(time) = verdict.resets_at {
        error.data["resetsAt"] = time.into();
    }
    if verdict.failure == Some(Failure::Rejected) {
        error.code = RpcError::AUTH_REQUIRED;
        if let Some(hint) = sign_in_hint {
            error.message += &format!("\nTo sign in, {hint}. Then send the prompt again.");
        }
    }
    error
}
