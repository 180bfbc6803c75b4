//! The user's hooks that run in the background and can wake Claude. Each counts as a task once it outlasts its turn.
//!
//! A hook's events do not say whether it can wake Claude, so Claude is asked for its list of hooks. A session whose
//! hooks all end within their turns, and block nothing, never asks.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::{control::send, line::HookLine, tasks::Tasks, values::HookOutcome};
use crate::{dialects::Effects, messages::TaskStatus};

/// The id of our request for the list.
pub(super) const LISTING: &str = "hooks";
/// The exit code with which a hook in the background wakes Claude.
const WAKE: i32 = 2;

#[derive(Debug, Default)]
pub(super) struct Hooks {
    /// By their ids, those that are running or have asked for a wake, and are not counted.
    uncounted: BTreeMap<String, Hook>,
    /// For each event in Claude's list, whether a hook of that event can wake Claude.
    can_wake: HashMap<String, bool>,
    awaits_listing: bool,
}

#[derive(Debug)]
struct Hook {
    event: String,
    name: String,
    has_asked_to_wake: bool,
    /// Claude's list has been asked for on its account.
    was_looked_up: bool,
}

impl Hooks {
    pub(super) fn any_running(&self) -> bool {
        self.uncounted.values().any(|hook| !hook.has_asked_to_wake)
    }

    pub(super) fn started(&mut self, line: HookLine) {
        let hook =
            Hook { event: line.hook_event, name: line.hook_name, has_asked_to_wake: false, was_looked_up: false };
        self.uncounted.insert(line.hook_id, hook);
    }

    pub(super) fn ended(&mut self, line: &HookLine, tasks: &mut Tasks, effects: &mut Effects) {
        let wakes = line.exit_code == Some(WAKE);
        match self.uncounted.get_mut(&line.hook_id) {
            // Its wake may still be queued when the turn ends.
            Some(hook) if wakes => hook.has_asked_to_wake = true,
            Some(_) => _ = self.uncounted.remove(&line.hook_id),
            None => {
                let status = match line.outcome.parse() {
                    Ok(HookOutcome::Success) => TaskStatus::Completed,
                    Ok(HookOutcome::Cancelled) => TaskStatus::Stopped,
                    Ok(HookOutcome::Error) | Err(_) => TaskStatus::Failed,
                };
                tasks.hook_ended(&line.hook_id, status, line.exit_code, wakes, effects);
            }
        }
    }

    /// Asks for Claude's list if a hook's event is new. Returns whether the answer is still to come.
    pub(super) fn look_up(&mut self, effects: &mut Effects) -> bool {
        let mut needs_listing = false;
        for hook in self.uncounted.values_mut() {
            needs_listing |= !hook.was_looked_up && !self.can_wake.contains_key(&hook.event);
            hook.was_looked_up = true;
        }
        if needs_listing && !self.awaits_listing {
            self.awaits_listing = true;
            let request = json!({ "subtype": "get_hooks_listing" });
            send(&json!({ "type": "control_request", "request_id": LISTING, "request": request }), effects);
        }
        self.awaits_listing
    }

    pub(super) fn listed(&mut self, hooks: &Value) {
        self.awaits_listing = false;
        for hook in hooks.as_array().into_iter().flatten() {
            // A hook that the user cannot edit, such as a plugin's, does not show its configuration.
            let config = &hook["editable"]["config"];
            let can_wake = hook["runsInBackground"] == true && (config.is_null() || config["asyncRewake"] == true);
            let event = hook["event"].as_str().unwrap_or_default();
            *self.can_wake.entry(event.to_owned()).or_default() |= can_wake;
        }
    }

    /// Makes tasks of those that can wake Claude. Call it when no turn covers them any longer.
    pub(super) fn count(&mut self, tasks: &mut Tasks, effects: &mut Effects) {
        if self.look_up(effects) {
            return;
        }
        for (id, hook) in self.uncounted.extract_if(.., |_, hook| self.can_wake.get(&hook.event) == Some(&true)) {
            // `claude -p` waits for a hook's feedback on its work. One from the start-up may watch for ever.
            tasks.hook_started(&id, &hook.name, hook.event != "SessionStart", effects);
            if hook.has_asked_to_wake {
                tasks.hook_ended(&id, TaskStatus::Failed, Some(WAKE), true, effects);
            }
        }
        self.uncounted.retain(|_, hook| !hook.has_asked_to_wake);
    }
}
