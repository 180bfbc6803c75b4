//! Errors that Codex gives only as text: all those of `codex exec`, and those that the app-server types as `other`.

use serde_json::Value;

use crate::messages::{ErrorCode, Failure};

/// How the errors that mean a block begin.
const BLOCKS: [(&str, Failure); 11] = [
    ("Not logged in", Failure::Rejected),
    ("Your access token could not be refreshed", Failure::Rejected),
    ("Your authentication session could not be refreshed", Failure::Rejected),
    // The variable is the one that should hold a model provider's key.
    ("Missing environment variable", Failure::Rejected),
    ("rate limit exceeded", Failure::Exhausted),
    ("You’ve hit your usage limit", Failure::Exhausted),
    ("You've hit your usage limit", Failure::Exhausted),
    ("You hit your spend cap", Failure::Exhausted),
    ("Your workspace is out of credits", Failure::Exhausted),
    ("Quota exceeded", Failure::Exhausted),
    ("To use Codex with your ChatGPT plan", Failure::Exhausted),
];
/// Codex asks us to refresh a token that we gave it, and says this when we do not.
const UNREFRESHED: &str = "auth refresh request failed";
/// How the errors begin that go on with an HTTP status.
const BEFORE_STATUS: [&str; 2] = ["unexpected status ", "exceeded retry limit, last status: "];
/// The API's own codes for an account without money, which can come with status 400.
const BILLING_CODES: [&str; 3] = ["insufficient_quota", "billing_hard_limit_reached", "billing_not_active"];

/// The kind of fault, given what Codex said as it failed to open a thread.
pub(super) fn code_of_opening_error(error: &str) -> ErrorCode {
    if error.contains("no rollout found for thread id") {
        ErrorCode::UnknownConversation
    } else if error.contains("already has an active writer") {
        // Another program than ours can hold Codex's own lock on the thread.
        ErrorCode::Busy
    } else {
        ErrorCode::Startup
    }
}

pub(super) fn failure_of_status(status: u16) -> Failure {
    match status {
        401 => Failure::Rejected,
        402 | 429 => Failure::Exhausted,
        _ => Failure::Api,
    }
}

pub(super) fn failure_of_text(error: &str) -> Failure {
    let status = BEFORE_STATUS.iter().find_map(|opening| error.strip_prefix(opening)?.get(..3)?.parse().ok());
    if let Some(status) = status {
        return failure_of_status(status);
    }
    if let Some((_, block)) = BLOCKS.iter().find(|(opening, _)| error.starts_with(opening)) {
        return *block;
    }
    if error.contains(UNREFRESHED) {
        return Failure::Rejected;
    }
    let is_spend_limit = error.starts_with("Your ") && error.contains("spend limit");
    let is_billing = BILLING_CODES.iter().any(|code| api_error(error)["code"] == *code);
    if is_spend_limit || is_billing { Failure::Exhausted } else { Failure::Api }
}

/// The error in words. For status 400 Codex passes on the body of the API's response as it is.
pub(super) fn readable(error: &str) -> String {
    let body = api_error(error);
    let Some(message) = body["message"].as_str().or(body["detail"].as_str()).or(body.as_str()) else {
        return error.to_owned();
    };
    match body["code"].as_str() {
        Some(code) => format!("{message} ({code})"),
        None => message.to_owned(),
    }
}

/// The error object in the body of a response, or null if the text is no JSON.
fn api_error(text: &str) -> Value {
    let body: Value = serde_json::from_str(text).unwrap_or_default();
    body.get("error").unwrap_or(&body).clone()
}
