//! Which definitions of subagents Claude honours.

use serde_json::Value;

use super::{launch::refusal, rules::check_rule};
use crate::{dialects::Subagent, messages::Fault};

/// The other fields that Claude reads. It reports a wrong value itself, but ignores a wrong name.
const OWN_FIELDS: [&str; 15] = [
    "autoCompactWindow",
    "background",
    "effort",
    "hooks",
    "initialPrompt",
    "isolation",
    "maxTurns",
    "mcpServers",
    "memory",
    "observeSubagents",
    "observer",
    "observerMessage",
    "omitClaudeMd",
    "permissionMode",
    "skills",
];

/// How the definitions reach Claude.
pub(super) enum Subagents {
    InAFile,
    /// The TUI takes them only so.
    InArgv,
}

impl Subagents {
    /// Refuses a definition that Claude would ignore.
    pub(super) fn check(&self, name: &str, subagent: &Subagent) -> Result<(), Fault> {
        if [name, &subagent.description, &subagent.prompt].iter().any(|text| text.trim().is_empty()) {
            return Err(refusal(format!("the subagent {name:?} needs a name, a description and a prompt")));
        }
        if let Some(field) = subagent.other.keys().find(|field| !OWN_FIELDS.contains(&field.as_str())) {
            return Err(refusal(format!("the subagent {name:?} has `{field}`, which Claude would ignore")));
        }
        let servers = subagent.other.get("mcpServers").and_then(Value::as_array);
        if matches!(self, Self::InArgv) && servers.is_some_and(|servers| servers.iter().any(Value::is_object)) {
            return Err(refusal(format!(
                "the subagent {name:?} defines a server in `mcpServers`, which the TUI would show in argv; \
                 add the server to the session, and give only its name there"
            )));
        }
        let mut rules = subagent.tools.iter().flatten().chain(&subagent.disallowed_tools);
        rules.try_for_each(|rule| check_rule(rule, false))
    }
}
