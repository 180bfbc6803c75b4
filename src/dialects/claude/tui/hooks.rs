//! What Claude's hooks tell us.

use std::{path::PathBuf, time::Instant};

use serde::Deserialize;
use serde_json::{json, value::RawValue};

use super::{Tui, submission::Submission, transcript::WITHDRAWN};
use crate::{
    dialects::{CallId, Effect, Effects},
    messages::{NoticeKind, TaskId, json},
};

pub(super) const WORKTREE_TOOLS: [&str; 2] = ["EnterWorktree", "ExitWorktree"];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Hook {
    pub(super) hook_event_name: HookEvent,
    pub(super) session_id: Option<String>,
    pub(super) transcript_path: Option<PathBuf>,
    pub(super) prompt_id: String,
    pub(super) prompt: String,
    pub(super) agent_id: Option<String>,
    pub(super) message_id: String,
    pub(super) index: u64,
    pub(super) delta: String,
    /// Claude's name for the kind of an API error.
    pub(super) error: String,
    pub(super) last_assistant_message: String,
    pub(super) cwd: PathBuf,
    pub(super) tool_name: String,
    /// Read apart, since the hook is owed a decision whatever this holds.
    pub(super) tool_input: Option<Box<RawValue>>,
    pub(super) tool_use_id: Option<String>,
}

impl Hook {
    pub(super) fn moves_transcript(&self) -> bool {
        WORKTREE_TOOLS.contains(&self.tool_name.as_str())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreCompact,
    SubagentStart,
    MessageDisplay,
    /// A tool has moved the transcript, or a subagent's tool has run.
    PostToolUse,
    PostToolUseFailure,
    /// A question.
    PreToolUse,
    /// An approval. Its dialog is on screen meanwhile.
    PermissionRequest,
    /// The model's API has failed, perhaps for a subagent.
    StopFailure,
    #[default]
    #[serde(other)]
    Other,
}

impl Tui {
    pub(super) fn hook(&mut self, id: CallId, payload: &str, now: Instant, effects: &mut Effects) {
        let hook: Hook = match json::parse(payload.as_bytes()) {
            Ok(hook) => hook,
            Err(error) => {
                effects.notice(NoticeKind::UnreadableLine, format!("a hook's input: {error}"));
                return effects.request(Effect::Reply(id, None));
            }
        };
        self.fallbacks.last_entry = Some(now);
        if self.tells_of_new_session(&hook)
            && let Some((id, transcript)) = hook.session_id.clone().zip(hook.transcript_path.clone())
        {
            self.change_session(id, transcript, effects);
        }
        match hook.hook_event_name {
            HookEvent::PreToolUse | HookEvent::PermissionRequest => return self.requests.add(id, hook, now, effects),
            // Another Claude has been given our settings.
            _ if hook.session_id.as_ref().is_some_and(|id| *id != self.setup.session_id) => {}
            HookEvent::SessionStart => self.has_session_hook = true,
            HookEvent::PostToolUse | HookEvent::PostToolUseFailure if hook.agent_id.is_some() => {
                self.requests.subagent_ran(&hook, effects);
            }
            HookEvent::SubagentStart => {
                if let Some(id) = hook.agent_id {
                    self.transcript.subagents.follow(&TaskId(id), effects);
                }
            }
            HookEvent::StopFailure => self.transcript.api_failed(hook.error, hook.last_assistant_message),
            _ if hook.agent_id.is_some() => {}
            HookEvent::UserPromptSubmit => {
                if self.turn_away_withdrawn(&hook.prompt) {
                    // Nothing is typed until Claude has recorded the block, and so is done with the composer.
                    self.transcript.announced = Some(WITHDRAWN.to_owned());
                    let block = json!({ "decision": "block", "reason": WITHDRAWN });
                    return effects.request(Effect::Reply(id, Some(block.to_string())));
                }
                if let Some(file) = hook.transcript_path {
                    self.follow(file, effects);
                }
                self.transcript.receipt(hook.prompt_id, &hook.prompt, effects);
            }
            HookEvent::PostToolUse if hook.moves_transcript() => {
                if let Some(file) = hook.transcript_path {
                    self.follow(file, effects);
                }
            }
            HookEvent::PreCompact => self.transcript.command_began(effects),
            HookEvent::MessageDisplay => {
                if let Some(turn) = self.transcript.turn_of(&hook.prompt_id) {
                    turn.deltas.shown(hook.message_id, hook.index, hook.delta, effects);
                }
            }
            HookEvent::PostToolUse | HookEvent::PostToolUseFailure | HookEvent::Other => {}
        }
        effects.request(Effect::Reply(id, Some(String::new())));
    }

    /// Whether the conversation that this hook names is surely this Claude's, even if it is new to us.
    fn tells_of_new_session(&self, hook: &Hook) -> bool {
        match hook.hook_event_name {
            _ if hook.agent_id.is_some() => false,
            HookEvent::SessionStart => self.last_typed_a_command,
            HookEvent::UserPromptSubmit => self.transcript.is_expected(&hook.prompt),
            _ => false,
        }
    }

    /// Whether what was submitted holds a withdrawn prompt. A prompt that went in together with one is typed again.
    fn turn_away_withdrawn(&mut self, submitted: &str) -> bool {
        let Some(spoiled) = self.transcript.take_spoiled(submitted) else {
            return self.transcript.is_withdrawn(submitted);
        };
        self.submission = Some(Submission::new(spoiled.ticket, spoiled.text));
        true
    }
}
