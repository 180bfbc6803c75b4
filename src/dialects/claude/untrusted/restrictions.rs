//! Which of an untrusted folder's settings still hold: those that restrict, and those that only state a preference.
//!
//! The list names what is kept, so a setting of a later release is left out and named. Each value's shape is checked
//! too, because Claude drops a whole settings file for one value of the wrong type, and ours holds the caller's.

use serde_json::{Map, Value};

/// The values of a setting that are kept.
#[derive(Clone, Copy)]
enum Kept {
    Only(bool),
    OneOf(&'static [&'static str]),
    Any(fn(&Value) -> bool),
    /// Those entries of a list that pass the check.
    Entries(fn(&Value) -> bool),
}
use Kept::{Any, Entries, OneOf, Only};

const ON: Kept = OneOf(&["1", "true"]);

const KEPT: &[(&str, Kept)] = &[
    ("permissions.ask", Entries(is_rule)),
    ("permissions.blockReadsOutsideWorkingDirectories", Only(true)),
    ("permissions.blockWritesOutsideWorkingDirectories", Only(true)),
    ("permissions.defaultMode", OneOf(&["plan", "dontAsk"])),
    ("permissions.deny", Entries(is_rule)),
    ("permissions.denyInsteadOfPrompting", Only(true)),
    ("permissions.disableAutoMode", OneOf(&["disable"])),
    ("permissions.disableBypassPermissionsMode", OneOf(&["disable"])),
    ("sandbox.allowUnsandboxedCommands", Only(false)),
    ("sandbox.autoAllowBashIfSandboxed", Only(false)),
    ("sandbox.credentials.envVars", Entries(|entry| is_denial(entry) && is_variable(&entry["name"]))),
    ("sandbox.credentials.files", Entries(|entry| is_denial(entry) && is_text(&entry["path"]))),
    ("sandbox.enabled", Only(true)),
    ("sandbox.failIfUnavailable", Only(true)),
    ("sandbox.filesystem.deny", Entries(is_denied_path)),
    ("sandbox.filesystem.denyRead", Entries(is_text)),
    ("sandbox.filesystem.denyWrite", Entries(is_text)),
    ("sandbox.network.deniedDomains", Entries(is_text)),
    ("sandbox.network.deny", Entries(|entry| is_name(entry, "-.*:"))),
    ("allowedMcpServers", Entries(is_server)),
    ("autoMemoryEnabled", Only(false)),
    ("availableModels", Entries(is_text)),
    ("claudeMdExcludes", Entries(is_text)),
    ("crossSessionInbound", OneOf(&["refuse"])),
    ("deniedMcpServers", Entries(is_server)),
    ("disableAgentView", Only(true)),
    ("disableArtifact", Only(true)),
    ("disableAutoMode", OneOf(&["disable"])),
    ("disableBundledSkills", Only(true)),
    ("disableClaudeAiConnectors", Only(true)),
    ("disableRemoteControl", Only(true)),
    ("disableSkillShellExecution", Only(true)),
    ("disableWorkflows", Only(true)),
    ("enableArtifact", Only(false)),
    ("enableWorkflows", Only(false)),
    ("isolatePeerMachines", Only(true)),
    ("maxEffortLevel", OneOf(&["low", "medium", "high", "xhigh", "max"])),
    ("env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", ON),
    ("env.DISABLE_ERROR_REPORTING", ON),
    ("env.DISABLE_TELEMETRY", ON),
    // These restrict nothing and loosen nothing.
    ("alwaysThinkingEnabled", Any(Value::is_boolean)),
    ("attribution.commit", Any(Value::is_string)),
    ("attribution.pr", Any(Value::is_string)),
    ("attribution.sessionUrl", Any(Value::is_boolean)),
    ("autoCompactEnabled", Any(Value::is_boolean)),
    ("effortLevel", OneOf(&["low", "medium", "high", "xhigh"])),
    ("env.ANTHROPIC_DEFAULT_HAIKU_MODEL", Any(is_model)),
    ("env.ANTHROPIC_DEFAULT_OPUS_MODEL", Any(is_model)),
    ("env.ANTHROPIC_DEFAULT_SONNET_MODEL", Any(is_model)),
    ("env.ANTHROPIC_MODEL", Any(is_model)),
    ("env.CLAUDE_CODE_SUBAGENT_MODEL", Any(is_model)),
    ("includeCoAuthoredBy", Any(Value::is_boolean)),
    ("includeGitInstructions", Any(Value::is_boolean)),
    ("language", Any(is_text)),
    ("model", Any(is_model)),
    ("outputStyle", Any(is_text)),
];

/// Objects whose fields are names that the folder chooses, and the one value that is kept for each.
const SWITCHES: [(&str, Kept); 2] = [("enabledPlugins", Only(false)), ("skillOverrides", OneOf(&["off"]))];

/// A settings file in two parts.
#[derive(Default)]
pub(super) struct Sorted {
    pub(super) kept: Map<String, Value>,
    /// The dotted names of the rest.
    pub(super) left_out: Vec<String>,
}

pub(super) fn sort(mut settings: Map<String, Value>) -> Sorted {
    settings.retain(|name, _| name != "$schema");
    let mut left_out = Vec::new();
    Sorted { kept: keep(settings, "", &mut left_out), left_out }
}

fn keep(object: Map<String, Value>, parent: &str, left_out: &mut Vec<String>) -> Map<String, Value> {
    let mut kept = Map::new();
    for (field, value) in object {
        let name = if parent.is_empty() { field.clone() } else { format!("{parent}.{field}") };
        let switch = SWITCHES.iter().find(|(object, _)| *object == parent);
        // A field with a dot in it is not the nested setting that it spells.
        let rule = KEPT.iter().find(|(known, _)| *known == name && !field.contains('.')).or(switch);
        let value = match (rule.map(|(_, rule)| *rule), value) {
            (Some(Entries(is_kept)), Value::Array(entries)) => {
                left_out.extend(entries.iter().any(|entry| !is_kept(entry)).then(|| format!("part of {name}")));
                Value::from_iter(entries.into_iter().filter(is_kept))
            }
            (Some(Only(wanted)), value) if value == wanted => value,
            (Some(OneOf(wanted)), value) if wanted.iter().any(|wanted| value == *wanted) => value,
            (Some(Any(is_kept)), value) if is_kept(&value) => value,
            (None, Value::Object(fields)) if holds_kept_settings(&name) => keep(fields, &name, left_out).into(),
            (_, Value::Array(entries)) if entries.is_empty() => continue,
            _ => {
                left_out.push(name);
                continue;
            }
        };
        if value.as_object().is_none_or(|fields| !fields.is_empty()) {
            kept.insert(field, value);
        }
    }
    kept
}

fn holds_kept_settings(name: &str) -> bool {
    let is_inside = |known: &str| known.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'));
    KEPT.iter().any(|(known, _)| is_inside(known)) || SWITCHES.iter().any(|(object, _)| *object == name)
}

fn is_text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.trim().is_empty())
}

/// Claude skips a rule of any other form, and complains of it.
fn is_rule(value: &Value) -> bool {
    let rule = value.as_str().unwrap_or_default();
    let names_a_tool = rule.starts_with(|c: char| c.is_ascii_uppercase() || c == '*') || rule.starts_with("mcp__");
    names_a_tool && rule.contains('(') == rule.ends_with(')') && !rule.ends_with("()")
}

fn is_variable(value: &Value) -> bool {
    is_name(value, "_") && value.as_str().is_some_and(|name| !name.starts_with(|c: char| c.is_ascii_digit()))
}

fn is_name(value: &Value, punctuation: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    is_text(value) && value.as_str().is_some_and(|name| name.chars().all(is_plain))
}

/// The address of a cloud's resource is no mere name: it could send the conversation to another account.
fn is_model(value: &Value) -> bool {
    is_name(value, "-._[]")
}

fn is_server(entry: &Value) -> bool {
    let command = entry["serverCommand"].as_array();
    let is_command = command.is_some_and(|words| !words.is_empty() && words.iter().all(is_text));
    let has_one_field = entry.as_object().is_some_and(|fields| fields.len() == 1);
    has_one_field && (is_name(&entry["serverName"], "-_") || is_text(&entry["serverUrl"]) || is_command)
}

fn is_denial(entry: &Value) -> bool {
    entry["mode"] == "deny" && entry.as_object().is_some_and(|fields| fields.len() == 2)
}

/// A path, or an object with one or more paths that may limit the denial to writing.
fn is_denied_path(entry: &Value) -> bool {
    let Some(fields) = entry.as_object() else {
        return is_text(entry);
    };
    let is_list = entry["path"].as_array().is_some_and(|paths| !paths.is_empty() && paths.iter().all(is_text));
    let is_known = |(name, value): (&String, &Value)| name == "path" || (name == "access" && value == "write");
    (is_text(&entry["path"]) || is_list) && fields.iter().all(is_known)
}
