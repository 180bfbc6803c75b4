//! The user's hooks that can change the input of a call.
//!
//! Their lines name the tool and not the call. Claude announces all the hooks of one call just before it calls ours.

use std::collections::{BTreeSet, HashMap};

use regex_lite::Regex;
use serde_json::Value;

use super::line::HookLine;
use crate::dialects::claude::rewrite::{BEFORE_A_TOOL, rewritten_input};

#[derive(Debug, Default)]
pub(super) struct Rewrites {
    /// By tool, the hooks that have started since ours was last called.
    unclaimed: HashMap<String, OtherHooks>,
    /// The hooks that run in the background whenever they match.
    background: Vec<BackgroundHook>,
    /// By tool, the inputs that hooks have given to calls whose `tool_use` is out already.
    late: HashMap<String, Vec<Value>>,
}

#[derive(Debug)]
struct BackgroundHook {
    command: String,
    /// The tools that it runs for.
    tools: Regex,
}

impl BackgroundHook {
    /// A matcher is a list of names, or else a regular expression.
    fn of(listed: &Value) -> Option<Self> {
        let is_in_a_list = |letter: char| letter.is_ascii_alphanumeric() || "_|-, ".contains(letter);
        let pattern = match listed["matcher"].as_str()? {
            "" | "*" => String::new(),
            names if names.chars().all(is_in_a_list) => format!("^({names})$"),
            pattern => pattern.to_owned(),
        };
        Some(Self { command: listed["commandText"].as_str()?.to_owned(), tools: Regex::new(&pattern).ok()? })
    }
}

/// The user's hooks before one call.
#[derive(Debug, Default)]
pub(super) struct OtherHooks {
    /// How many there were.
    pub(super) started: usize,
    /// The ids of those that have yet to answer.
    pub(super) running: Vec<String>,
    /// The input that the last one gave.
    pub(super) rewrite: Option<Value>,
}

fn tool_of(line: &HookLine) -> &str {
    line.hook_name.split_once(':').map_or("", |(_, tool)| tool)
}

impl Rewrites {
    /// Takes Claude's list of the user's hooks.
    pub(super) fn listed(&mut self, hooks: &Value) {
        let hooks =
            Vec::from_iter(hooks.as_array().into_iter().flatten().filter(|hook| hook["event"] == BEFORE_A_TOOL));
        for hook in &hooks {
            let always_runs = hook["disabled"] != true && hook["condition"].is_null() && hook["runsOnce"] != true;
            // Claude runs one of the hooks that have the same command, and does not say which.
            let mut twins = hooks.iter().filter(|other| other["commandText"] == hook["commandText"]);
            if always_runs && twins.all(|twin| twin["runsInBackground"] == true) {
                self.background.extend(BackgroundHook::of(hook));
            }
        }
    }

    /// Call it only in a session with a policy, whose hook claims the others.
    pub(super) fn started(&mut self, line: &HookLine) {
        if line.hook_event == BEFORE_A_TOOL {
            let hooks = self.unclaimed.entry(tool_of(line).to_owned()).or_default();
            hooks.started += 1;
            hooks.running.push(line.hook_id.clone());
        }
    }

    /// Takes the answer of a hook that no judgement waits for.
    pub(super) fn ended(&mut self, line: &HookLine) {
        let tool = tool_of(line);
        let rewrite = rewritten_input(&line.hook_event, &line.stdout);
        if let Some(hooks) = self.unclaimed.get_mut(tool).filter(|hooks| hooks.running.contains(&line.hook_id)) {
            hooks.running.retain(|id| *id != line.hook_id);
            hooks.rewrite = rewrite.or(hooks.rewrite.take());
        } else if let Some(input) = rewrite {
            self.late.entry(tool.to_owned()).or_default().push(input);
        }
    }

    /// The hooks that Claude has started for the call that ours is now asked about.
    pub(super) fn take_hooks_before(&mut self, tool: &str) -> OtherHooks {
        let mut hooks = self.unclaimed.remove(tool).unwrap_or_default();
        let matching = self.background.iter().filter(|hook| hook.tools.is_match(tool));
        let background_commands = BTreeSet::from_iter(matching.map(|hook| &hook.command));
        // A hook in the background changes nothing, and may run for long. Its lines do not tell it from the others.
        if hooks.started == background_commands.len() {
            hooks.running.clear();
            hooks.rewrite = None;
        }
        hooks
    }

    /// The input that a hook gave a call of this tool after its `tool_use`, unless there are several to choose from.
    pub(super) fn take_late(&mut self, tool: &str) -> Option<Value> {
        let [input] = self.late.remove(tool)?.try_into().ok()?;
        Some(input)
    }

    /// Nothing is running, so no call will claim what is left.
    pub(super) fn forget_calls(&mut self) {
        self.unclaimed.clear();
        self.late.clear();
    }
}
