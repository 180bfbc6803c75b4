//! The rules for Claude's arguments. Whatever has no rule is forwarded.

use std::{ffi::OsString, path::Path, str::FromStr};

use serde_json::{Map, Value};

use super::arguments::{Word, Words, conflicts_with_approvals, refusal};
use crate::{
    dialects::{Options, claude::anchor_paths},
    messages::Fault,
};

/// It would wait for a key for ever, and bypassing permissions does not turn it off.
const QUESTION_TOOL: &str = "AskUserQuestion";

pub(super) fn apply(mut words: Words, options: &mut Options) -> Result<(), Fault> {
    let mut forwarded: Vec<OsString> = Vec::new();
    let mut must_deny_questions = !options.takes_input;
    let mut has_autocompact = false;
    let mut stated_mode = None;
    while let Some(mut word) = words.next() {
        if word.name == "-c" {
            word.name = "--continue".to_owned();
        }
        match word.name.as_str() {
            _ if words.shared_flag(&word, options)? => {}
            "-p" | "--print" | "--verbose" => {}
            "--input-format" | "--output-format" => _ = words.value(&word)?,
            "--session-id" => options.session_id = Some(words.value(&word)?),
            "--allow-dangerously-skip-permissions" if !options.bypass_permissions => {
                return Err(conflicts_with_approvals(&word.name));
            }
            "--permission-mode" => stated_mode = Some(words.value(&word)?),
            // The TUI would take these two and ignore them.
            "--max-turns" => options.max_turns = Some(number(&word, &mut words)?),
            "--max-budget-usd" => options.max_budget_usd = Some(number(&word, &mut words)?),
            "--json-schema" => options.schema = Some(schema(&words.value(&word)?)?.into()),
            "--settings" => options.settings = settings(&words.value(&word)?)?,
            "--disallowedTools" | "--disallowed-tools" if must_deny_questions => {
                must_deny_questions = false;
                forwarded.extend(with_question_tool(word, &mut words));
            }
            name => {
                has_autocompact |= name == "--autocompact";
                forwarded.push(word.typed);
            }
        }
    }
    let in_settings = options.settings.get("permissions").and_then(|permissions| permissions["defaultMode"].as_str());
    let in_settings = in_settings.filter(|mode| *mode != "bypassPermissions").map(str::to_owned);
    if let Some(mode) = stated_mode.or(in_settings) {
        obey_mode(mode, options)?;
    }
    if !has_autocompact {
        // Left to choose, Claude may ask in a dialog.
        options.extra_args.extend(["--autocompact".into(), "1m".into()]);
    }
    options.extra_args.extend(forwarded);
    if must_deny_questions {
        // Last, because it swallows every following word that is not a flag.
        options.extra_args.extend(["--disallowedTools".into(), QUESTION_TOOL.into()]);
    }
    Ok(())
}

/// A client that states a mode gets that mode, and no bypass.
fn obey_mode(mode: String, options: &mut Options) -> Result<(), Fault> {
    if mode != "bypassPermissions" {
        options.bypass_permissions = false;
        options.permission_mode = Some(mode);
    } else if !options.bypass_permissions {
        return Err(conflicts_with_approvals("--permission-mode bypassPermissions"));
    }
    Ok(())
}

fn with_question_tool(flag: Word, words: &mut Words) -> Vec<OsString> {
    let mut group: Vec<String> = match &flag.attached {
        Some(tools) => vec![format!("{}={tools}", flag.name)],
        None => [flag.name].into_iter().chain(std::iter::from_fn(|| words.operand())).collect(),
    };
    if !group.iter().flat_map(|word| word.split([',', ' ', '='])).any(|tool| tool == QUESTION_TOOL) {
        match flag.attached {
            Some(_) => group[0] += &format!(",{QUESTION_TOOL}"),
            None => group.push(QUESTION_TOOL.to_owned()),
        }
    }
    group.into_iter().map(OsString::from).collect()
}

fn number<T: FromStr>(flag: &Word, words: &mut Words) -> Result<T, Fault> {
    let value = words.value(flag)?;
    value.parse().map_err(|_| refusal(format!("{} needs a number, not '{value}'", flag.name)))
}

fn schema(json: &str) -> Result<Value, Fault> {
    serde_json::from_str(json).map_err(|error| refusal(format!("--json-schema is not JSON: {error}")))
}

/// Inline JSON, or the name of a file of it.
fn settings(given: &str) -> Result<Map<String, Value>, Fault> {
    let is_inline = given.trim_start().starts_with('{');
    let json = match is_inline {
        true => given.to_owned(),
        false => std::fs::read_to_string(given)
            .map_err(|error| refusal(format!("cannot read --settings {given}: {error}")))?,
    };
    let mut settings = serde_json::from_str(json.trim_start_matches('\u{feff}'))
        .map_err(|error| refusal(format!("--settings is not a JSON object: {error}")))?;
    if !is_inline && let Some(folder) = std::fs::canonicalize(given).ok().as_deref().and_then(Path::parent) {
        anchor_paths(&mut settings, folder);
    }
    Ok(settings)
}
