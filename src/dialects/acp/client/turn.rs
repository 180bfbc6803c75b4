//! The running turn: how it begins, and how it is interrupted.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Client, Purpose, tools::Calls, updates::Block};
use crate::{
    dialects::{
        Effects,
        acp::{
            profile::{WokenTurns, slash_command},
            protocol::{ContentBlock, notification_line, result_line},
        },
    },
    messages::{Basis, Ending, Failure, Fault, Feature, NoticeKind, Observation, Prompt, TaskId},
};

/// A cancel that comes right behind its prompt leaves Kimi refusing every later one, and others miss it.
const EARLIEST_CANCEL: Duration = Duration::from_millis(500);
/// A cancel has no reply, so it is repeated until the turn ends.
const CANCEL_INTERVAL: Duration = Duration::from_secs(1);
/// The silence in a woken turn after which the agent's log is read for an ending.
pub(super) const LOG_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Turn {
    /// Whether the agent began it by itself, so that no reply ends it.
    pub(super) is_woken: bool,
    /// The task that woke it, if the agent has said so.
    pub(super) cause: Option<TaskId>,
    /// The command of the agent's that its prompt names, without the slash.
    pub(super) command: Option<String>,
    began: Instant,
    pub(super) block: Block,
    pub(super) calls: Calls,
    pub(super) last_step: LastStep,
    /// The latest of what may be the agent's own remarks, unless the turn has gone on since.
    pub(super) remark: Option<String>,
    /// The remarks that have been taken out of the open block.
    pub(super) removed_remarks: Vec<String>,
    /// Whether the agent has answered the prompt, and the ending waits for its log.
    pub(super) awaits_log: bool,
    /// Its ending, while that waits for a look at the tasks.
    pub(super) ending: Option<Ending>,
    /// Present once such a look has come too early.
    pub(super) awaits_list_until: Option<Instant>,
    pub(super) was_cancelled: bool,
    cancel_at: Option<Instant>,
    /// When to look for the end of a woken turn.
    pub(super) check_at: Option<Instant>,
}

/// The last thing that has happened in a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LastStep {
    Nothing,
    Thought,
    Text,
    Tool,
    Denial,
}

impl Turn {
    fn new(now: Instant) -> Self {
        Self {
            is_woken: false,
            cause: None,
            command: None,
            began: now,
            block: Block::default(),
            calls: Calls::default(),
            last_step: LastStep::Nothing,
            remark: None,
            removed_remarks: Vec::new(),
            awaits_log: false,
            ending: None,
            awaits_list_until: None,
            was_cancelled: false,
            cancel_at: None,
            check_at: None,
        }
    }

    /// A denial stays the last step until the model speaks, since the other calls of its reply may still be reported.
    pub(super) fn note_call(&mut self, effects: &mut Effects) {
        self.block.close(effects);
        if self.last_step != LastStep::Denial {
            self.last_step = LastStep::Tool;
        }
    }

    pub(super) fn note_denial(&mut self, call_id: &str) {
        if let Some(call) = self.calls.get(call_id) {
            call.was_denied = true;
        }
        self.last_step = LastStep::Denial;
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.cancel_at.into_iter().chain(self.check_at).min().filter(|_| self.ending.is_none())
    }
}

impl Client {
    pub(super) fn send_held_prompt(&mut self, now: Instant, effects: &mut Effects) {
        // A prompt during a turn would cancel that turn, or be refused.
        if !self.is_ready || self.turn.is_some() {
            return;
        }
        let Some((ticket, prompt)) = self.held.take() else {
            return;
        };
        effects.end_moment();
        self.tasks.forget_wakes();
        if let Err(fault) = self.check(&prompt) {
            let ending = Ending::failed(Basis::ERROR, Failure::Undelivered, fault.message);
            return effects.observe(Observation::PromptRefused(ticket, ending));
        }
        let command = slash_command(&prompt.text).map(|word| word.trim_start_matches('/').to_owned());
        let mut blocks = vec![ContentBlock::text(prompt.text)];
        for image in &prompt.images {
            blocks.push(ContentBlock::Image { data: image.base64(), mime_type: image.media_type().to_owned() });
        }
        let params = json!({ "sessionId": self.session_id, "prompt": blocks });
        self.request(Purpose::Prompt, "session/prompt", &params, effects);
        // The protocol has no receipt. Whatever follows, up to the reply, is this prompt's.
        effects.observe(Observation::PromptAccepted(ticket));
        self.begin(Turn { command, ..Turn::new(now) }, effects);
        if self.profile.may_drop_images && !prompt.images.is_empty() {
            let text = format!("{} leaves out images unless it knows that the model takes them", self.profile.name);
            effects.notice(NoticeKind::Warning, text);
        }
    }

    fn check(&self, prompt: &Prompt) -> Result<(), Fault> {
        if !prompt.images.is_empty() && !self.opening.takes_images {
            return Err(Fault::unsupported(self.profile.name, Feature::Images.description()));
        }
        if self.setup.interpret_prompts { Ok(()) } else { self.profile.check_literal(&prompt.text) }
    }

    fn begin(&mut self, turn: Turn, effects: &mut Effects) {
        self.turn = Some(turn);
        self.may_wake = true;
        if let Some(model) = &self.opening.model {
            effects.observe(Observation::Model(model.clone()));
        }
    }

    pub(super) fn begin_woken(&mut self, cause: Option<TaskId>, now: Instant, effects: &mut Effects) {
        effects.observe(Observation::TurnOpened { caused_by: cause.clone() });
        self.begin(Turn { is_woken: true, cause, ..Turn::new(now) }, effects);
        if self.tasks.any_is_open() {
            self.look_at_tasks(effects);
        }
    }

    /// Opens a turn for work that the agent has begun without saying so.
    pub(super) fn notice_work(&mut self, now: Instant, effects: &mut Effects) {
        let would_announce = matches!(self.profile.woken_turns, WokenTurns::Bracketed { .. });
        if self.turn.is_none() && self.may_wake && !would_announce {
            self.begin_woken(None, now, effects);
        }
    }

    /// Puts off the look for the end of a woken turn.
    pub(super) fn heard(&mut self, now: Instant) {
        if let Some(turn) = self.turn.as_mut().filter(|turn| turn.is_woken) {
            turn.check_at = match self.profile.woken_turns {
                WokenTurns::Bracketed { .. } => None,
                WokenTurns::Logged => now.checked_add(LOG_INTERVAL),
                WokenTurns::Unmarked => now.checked_add(self.setup.idle),
            };
        }
    }

    /// The agent asks leave for a turn of its own. If that has crossed a prompt, the agent asks again later.
    pub(super) fn wake_announced(&mut self, id: Option<Value>, params: &Value, now: Instant, effects: &mut Effects) {
        let is_accepted = self.is_ready && self.turn.is_none();
        if let Some(id) = id {
            effects.write(result_line(&id, &json!({ "accepted": is_accepted })));
        }
        if is_accepted {
            self.begin_woken(params["taskId"].as_str().map(|id| TaskId(id.to_owned())), now, effects);
        }
    }

    pub(super) fn interrupt(&mut self, now: Instant, effects: &mut Effects) {
        let Some(turn) = self.turn.as_mut().filter(|turn| turn.ending.is_none()) else {
            return;
        };
        let earliest = turn.began + EARLIEST_CANCEL;
        if turn.last_step == LastStep::Nothing && now < earliest {
            turn.cancel_at = Some(earliest);
        } else {
            self.cancel(now, effects);
        }
    }

    fn cancel(&mut self, now: Instant, effects: &mut Effects) {
        if let Some(turn) = &mut self.turn {
            turn.was_cancelled = true;
            turn.cancel_at = Some(now + CANCEL_INTERVAL);
            effects.write(notification_line("session/cancel", &json!({ "sessionId": self.session_id })));
        }
    }

    /// Sends a cancel that was waiting for a sign that the turn is under way.
    pub(super) fn release_cancel(&mut self, now: Instant, effects: &mut Effects) {
        if self.turn.as_ref().is_some_and(|turn| turn.cancel_at.is_some() && !turn.was_cancelled) {
            self.cancel(now, effects);
        }
    }

    pub(super) fn timeout(&mut self, now: Instant, effects: &mut Effects) {
        if self.tasks.next_look.is_some_and(|at| at <= now) {
            self.look_at_tasks(effects);
        }
        let Some(turn) = self.turn.as_mut().filter(|turn| turn.ending.is_none()) else {
            return;
        };
        let must_check = turn.check_at.take_if(|at| *at <= now).is_some();
        if turn.cancel_at.is_some_and(|at| at <= now) {
            self.cancel(now, effects);
        }
        if must_check {
            self.check_woken_turn(now, effects);
        }
    }
}
