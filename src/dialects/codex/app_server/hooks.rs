//! What the user's hooks have decided. Codex calls a turn completed even when one kept its prompt from the model.

use serde::Deserialize;

use super::host::OUR_MARK;
use crate::{
    dialects::{
        Effects,
        codex::{
            enumerations::{HookEvent, HookStatus, Open},
            tools::Tools,
        },
    },
    messages::{Basis, Ending, Failure, NoticeKind, Observation},
};

/// Codex names no tool for a call that a hook has refused before it began.
const UNNAMED_TOOL: &str = "unknown";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HookParams<'a> {
    #[serde(borrow)]
    pub(super) turn_id: Option<&'a str>,
    pub(super) run: HookRun,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HookRun {
    /// For a hook about a tool, it ends with the id of the call.
    #[serde(default)]
    id: String,
    event_name: Open<HookEvent>,
    status: Open<HookStatus>,
    entries: Vec<HookOutput>,
    status_message: Option<String>,
}

#[derive(Deserialize)]
struct HookOutput {
    kind: String,
    text: String,
}

impl HookRun {
    pub(super) fn is_ours(&self) -> bool {
        self.status_message.as_deref() == Some(OUR_MARK)
    }

    pub(super) fn is_at(&self, event: HookEvent) -> bool {
        self.event_name == Open::Known(event)
    }

    pub(super) fn has_status(&self, status: HookStatus) -> bool {
        self.status == Open::Known(status)
    }

    /// The id of the call, for a hook about a tool.
    pub(super) fn call(&self) -> &str {
        self.id.rsplit(':').next().unwrap_or_default()
    }

    /// What it has said to the user. Context is for the model alone.
    pub(super) fn said(&self) -> Vec<&str> {
        self.entries.iter().filter(|entry| entry.kind != "context").map(|entry| entry.text.as_str()).collect()
    }

    /// Passes on what it said. Gives the turn's ending, if it has stopped the turn.
    pub(super) fn report(self, is_delivered: bool, tools: &mut Tools, effects: &mut Effects) -> Option<Ending> {
        let mut account = format!("a {} hook ({})", self.event_name, self.status);
        let said = self.said();
        for text in &said {
            account += &format!(": {text}");
        }
        let objects = match self.status {
            Open::Known(HookStatus::Blocked | HookStatus::Stopped) => true,
            // A hook that fails stops nothing.
            Open::Known(HookStatus::Running | HookStatus::Completed | HookStatus::Failed) | Open::Unknown(_) => false,
        };
        if objects && let Some(failure) = self.objected(is_delivered, tools, effects) {
            return Some(Ending::failed(Basis::BLOCKED, failure, account));
        }
        match objects || !said.is_empty() || matches!(self.status, Open::Unknown(_)) {
            true => effects.notice(NoticeKind::Warning, account),
            false => effects.observe(Observation::Activity),
        }
        None
    }

    /// Gives the failure, if an objection at this point ends the turn.
    fn objected(&self, is_delivered: bool, tools: &mut Tools, effects: &mut Effects) -> Option<Failure> {
        let Open::Known(event) = self.event_name else {
            return Some(Failure::Halted);
        };
        match event {
            HookEvent::UserPromptSubmit
            | HookEvent::SessionStart
            | HookEvent::PreCompact
            | HookEvent::PostCompact
            | HookEvent::PreModelRequest
            | HookEvent::PostModelRequest => Some(if is_delivered { Failure::Halted } else { Failure::Undelivered }),
            HookEvent::PreToolUse | HookEvent::PermissionRequest => {
                let call = tools.get_mut(self.call());
                effects.observe(Observation::Denied(call.map_or(UNNAMED_TOOL, |call| call.tool()).to_owned()));
                None
            }
            // The model goes on after these, or has answered already.
            HookEvent::PostToolUse
            | HookEvent::SubagentStart
            | HookEvent::SubagentStop
            | HookEvent::Stop
            | HookEvent::Interrupt
            | HookEvent::SessionEnd => None,
        }
    }
}
