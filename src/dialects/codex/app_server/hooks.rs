//! What the user's hooks have decided. Codex calls a turn completed even when one kept its prompt from the model.

use serde::Deserialize;

use crate::{
    dialects::Effects,
    messages::{Basis, Ending, Failure, NoticeKind, Observation},
};

/// Codex does not say which call a hook has refused.
const UNNAMED_TOOL: &str = "unknown";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HookNews<'a> {
    #[serde(borrow)]
    pub(super) turn_id: Option<&'a str>,
    pub(super) run: HookRun,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HookRun {
    event_name: String,
    status: String,
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    kind: String,
    text: String,
}

impl HookRun {
    /// Passes on what it said. Gives the turn's ending, if it has stopped the turn.
    pub(super) fn report(self, model_has_answered: bool, effects: &mut Effects) -> Option<Ending> {
        // Context is for the model alone.
        let said = Vec::from_iter(self.entries.iter().filter(|it| it.kind != "context").map(|it| it.text.as_str()));
        let account =
            [&[format!("a {} hook ({})", self.event_name, self.status).as_str()], &said[..]].concat().join(": ");
        let objects = matches!(self.status.as_str(), "blocked" | "stopped");
        let stopped = |failure| Some(Ending::failed(Basis::BLOCKED, failure, &account));
        match self.event_name.as_str() {
            "userPromptSubmit" | "sessionStart" if objects && !model_has_answered => {
                return stopped(Failure::Undelivered);
            }
            "sessionStart" | "preCompact" | "postCompact" if objects => return stopped(Failure::Halted),
            "preToolUse" | "permissionRequest" if objects => {
                effects.observe(Observation::Denied(UNNAMED_TOOL.to_owned()))
            }
            _ => {}
        }
        match objects || !said.is_empty() {
            true => effects.notice(NoticeKind::Warning, account),
            false => effects.observe(Observation::Activity),
        }
        None
    }
}
