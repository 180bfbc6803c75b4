//! The part of starting Codex that does not depend on the interface.

use serde_json::{Map, Value, json};

use super::{
    Codex,
    mcp::McpServers,
    profile::{HOME, Profile},
};
use crate::{
    dialects::{Effect, Exit, Launch, Options, Site},
    env::suggests_secret,
    messages::{ErrorCode, Fault},
};

pub(super) const EFFORT: &str = "model_reasoning_effort";

/// Settings that an option always overrides, and that option.
const DECIDED_BY_OPTIONS: [(&str, &str); 4] = [
    ("sandbox_mode", "sandbox"),
    ("approval_policy", "bypass_permissions"),
    ("approvals_reviewer", "take_input"),
    ("projects", "trust"),
];

/// The launch of a subcommand, as far as both interfaces share it.
pub(super) fn begin(subcommand: &str, codex: &Codex, options: &Options, site: &Site<'_>) -> Result<Launch, Fault> {
    check_settings(options)?;
    let mut launch = Launch { env: site.env.clone(), ..Launch::default() };
    if codex.config_dir.is_some() {
        launch.env.set(HOME, Profile::locate(codex, site)?.directory);
    }
    // Codex would wait for an unreachable host for ever.
    launch.args([subcommand]).args(config_override("features.unbounded_connection_retries", &json!(false)));
    // With a goal Codex starts turn after turn unannounced, so the counts would touch zero and a run would end early.
    launch.args(config_override("features.goals", &json!(false)));
    if !codex.binary.may_update {
        launch.args(config_override("check_for_update_on_startup", &json!(false)));
    }
    if site.credential.is_some() {
        // No saved login is read, and the given one is not saved.
        launch.args(config_override("cli_auth_credentials_store", &json!("ephemeral")));
    }
    Ok(launch)
}

/// Refuses a setting that an option would override.
fn check_settings(options: &Options) -> Result<(), Fault> {
    let is_set = |table: &str| options.settings.keys().any(|key| key.split('.').next() == Some(table));
    match DECIDED_BY_OPTIONS.iter().find(|(setting, _)| is_set(setting)) {
        Some((setting, option)) => {
            Err(Fault::new(ErrorCode::BadOptions, format!("`{setting}` cannot be in the settings; use `{option}`")))
        }
        None => Ok(()),
    }
}

/// The arguments that override one setting for the whole process. A later override of the same key wins.
pub(super) fn config_override(key: &str, value: &Value) -> [String; 2] {
    ["-c".to_owned(), format!("{key}={}", toml(value))]
}

/// Sets a feature in a thread's settings. Codex applies their keys in no fixed order, so a whole table gets it too.
pub(super) fn set_feature(config: &mut Map<String, Value>, name: &str, is_on: bool) {
    if let Some(Value::Object(features)) = config.get_mut("features") {
        features.insert(name.to_owned(), is_on.into());
    }
    config.insert(format!("features.{name}"), is_on.into());
}

/// Sets a thread's hooks to a table that holds the caller's own. Codex applies the settings' keys in no fixed order.
pub(super) fn set_hooks(config: &mut Map<String, Value>, table: Value) {
    config.retain(|key, _| !key.starts_with("hooks."));
    config.insert("hooks".to_owned(), table);
}

/// Apart from tables and one control character, JSON is TOML already.
fn toml(value: &Value) -> String {
    match value {
        Value::Object(table) => {
            let pairs = table.iter().map(|(key, value)| format!("{}={}", toml(&key.as_str().into()), toml(value)));
            format!("{{{}}}", Vec::from_iter(pairs).join(","))
        }
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(toml)).join(",")),
        other => other.to_string().replace('\x7f', r"\u007f"),
    }
}

/// What may be a token in the caller's own overrides and MCP servers. Codex quotes a value that it rejects.
pub(super) fn secrets_in(options: &Options, servers: &McpServers) -> Vec<String> {
    const SHORTEST_TOKEN: usize = 8;
    let overrides = options.extra_args.iter().filter_map(|arg| arg.to_str()).filter(|arg| suggests_secret(arg));
    let overridden =
        overrides.filter_map(|arg| arg.trim_start_matches("--config=").split_once('=').map(|(_, value)| value));
    let words = overridden.chain(servers.secrets()).flat_map(|value| value.split(['"', '\'', ' ']));
    words.filter(|word| word.len() >= SHORTEST_TOKEN).map(str::to_owned).collect()
}

/// Codex sets this variable for every command, whatever its `shell_environment_policy` takes out.
pub(super) fn mark_commands(thread: &str) -> Effect {
    Effect::Mark { name: "CODEX_SESSION_ID".to_owned(), value: thread.to_owned() }
}

/// Why the session cannot go on.
pub(super) fn exited(subcommand: &str, exit: &Exit, was_ready: bool) -> Fault {
    let exited = format!("codex {subcommand} exited");
    let last_words = match strip_ansi_escapes::strip_str(&exit.stderr) {
        said if said.is_empty() => format!("({})", exit.status),
        said => format!("({}): {said}", exit.status),
    };
    match (was_ready, exit.status.code()) {
        (false, _) => Fault::new(ErrorCode::Startup, format!("{exited} during start-up {last_words}")),
        // After a signal or a clean exit, stderr holds only old warnings.
        (true, None | Some(0)) => Fault::new(ErrorCode::AgentExited, exited),
        (true, Some(_)) => Fault::new(ErrorCode::AgentExited, format!("{exited} {last_words}")),
    }
}
