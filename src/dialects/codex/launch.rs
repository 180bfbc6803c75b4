//! The part of starting Codex that does not depend on the interface.

use std::ffi::OsString;

use serde_json::Value;

use crate::{
    dialects::{Exit, History, Options, Sandbox},
    env::suggests_secret,
    messages::{ErrorCode, Fault},
};

/// Settings that an option always overrides, and that option.
const DECIDED_BY_OPTIONS: [(&str, &str); 4] = [
    ("sandbox_mode", "sandbox"),
    ("approval_policy", "bypass_permissions"),
    ("approvals_reviewer", "take_input"),
    ("projects", "trust"),
];

/// Refuses what Codex would not honour.
pub(super) fn check(options: &Options) -> Result<(), Fault> {
    let unsupported = |message| Err(Fault::new(ErrorCode::Unsupported, message));
    if options.session_id.is_some() {
        return unsupported("Codex chooses its own ids, so it takes no `session_id`");
    }
    if options.permission_mode.is_some() {
        return unsupported("Codex has no `permission_mode`; choose a `sandbox`");
    }
    if options.fork && options.history == History::New {
        return Err(Fault::new(ErrorCode::BadOptions, "--fork-session needs --resume or --continue"));
    }
    let is_set = |table: &str| options.settings.keys().any(|key| key.split('.').next() == Some(table));
    match DECIDED_BY_OPTIONS.iter().find(|(setting, _)| is_set(setting)) {
        Some((setting, option)) => {
            Err(Fault::new(ErrorCode::BadOptions, format!("`{setting}` cannot be in the settings; use `{option}`")))
        }
        None => Ok(()),
    }
}

pub(super) fn sandbox(options: &Options) -> Sandbox {
    options.sandbox.unwrap_or(if options.bypass_permissions { Sandbox::DangerFullAccess } else { Sandbox::ReadOnly })
}

/// The arguments that override one setting for the whole process. A later override of the same key wins.
pub(super) fn config_override(key: &str, value: &Value) -> [String; 2] {
    ["-c".to_owned(), format!("{key}={}", toml(value))]
}

/// Apart from tables and one control character, JSON is TOML already.
fn toml(value: &Value) -> String {
    match value {
        Value::Object(table) => {
            let pairs = table.iter().map(|(key, value)| format!("{}={}", toml(&key.as_str().into()), toml(value)));
            format!("{{{}}}", Vec::from_iter(pairs).join(","))
        }
        other => other.to_string().replace('\x7f', r"\u007f"),
    }
}

/// What may be a token in the caller's own overrides. Codex quotes a value that it rejects.
pub(super) fn secrets_in(args: &[OsString]) -> Vec<String> {
    const SHORTEST_TOKEN: usize = 8;
    let overrides = args.iter().filter_map(|arg| arg.to_str()).filter(|arg| suggests_secret(arg));
    let values =
        overrides.filter_map(|arg| arg.trim_start_matches("--config=").split_once('=').map(|(_, value)| value));
    let words = values.flat_map(|value| value.split(['"', '\'', ' ']));
    words.filter(|word| word.len() >= SHORTEST_TOKEN).map(str::to_owned).collect()
}

/// The exit status and the end of stderr, without its colours.
pub(super) fn last_words(exit: &Exit) -> String {
    match strip_ansi_escapes::strip_str(&exit.stderr) {
        said if said.is_empty() => format!("({})", exit.status),
        said => format!("({}): {said}", exit.status),
    }
}
