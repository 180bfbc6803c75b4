//! How a turn ends. `end_turn` alone proves no success, so it is weighed against what the turn has shown.

use std::time::Instant;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Client, Response, describe,
    turn::{LastStep, Turn},
    updates::{ERROR_REMARK, report_remark},
};
use crate::{
    dialects::{
        Effect, Effects,
        acp::{
            profile::{LogEntry, WokenTurns},
            protocol::{PromptResponse, RpcError, StopReason, payload},
            task_list::TaskSource,
        },
    },
    messages::{Basis, Ending, Failure, Observation, json},
};

/// Agents give the same ending for a reply that the output limit has cut, though the protocol has another.
const END_TURN_OR_CUT: Basis = Basis("marker:end_turn_or_cut");
const STOP_REASON: Basis = Basis("marker:stop_reason");
const API_ERROR: Basis = Basis("marker:api_error");
const IDLE: Basis = Basis("fallback:idle");

/// Qwen sends this and the hook's reason as if the model had written them.
const QWENS_BLOCKED_PROMPT: &str = "\u{2717} **UserPromptSubmit blocked**: ";

impl Client {
    pub(super) fn prompt_answered(&mut self, response: Response<'_>, effects: &mut Effects) {
        let reply = match response.map(payload::<PromptResponse>) {
            Ok(Ok(reply)) => reply,
            Ok(Err(error)) => {
                let text = format!("{}'s reply to the prompt could not be read: {error}", self.profile.name);
                return self.end(Ending::failed(Basis::ERROR, Failure::Halted, text), effects);
            }
            Err(error) => return self.end(self.api_error(error.code, describe(&error)), effects),
        };
        if let Some(tokens) = reply.usage {
            self.reply_counted(tokens, effects);
        }
        if let Some(turn) = &mut self.turn
            && reply.stop_reason == StopReason::EndTurn
            && !turn.removed_remarks.is_empty()
        {
            turn.awaits_log = true;
            if self.read_log(effects) {
                return;
            }
        }
        self.stopped(reply.stop_reason, effects);
    }

    pub(super) fn wake_ended(&mut self, params: Option<&RawValue>, effects: &mut Effects) {
        #[derive(Deserialize)]
        struct Ended {
            reason: StopReason,
        }
        if self.turn.as_ref().is_some_and(|turn| turn.is_woken) {
            let reason = payload(params).map_or(StopReason::Unknown(String::new()), |Ended { reason }| reason);
            self.stopped(reason, effects);
        }
    }

    fn stopped(&mut self, reason: StopReason, effects: &mut Effects) {
        let Some(turn) = &mut self.turn else {
            return;
        };
        let name = self.profile.name;
        let failed = |failure, text: &str| Ending::failed(STOP_REASON, failure, text);
        let ending = match reason {
            StopReason::EndTurn => match turn.remark.take_if(|remark| remark.starts_with(ERROR_REMARK)) {
                Some(error) => self.api_error(0, error.trim_start_matches(ERROR_REMARK).to_owned()),
                None => judge(turn, name, &self.commands),
            },
            StopReason::Cancelled => Ending::cancelled(Basis::INTERRUPTED),
            StopReason::MaxTokens => failed(Failure::Api, "the reply was cut at the model's token limit"),
            StopReason::MaxTurnRequests => failed(Failure::TurnLimit, "the agent's limit on model turns was reached"),
            StopReason::Refusal => failed(Failure::Halted, "the model refused to go on, or a hook blocked the prompt"),
            StopReason::Unknown(reason) => {
                failed(Failure::Halted, &format!("{name} ended the turn for the unknown reason {reason:?}"))
            }
        };
        self.end(ending, effects);
    }

    /// Agents give the HTTP status as the code, as the first word of the text, or not at all.
    fn api_error(&self, code: i64, text: String) -> Ending {
        let has_status = |status: i64| {
            let forms = [format!(": {status} "), format!("HTTP {status}"), format!("Last error: {status}")];
            code == status || text.starts_with(&format!("{status} ")) || forms.iter().any(|form| text.contains(form))
        };
        if code == RpcError::AUTH_REQUIRED || has_status(401) {
            return Ending::failed(API_ERROR, Failure::Rejected, format!("{text}; {}", self.profile.login_hint));
        }
        let failure = if has_status(429) || has_status(402) { Failure::Exhausted } else { Failure::Api };
        Ending::failed(API_ERROR, failure, text)
    }

    pub(super) fn check_woken_turn(&mut self, now: Instant, effects: &mut Effects) {
        if self.profile.woken_turns == WokenTurns::Logged && self.read_log(effects) {
            return;
        }
        if self.turn.as_ref().is_some_and(|turn| turn.calls.any_is_open() && !turn.was_cancelled) {
            return self.heard(now);
        }
        let text = format!("{} began a turn by itself and went silent, without saying how it ended", self.profile.name);
        self.end(Ending::failed(IDLE, Failure::Stalled, text), effects);
    }

    /// Asks for the end of the agent's log. It gives false if there is none to ask for.
    pub(super) fn read_log(&mut self, effects: &mut Effects) -> bool {
        let (Some(log), Some(home)) = (self.profile.log, (self.profile.home)(&self.setup.env)) else {
            return false;
        };
        let folder = (self.profile.conversation_files)(&home, &self.setup.cwd, &self.session_id).folder;
        self.tasks.open_looks += 1;
        effects.request(Effect::ReadEnd(folder.join(log.file)));
        true
    }

    pub(super) fn log_read(&mut self, lines: &[u8], now: Instant, effects: &mut Effects) {
        // A look at the tasks may have been made before the turn's last words.
        let is_wanted = |turn: &Turn| turn.awaits_log || (turn.is_woken && turn.check_at.is_none());
        let seeks_ending = self.turn.as_ref().is_some_and(|turn| turn.ending.is_none() && is_wanted(turn));
        match self.profile.tasks {
            // A log that cannot be read comes empty.
            TaskSource::Log { read } => self.list_answered((!lines.is_empty()).then(|| read(lines)), now, effects),
            _ => self.looked(None, now, effects),
        }
        if seeks_ending {
            effects.end_moment();
            self.find_ending(lines, now, effects);
        }
    }

    fn find_ending(&mut self, lines: &[u8], now: Instant, effects: &mut Effects) {
        let (Some(log), Some(turn)) = (self.profile.log, &mut self.turn) else {
            return;
        };
        let last = lines.rsplit(|byte| *byte == b'\n').find_map(|line| (log.read_line)(&json::parse(line).ok()?));
        if turn.awaits_log {
            // The model itself has written what looked like the agent's remark.
            if let Some(LogEntry::Said(text)) = last
                && turn.removed_remarks.iter().any(|remark| text.contains(remark))
            {
                turn.remark.take_if(|remark| text.contains(remark.as_str()));
                if turn.block.is_thought {
                    turn.block.close(effects);
                }
                turn.block.text = text;
                turn.last_step = LastStep::Text;
            }
            return self.stopped(StopReason::EndTurn, effects);
        }
        match last {
            Some(LogEntry::Completed) => self.stopped(StopReason::EndTurn, effects),
            Some(LogEntry::Cancelled) => self.stopped(StopReason::Cancelled, effects),
            Some(LogEntry::Failed(error)) => self.end(self.api_error(0, error), effects),
            Some(LogEntry::Began | LogEntry::Said(_)) | None => self.heard(now),
        }
    }

    /// Reports what is still open of the turn's text and calls.
    pub(super) fn close_output(&mut self, effects: &mut Effects) {
        if let Some(turn) = &mut self.turn {
            turn.block.close(effects);
            if let Some(remark) = turn.remark.take() {
                report_remark(remark, effects);
            }
        }
        self.close_calls(effects);
    }

    fn end(&mut self, ending: Ending, effects: &mut Effects) {
        if self.may_leave_tasks() {
            self.look_at_tasks(effects);
        }
        match &mut self.turn {
            Some(turn) if self.tasks.open_looks > 0 => turn.ending = Some(ending),
            _ => self.report_ending(ending, effects),
        }
    }

    /// Ends a turn that has waited for a look, and goes on with what the agent has said meanwhile.
    pub(super) fn end_after_look(&mut self, now: Instant, effects: &mut Effects) {
        let Some(ending) = self.turn.as_mut().and_then(|turn| turn.ending.take()) else {
            return;
        };
        effects.end_moment();
        self.report_ending(ending, effects);
        for line in std::mem::take(&mut self.held_lines) {
            effects.end_moment();
            self.line(&line, now, effects);
        }
    }

    pub(super) fn report_ending(&mut self, ending: Ending, effects: &mut Effects) {
        self.close_output(effects);
        self.close_requests(effects);
        let Some(turn) = self.turn.take() else {
            return;
        };
        // After a cancel, an agent may give any ending for work that it has cut short.
        let ending = if turn.was_cancelled { Ending::cancelled(Basis::INTERRUPTED) } else { ending };
        self.may_wake = !turn.was_cancelled || self.profile.woken_turns == WokenTurns::Logged;
        effects.observe(Observation::TurnEnded(ending));
    }
}

/// The ending of a turn for which the agent has given `end_turn`.
fn judge(turn: &Turn, name: &str, commands: &[String]) -> Ending {
    // A command need not have a reply, but OpenCode also says nothing to one that it lacks. It does not list `compact`.
    let is_command = turn.command.as_ref().is_some_and(|command| command == "compact" || commands.contains(command));
    if let Some(reason) = turn.block.text.strip_prefix(QWENS_BLOCKED_PROMPT) {
        return Ending::failed(Basis::BLOCKED, Failure::Halted, format!("a hook blocked the prompt: {reason}"));
    }
    match turn.last_step {
        LastStep::Denial => {
            let text = format!("{name} ends its turn when a tool is denied, so the model did not finish");
            Ending::failed(Basis::BLOCKED, Failure::Halted, text)
        }
        LastStep::Nothing | LastStep::Thought if !is_command => {
            let text =
                format!("{name} ended the turn without a reply: the model gave none, or a hook or filter stopped it");
            Ending::failed(STOP_REASON, Failure::Halted, text)
        }
        _ => Ending::success(END_TURN_OR_CUT),
    }
}
