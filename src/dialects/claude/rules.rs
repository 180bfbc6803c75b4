//! The values of options that Claude would misread.

use serde_json::Value;

use super::{
    headless::{HOST_SERVER, name_is_taken},
    launch::refusal,
    profile::is_session_id,
    subagents::Subagents,
};
use crate::{
    dialects::Options,
    messages::{ErrorCode, Fault, ToolSpec},
};

const PERMISSION_MODES: [&str; 6] = ["manual", "default", "acceptEdits", "auto", "dontAsk", "plan"];
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];
/// The schema travels as one argument, and Linux caps those at 128 KiB.
const LARGEST_SCHEMA: usize = 120 << 10;
const LONGEST_ARGUMENT_NAME: usize = 64;

pub(super) fn check_values(options: &Options, subagents: Subagents) -> Result<(), Fault> {
    if let Some(mode) = &options.permission_mode {
        check_permission_mode(mode)?;
    }
    if let Some(effort) = &options.effort {
        check_one_of("effort", effort, &EFFORTS)?;
    }
    if !options.host.tools.is_empty() && options.mcp_servers.contains_key(HOST_SERVER) {
        return Err(name_is_taken("`mcp_server`"));
    }
    for tool in &options.host.tools {
        check_argument_names(tool)?;
    }
    for id in options.resumed_id().into_iter().chain(options.session_id.as_deref()) {
        check_session_id(id)?;
    }
    for rule in &options.allowed_tools {
        check_rule(rule, true)?;
    }
    for rule in &options.denied_tools {
        check_rule(rule, false)?;
    }
    for (name, subagent) in &options.subagents {
        subagents.check(name, subagent)?;
    }
    options.schema.as_deref().map_or(Ok(()), check_schema)
}

pub(super) fn check_permission_mode(mode: &str) -> Result<(), Fault> {
    check_one_of("permission mode", mode, &PERMISSION_MODES)
}

fn check_one_of(what: &str, given: &str, known: &[&str]) -> Result<(), Fault> {
    if known.contains(&given) {
        return Ok(());
    }
    Err(refusal(format!("Claude's {what} is one of {}, not '{given}'", known.join(", "))))
}

/// Claude leaves out a tool that has an argument whose name its API would reject, and tells only the model.
fn check_argument_names(tool: &ToolSpec) -> Result<(), Fault> {
    let is_plain = |name: &str| {
        (1..=LONGEST_ARGUMENT_NAME).contains(&name.len())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-".contains(letter))
    };
    let mut names = tool.input_schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    match names.find(|name| !is_plain(name)) {
        Some(name) => Err(refusal(format!(
            "rename the argument {name:?} of the tool {:?}: Claude takes only names of 1 to {LONGEST_ARGUMENT_NAME} \
             ASCII letters, digits, `_`, `.` and `-`",
            tool.name
        ))),
        None => Ok(()),
    }
}

/// Claude takes anything but an id for a search term, and opens a picker.
fn check_session_id(id: &str) -> Result<(), Fault> {
    if is_session_id(id) {
        return Ok(());
    }
    Err(refusal(format!("'{id}' is not a session id; use the UUID that `ready` gave as `session_id`")))
}

/// Claude splits at any space or comma outside parentheses, and does not count nested ones.
/// So `Bash (git log)` would allow all of Bash.
pub(super) fn check_rule(rule: &str, allows: bool) -> Result<(), Fault> {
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

fn check_schema(schema: &Value) -> Result<(), Fault> {
    if schema.to_string().len() > LARGEST_SCHEMA {
        let message = format!("Claude takes a schema of at most {} KiB", LARGEST_SCHEMA >> 10);
        return Err(Fault::new(ErrorCode::TooLarge, message));
    }
    Ok(())
}
