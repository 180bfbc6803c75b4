//! Turns and tasks, as the transcript tells them. It has all the content and the true order, about 100 ms late.

mod commands;
mod endings;
mod tasks;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;

pub(super) use self::endings::unrecorded;
use super::{
    deltas::Deltas,
    entry::{Attachment, Entry, EntryKind, FailedServer},
    goal, prompt,
};
use crate::{
    dialects::{
        Effects,
        claude::{
            content::{COMMAND, Meter, StopReason, halted, note_continuation},
            notification::Origin,
            schedule::{Schedule, WakeSource},
        },
    },
    messages::{Basis, Content, Ending, Failure, NoticeKind, Observation, Resolution, TaskId, Ticket, ToolUse, json},
};

/// Our reason for blocking a withdrawn prompt, which Claude records.
pub(super) const WITHDRAWN: &str = "The host has withdrawn this prompt.";
const PLAN: &str = "plan";
/// How Claude begins to say that a turn ends with its goal unmet or unchecked.
const GOAL_LEFT_OPEN: [&str; 2] = ["Goal still active", "Goal paused"];

#[derive(Debug, Default)]
pub(super) struct Transcript {
    /// It is the record of a person's session, which any version of Claude may have written.
    pub(super) is_recording: bool,
    /// Older entries are history, which a fork copies into its new file.
    pub(super) not_before: Option<Timestamp>,
    newest: Option<Timestamp>,
    /// Whether text also comes in pieces.
    pub(super) streams: bool,
    pub(super) expected: Option<Expected>,
    /// Prompts that were typed, and whose turns were ended before Claude took them.
    withdrawn: Vec<String>,
    pub(super) turn: Option<Turn>,
    /// The id of a prompt of Claude's own that a hook has told of, and the transcript has not yet.
    /// [`WITHDRAWN`] stands for one that we have blocked.
    pub(super) announced: Option<String>,
    /// The last turn's prompt. If that turn had no end marker, its entries may still trickle in.
    last_prompt_id: Option<String>,
    drops_stragglers: bool,
    pub(super) schedule: Schedule,
    /// The latest that a hook has told of. A forked skill prints it as if it were its result.
    api_error: Option<commands::ApiError>,
    has_open_goal: bool,
    /// The tasks that have been launched and have not ended.
    live_tasks: BTreeSet<TaskId>,
    /// The subagents that the model has stopped, which their notifications call killed.
    stopped: HashSet<TaskId>,
    /// The permission mode that leaving plan mode returns to.
    mode_outside_plan: Option<String>,
    /// A usage limit has ended a turn, so Claude will ask in a dialog what to do about it.
    pub(super) offers_limit_options: bool,
    /// When that limit resets.
    resets_at: Option<u64>,
    /// The MCP servers whose failure the client has been told of.
    failed_servers: HashSet<String>,
}

/// A prompt that has been typed, and whose turn has not begun.
#[derive(Debug)]
pub(super) struct Expected {
    pub(super) ticket: Ticket,
    pub(super) text: String,
    prompt_id: Option<String>,
    /// What Claude said about it, if it is going nowhere.
    pub(super) complaint: Option<String>,
    /// It has left the composer, so Claude may be acting on it.
    pub(super) is_taken: bool,
}

#[derive(Debug, Default)]
pub(super) struct Turn {
    /// Begun by its hook. Until its own entry comes, what is read belongs to earlier turns.
    awaits_entry: bool,
    /// A local command.
    ends_on_output: bool,
    /// The text of a command that is built into Claude, and so is no skill.
    built_in: Option<String>,
    compacted: bool,
    /// We have pressed Esc on a dialog.
    met_dialog: bool,
    /// What its command printed after that.
    printed: String,
    began: Option<Timestamp>,
    pub(super) has_output: bool,
    pub(super) deltas: Deltas,
    /// The last thing that the model did was to finish its answer.
    pub(super) answered: bool,
    /// Why the model's last reply stopped.
    stop_reason: Option<String>,
    pub(super) interrupted: bool,
    /// How it ends unless the model goes on: a hook has stopped it, or its goal is not met.
    halt: Option<Ending>,
    /// It was begun by a prompt that we delivered.
    is_ours: bool,
    meter: Meter,
    pub(super) open_calls: HashMap<String, ToolUse>,
    /// Those that have passed their checks, until they return or are tied to a request.
    pub(super) running_calls: Vec<ToolUse>,
    /// Those whose approval a hook has decided, until they are tied to a request.
    pub(super) decided_calls: Vec<ToolUse>,
}

impl Transcript {
    pub(super) fn expect(&mut self, ticket: Ticket, text: String) {
        self.expected = Some(Expected { ticket, text, prompt_id: None, complaint: None, is_taken: false });
    }

    /// The next file may begin with a copy of what has been read.
    pub(super) fn leave_history_behind(&mut self) {
        let after_newest = self.newest.and_then(|time| time.checked_add(Duration::from_nanos(1)).ok());
        self.not_before = self.not_before.max(after_newest);
        self.has_open_goal = false;
    }

    /// Gives up on the typed prompt. Returns whether its turn has begun meanwhile.
    pub(super) fn withdraw(&mut self) -> bool {
        self.withdrawn.extend(self.expected.take().map(|expected| expected.text));
        self.turn.as_ref().is_some_and(|turn| turn.is_ours)
    }

    /// A client may send the same text again, and one of the two should run.
    pub(super) fn is_withdrawn(&self, text: &str) -> bool {
        self.withdrawn.iter().any(|withdrawn| prompt::is_same(withdrawn, text)) && !self.is_expected(text)
    }

    /// Claude appends a blocked prompt to the composer, where the next may be waiting. Gives that one back if so.
    pub(super) fn take_spoiled(&mut self, text: &str) -> Option<Expected> {
        let has_tail = |rest: &str| self.withdrawn.iter().any(|withdrawn| rest.ends_with(withdrawn));
        self.expected.take_if(|expected| text.strip_prefix(&expected.text).is_some_and(has_tail))
    }

    /// The running turn, if it is this prompt's.
    pub(super) fn turn_of(&mut self, prompt_id: &str) -> Option<&mut Turn> {
        self.turn.as_mut().filter(|_| self.last_prompt_id.as_deref() == Some(prompt_id))
    }

    /// Whether a turn is running or about to.
    pub(super) fn is_busy(&self) -> bool {
        self.turn.is_some() || self.announced.is_some()
    }

    /// Takes a hook's word that Claude has accepted a prompt, which comes well before the entry.
    pub(super) fn receipt(&mut self, prompt_id: String, text: &str, effects: &mut Effects) {
        let is_busy = self.is_busy();
        match self.expected.as_mut().filter(|expected| prompt::is_same(&expected.text, text)) {
            Some(expected) => {
                if expected.text.trim() != text.trim() {
                    effects.notice(
                        NoticeKind::Warning,
                        "Claude changed whitespace, escapes or invisible characters in the prompt",
                    );
                }
                expected.prompt_id = Some(prompt_id.clone());
                if !is_busy {
                    self.accept(Turn { awaits_entry: true, ..Turn::default() }, effects);
                    self.last_prompt_id = Some(prompt_id);
                }
            }
            None if self.last_prompt_id.as_ref() != Some(&prompt_id) => self.announced = Some(prompt_id),
            None => {}
        }
    }

    pub(super) fn refuse(&mut self, ending: Ending, effects: &mut Effects) {
        if let Some(expected) = self.expected.take() {
            effects.observe(Observation::PromptRefused(expected.ticket, ending));
        }
    }

    /// Ends the typed prompt, and keeps Claude from starting on it later.
    pub(super) fn abandon(&mut self, ending: Ending, effects: &mut Effects) {
        self.withdrawn.extend(self.expected.as_ref().map(|expected| expected.text.clone()));
        self.refuse(ending, effects);
    }

    pub(super) fn read(&mut self, line: &[u8], effects: &mut Effects) {
        if let Err(error) = json::read(line, |line| Entry::parse(line).map(|entry| self.entry(entry, effects))) {
            effects.notice(NoticeKind::UnreadableLine, format!("a transcript line: {error}"));
        }
    }

    fn entry(&mut self, mut entry: Entry<'_>, effects: &mut Effects) {
        if self.is_recording {
            entry.infer_origin();
        }
        let time = entry.time();
        if entry.is_sidechain || self.not_before.zip(time).is_some_and(|(start, time)| time < start) {
            return;
        }
        self.newest = self.newest.max(time);
        if entry.permission_mode.as_ref().is_some_and(|mode| mode != PLAN) {
            self.mode_outside_plan.clone_from(&entry.permission_mode);
        }
        let awaits_entry = self.turn.as_ref().is_some_and(|turn| turn.awaits_entry);
        match entry.kind {
            _ if entry.is_prompt() => {
                let fired = time.filter(|_| entry.wakeup_source == Some(WakeSource::Schedule));
                self.prompt(entry, time, effects);
                fired.into_iter().for_each(|time| self.schedule.fired(time, effects));
            }
            EntryKind::QueueOperation => self.queue_operation(&entry, effects),
            EntryKind::System if entry.subtype == "informational" => self.informational(&entry, effects),
            // A command that passed the prompt hook, and then forked or failed.
            EntryKind::User if awaits_entry && entry.prompt_id == self.last_prompt_id && entry.is_command_caveat() => {
                self.turn.iter_mut().for_each(|turn| (turn.awaits_entry, turn.ends_on_output) = (false, true));
            }
            EntryKind::CallStarted => {
                self.turn.iter_mut().for_each(|turn| turn.running_calls.extend(entry.started_call()))
            }
            // `/goal` records its goal ahead of its prompt.
            EntryKind::Attachment if awaits_entry => {
                if let Some(Attachment::Goal(status)) = entry.attachment() {
                    self.has_open_goal = status.is_open();
                }
            }
            _ if awaits_entry => {}
            EntryKind::User => self.user(entry, effects),
            EntryKind::Assistant => self.assistant(entry, effects),
            EntryKind::System => self.system(&entry, effects),
            EntryKind::Attachment => self.attachment(&entry, effects),
            EntryKind::Other => {}
        }
    }

    fn attachment(&mut self, entry: &Entry<'_>, effects: &mut Effects) {
        match entry.attachment() {
            Some(Attachment::Absorbed(prompt)) if self.is_expected(prompt.first_text()) => {
                self.turn.take().into_iter().for_each(|turn| self.accept(turn, effects));
            }
            Some(Attachment::PlanEntered) => effects.observe(Observation::PermissionMode(PLAN.to_owned())),
            Some(Attachment::PlanLeft) => {
                effects.observe(Observation::PermissionMode(
                    self.mode_outside_plan.as_deref().unwrap_or("manual").to_owned(),
                ));
            }
            // A Stop hook says the same after a complete answer.
            Some(Attachment::Halt(reason)) => {
                if let Some(turn) = self.turn.as_mut().filter(|turn| !turn.answered) {
                    turn.halt = Some(halted(reason));
                }
            }
            Some(Attachment::HookMessage(message)) => effects.notice(NoticeKind::Warning, message.content),
            Some(Attachment::Goal(status)) => {
                self.has_open_goal = status.is_open();
                if let Some((turn, failure)) = self.turn.as_mut().zip(status.failure()) {
                    turn.halt = Some(failure);
                }
            }
            Some(Attachment::ApprovalDecided(id)) => {
                if let Some(turn) = &mut self.turn {
                    turn.decided_calls.extend(turn.open_calls.get(&id).cloned());
                }
            }
            Some(Attachment::FailedServers(servers)) => self.report_failed_servers(servers, effects),
            _ => {}
        }
    }

    fn report_failed_servers(&mut self, servers: Vec<FailedServer>, effects: &mut Effects) {
        for FailedServer { name } in servers {
            if self.failed_servers.insert(name.clone()) {
                effects.notice(NoticeKind::Warning, format!("the MCP server '{name}' failed to start"));
            }
        }
    }

    pub(super) fn is_expected(&self, text: &str) -> bool {
        self.expected.as_ref().is_some_and(|expected| prompt::is_same(&expected.text, text))
    }

    fn accept(&mut self, turn: Turn, effects: &mut Effects) {
        if let Some(expected) = self.expected.take() {
            // Claude takes prompts in order, so only a copy of this one can still come.
            self.withdrawn.retain(|withdrawn| prompt::is_same(withdrawn, &expected.text));
            self.turn = Some(Turn { is_ours: true, ..turn });
            effects.observe(Observation::PromptAccepted(expected.ticket));
        }
    }

    fn prompt(&mut self, entry: Entry<'_>, began: Option<Timestamp>, effects: &mut Effects) {
        let text = entry.message.content.first_text();
        let id = entry.turn_prompt_id.clone().or_else(|| entry.prompt_id.clone());
        let is_typed = matches!(entry.origin, None | Some(Origin::Human));
        let notification = self.notification(text).filter(|_| matches!(entry.origin, Some(Origin::TaskNotification)));
        if let Some(ended) = notification.as_ref().and_then(|notification| notification.ending(false)) {
            effects.observe(ended);
        }
        self.announced.take_if(|announced| id.as_ref() == Some(announced));
        if entry.queue_transcript_only {
            return;
        }

        if id.is_some() && id == self.last_prompt_id {
            if let Some(turn) = self.turn.as_mut().filter(|turn| turn.awaits_entry) {
                (turn.awaits_entry, turn.began) = (false, began);
            }
            return;
        }
        // Without hooks there is no id to go by, and a command's entry has only its expansion.
        let is_ours = is_typed
            && self.expected.as_ref().is_some_and(|expected| match &expected.prompt_id {
                Some(known) => id.as_ref() == Some(known) || self.is_expected(text),
                None => self.is_expected(text) || self.expects_command(),
            });
        match &self.turn {
            Some(turn) if turn.awaits_entry && is_typed => return,
            // Several queued prompts can open one turn together.
            Some(turn) if !(turn.has_output || turn.interrupted || turn.awaits_entry || is_typed) => return,
            Some(turn) if !turn.has_output && is_ours => {}
            Some(_) => self.end_without_marker(Basis("fallback:superseded"), effects),
            None => {}
        }
        (self.last_prompt_id, self.drops_stragglers) = (id, false);
        // A skill that forks leaves only its own name, and then its output.
        let is_fork = entry.turn_prompt_id.is_none() && is_typed && prompt::is_command(text);
        let turn = Turn { began, ends_on_output: is_fork, ..Turn::default() };
        if is_ours {
            self.accept(turn, effects);
        } else {
            // With hooks off nothing has blocked it, so the safety net for a cancel presses Esc.
            self.turn = Some(Turn { interrupted: is_typed && self.is_withdrawn(text), ..turn });
            effects.observe(Observation::TurnOpened { caused_by: notification.map(|notification| notification.task) });
        }
    }

    fn informational(&mut self, entry: &Entry<'_>, effects: &mut Effects) {
        let text = entry.content.first_text();
        if text.contains(WITHDRAWN) {
            self.announced.take_if(|announced| announced == WITHDRAWN);
            return;
        }
        let undelivered = |basis| Ending::failed(basis, Failure::Undelivered, text);
        if self.expects_command() && text.starts_with("Unknown command") {
            self.refuse(undelivered(COMMAND), effects);
        } else if entry.prevent_continuation && self.turn.as_ref().is_some_and(|turn| !turn.has_output) {
            self.end(undelivered(Basis::BLOCKED), effects);
        } else if entry.prevent_continuation && self.turn.is_none() && self.announced.is_some() {
            // A hook of the user's has blocked a prompt of Claude's own.
            self.announced = None;
        } else if GOAL_LEFT_OPEN.iter().any(|words| text.starts_with(words)) {
            if let Some(turn) = &mut self.turn {
                turn.halt.get_or_insert_with(|| goal::unmet(text));
            }
        } else if entry.level == "warning" && self.turn.as_ref().is_some_and(|turn| turn.has_output) {
            effects.notice(NoticeKind::Warning, text);
        } else if let Some(expected) = self.expected.as_mut().filter(|_| entry.level != "notice") {
            expected.complaint = Some(text.to_owned());
        }
    }

    fn user(&mut self, entry: Entry<'_>, effects: &mut Effects) {
        let text = entry.message.content.first_text();
        if text.starts_with("[Request interrupted by user") && !entry.is_meta {
            return self.end_at_interruption(effects);
        }
        if entry.is_meta {
            note_continuation(text, effects);
        }
        // A Stop hook has sent the model back to work.
        if let Some(turn) = self.turn.as_mut().filter(|_| text.starts_with("Stop hook feedback")) {
            turn.answered = false;
        }
        self.command_output(text, effects);
        let mut outcome = Some(entry.tool_outcome());
        let was_denied = entry.tool_denial_kind.is_some();
        for content in entry.message.content.into_content() {
            let Content::ToolResult(result) = &content else {
                continue;
            };
            let call = self.turn.as_mut().and_then(|turn| {
                turn.running_calls.retain(|call| call.tool_use_id != result.tool_use_id);
                turn.open_calls.remove(&result.tool_use_id)
            });
            let (tool, input) = call.map(|call| (call.tool, call.input)).unwrap_or_default();
            self.schedule.tool_returned(&tool, result, entry.tool_use_result, effects);
            let outcome = outcome.take().filter(|_| !result.is_error).unwrap_or_default();
            self.task_in_result(&tool, &input, result, &outcome, effects);
            if was_denied && self.turn.as_ref().is_some_and(|turn| !turn.interrupted) {
                effects.observe(Observation::Denied(tool));
            }
            // A question is known by its call, and its result is the proof that the answer arrived.
            let reason = if result.is_error { Resolution::Error } else { Resolution::Answered };
            effects.observe(Observation::InputClosed { key: result.tool_use_id.clone(), reason });
            effects.observe(Observation::Content(content));
        }
    }

    fn assistant(&mut self, entry: Entry<'_>, effects: &mut Effects) {
        if entry.is_api_error_message {
            return self.end_at_api_error(&entry, effects);
        }
        let message = entry.message;
        if message.is_synthetic() || (self.turn.is_none() && self.drops_stragglers) {
            return;
        }
        let turn = self.turn.get_or_insert_with(|| {
            effects.observe(Observation::TurnOpened { caused_by: None });
            Turn::default()
        });
        self.resets_at = None;
        turn.has_output = true;
        turn.halt = None;
        turn.stop_reason.clone_from(&message.stop_reason);
        turn.answered = match message.stop_reason.as_deref() {
            Some(reason) => matches!(reason.parse(), Ok(StopReason::EndTurn | StopReason::StopSequence)),
            // An older Claude records a block before it knows why the reply stops. Text that nothing follows is the answer.
            None => self.is_recording && !entry.is_aborted_mid_stream && message.content.ends_with_text(),
        };
        effects.observe(Observation::Used(turn.meter.read(&message)));
        message.model.into_iter().for_each(|model| effects.observe(Observation::Model(model)));
        for content in message.content.into_content() {
            match &content {
                Content::ToolUse(call) => _ = turn.open_calls.insert(call.tool_use_id.clone(), ToolUse::clone(call)),
                Content::Text(block) if self.streams => turn.deltas.complete(block, effects),
                _ => {}
            }
            effects.observe(Observation::Content(content));
        }
    }

    fn system(&mut self, entry: &Entry<'_>, effects: &mut Effects) {
        match entry.subtype.as_ref() {
            "turn_duration" => self.end_at_marker(entry, effects),
            "compact_boundary" if entry.compact_metadata.as_ref().is_some_and(|it| it.trigger == "manual") => {
                self.command_began(effects);
                self.turn.iter_mut().for_each(|turn| turn.compacted = true);
            }
            "compact_boundary" => effects.notice(NoticeKind::Compacted, "Claude compacted the conversation"),
            "model_fallback" | "model_refusal_fallback" => {
                effects.notice(NoticeKind::ModelFallback, entry.content.first_text())
            }
            "local_command" => self.command_output(entry.content.first_text(), effects),
            _ => effects.observe(Observation::Activity),
        }
    }
}
