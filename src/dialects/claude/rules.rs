//! Claude's capabilities, and what each would misread.

use serde_json::Value;

use super::{launch::refusal, profile::is_session_id};
use crate::{
    dialects::{BlockReporter, ImageReader, Isolator, Resumer, SchemaConstrainer, TaskStopper, ToolLists, TurnLimiter},
    messages::{ErrorCode, Failure, Fault, TaskKind},
};

/// The schema travels as one argument, and Linux caps those at 128 KiB.
const LARGEST_SCHEMA: usize = 120 << 10;

pub(super) struct Rules;

impl Resumer for Rules {
    /// Anything else is a search term, and opens a picker.
    fn check_session_id(&self, id: &str) -> Result<(), Fault> {
        let message = || format!("'{id}' is not a session id; use the UUID that `ready` gave as `session_id`");
        is_session_id(id).then_some(()).ok_or_else(|| refusal(message()))
    }
}

impl ToolLists for Rules {
    /// Claude splits at any space or comma outside parentheses, and does not count nested ones.
    /// So `Bash (git log)` would allow all of Bash.
    fn check_rule(&self, rule: &str, allows: bool) -> Result<(), Fault> {
        let (tool, pattern) = rule.split_once('(').map_or((rule, None), |(tool, rest)| (tool, Some(rest)));
        let is_name = |c: char| c.is_alphanumeric() || "_-.:*".contains(c);
        let is_tool = !tool.is_empty() && !tool.starts_with('-') && tool.chars().all(is_name);
        let is_pattern = |rest: &str| {
            let Some(pattern) = rest.strip_suffix(')').filter(|pattern| !pattern.trim().is_empty()) else {
                return false;
            };
            let splits =
                |after_close: &str| after_close.split('(').next().is_some_and(|outside| outside.contains([' ', ',']));
            pattern.matches('(').count() == pattern.matches(')').count()
                && !pattern.contains(char::is_control)
                && !pattern.split(')').skip(1).any(splits)
        };
        if !is_tool || !pattern.is_none_or(is_pattern) {
            return Err(refusal(format!(
                "{rule:?} is not a tool rule; write one rule as `Tool` or `Tool(pattern)`, with no space before `(`"
            )));
        }
        if tool.chars().all(|c| c.is_ascii_lowercase()) {
            return Err(refusal(format!(
                "{rule:?} would match no tool; Claude's tools begin with a capital, as `Bash` does"
            )));
        }
        match allows && tool.chars().all(|c| c == '*') {
            true => Err(refusal(format!("{rule:?} names no tool; to allow every tool, bypass permissions"))),
            false => Ok(()),
        }
    }
}

impl SchemaConstrainer for Rules {
    fn check_schema(&self, schema: &Value) -> Result<(), Fault> {
        match schema.to_string().len() > LARGEST_SCHEMA {
            true => Err(Fault::new(
                ErrorCode::TooLarge,
                format!("Claude takes a schema of at most {} KiB", LARGEST_SCHEMA >> 10),
            )),
            false => Ok(()),
        }
    }
}

impl TurnLimiter for Rules {
    fn unit(&self) -> &str {
        "one reply of the model"
    }
}

impl BlockReporter for Rules {
    fn detectable(&self) -> &[Failure] {
        &[Failure::Exhausted, Failure::Rejected]
    }
}

impl Isolator for Rules {
    fn displacing_variables(&self) -> &[&str] {
        &[
            "ANTHROPIC_API_KEY",
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_PROFILE",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "CLAUDE_CODE_USE_BEDROCK",
            "CLAUDE_CODE_USE_FOUNDRY",
            "CLAUDE_CODE_USE_VERTEX",
            "CLAUDE_CONFIG_DIR",
        ]
    }
}

impl ImageReader for Rules {}

impl TaskStopper for Rules {
    fn stoppable(&self) -> &[TaskKind] {
        &[TaskKind::Shell, TaskKind::Monitor, TaskKind::Agent, TaskKind::Unknown]
    }
}
