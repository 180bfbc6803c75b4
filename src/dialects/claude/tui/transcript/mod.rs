//! Turns and tasks, as the transcript tells them. It has all the content and the true order, about 100 ms late.

mod commands;
mod endings;
mod messages;
mod prompts;
mod subagent_files;
mod subagents;
mod tasks;

use std::{
    collections::{BTreeSet, HashSet},
    time::{Duration, Instant},
};

use jiff::Timestamp;

use self::subagent_files::SubagentFiles;
pub(super) use self::{endings::unrecorded, prompts::TypedPrompt};
use super::{
    deltas::Deltas,
    entry::{Attachment, Entry, EntryKind, FailedServer},
    goal,
};
use crate::{
    dialects::{
        Effects,
        claude::{
            answer::Answer,
            content::{COMMAND, UsageCounter, halted},
            schedule::{Schedule, WakeSource},
            tools::{TodoList, Tools},
        },
    },
    messages::{Basis, Ending, Failure, NoticeKind, Observation, TaskId, ToolUse, json},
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
    pub(super) expected: Option<TypedPrompt>,
    /// Prompts that were typed, and whose turns were ended before Claude took them.
    withdrawn: Vec<String>,
    pub(super) turn: Option<TuiTurn>,
    /// The id of a prompt of Claude's own that a hook has told of, and the transcript has not yet.
    /// [`WITHDRAWN`] stands for one that we have blocked.
    pub(super) announced: Option<String>,
    /// The last turn's prompt. If that turn had no end marker, its entries may still trickle in.
    last_prompt_id: Option<String>,
    drops_stragglers: bool,
    pub(super) schedule: Schedule,
    pub(super) tools: Tools,
    pub(super) subagents: SubagentFiles,
    /// The latest API error that a hook has told of. A forked skill prints it as if it were its result.
    api_error: Option<commands::ReportedApiError>,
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

#[derive(Debug, Default)]
pub(super) struct TuiTurn {
    /// A hook has begun it. Until its own entry comes, what is read belongs to earlier turns.
    awaits_entry: bool,
    /// It is a local command, which has no end marker.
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
    usage_counter: UsageCounter,
    answer: Answer,
    /// The calls that have not returned, oldest first.
    pub(super) open_calls: Vec<ToolUse>,
    /// The calls that have passed their checks, until they return or are tied to a request.
    pub(super) running_calls: Vec<ToolUse>,
    /// The calls whose approval a hook has decided, until they are tied to a request.
    pub(super) decided_calls: Vec<ToolUse>,
}

impl Transcript {
    /// The next file may begin with a copy of what has been read.
    pub(super) fn leave_history_behind(&mut self) {
        let after_newest = self.newest.and_then(|time| time.checked_add(Duration::from_nanos(1)).ok());
        self.not_before = self.not_before.max(after_newest);
        self.has_open_goal = false;
        self.tools.todo_list = TodoList::default();
    }

    /// The running turn, if it is this prompt's.
    pub(super) fn turn_of(&mut self, prompt_id: &str) -> Option<&mut TuiTurn> {
        self.turn.as_mut().filter(|_| self.last_prompt_id.as_deref() == Some(prompt_id))
    }

    /// Whether a turn is running or about to.
    pub(super) fn is_busy(&self) -> bool {
        self.turn.is_some() || self.announced.is_some()
    }

    /// Takes a line of the transcript, or of a subagent's file.
    pub(super) fn read(&mut self, line: &[u8], now: Instant, effects: &mut Effects) {
        parse(line, effects, |entry, effects| {
            if entry.is_sidechain {
                self.subagent_line(entry, line, now, effects);
            } else if !self.is_history(&entry) && !self.hold(&entry, line, now, effects) {
                self.entry(entry, effects);
            }
        });
    }

    fn is_history(&self, entry: &Entry<'_>) -> bool {
        entry.time().is_some_and(|time| Some(time) < self.not_before)
    }

    fn entry(&mut self, mut entry: Entry<'_>, effects: &mut Effects) {
        if self.is_recording {
            entry.infer_origin();
        }
        let time = entry.time();
        if let Some(cwd) = entry.cwd.take() {
            self.tools.folders.cwd = cwd;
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
                if let Some(time) = fired {
                    self.schedule.fired(time, effects);
                }
            }
            EntryKind::QueueOperation => self.queue_operation(&entry, effects),
            EntryKind::System if entry.subtype == "informational" => self.informational(&entry, effects),
            // A command that passed the prompt hook, and then forked or failed.
            EntryKind::User if awaits_entry && entry.prompt_id == self.last_prompt_id && entry.is_command_caveat() => {
                if let Some(turn) = &mut self.turn {
                    turn.awaits_entry = false;
                    turn.ends_on_output = true;
                }
            }
            EntryKind::CallStarted => {
                if let Some(turn) = &mut self.turn {
                    turn.running_calls.extend(entry.started_call());
                }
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
                if let Some(turn) = self.turn.take() {
                    self.accept(turn, effects);
                }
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
                    turn.decided_calls.extend(turn.open_calls.iter().find(|call| call.tool_use_id == id).cloned());
                }
            }
            Some(Attachment::Rewrite(id, input)) => self.tools.hook_rewrote(&id, input),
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

    fn system(&mut self, entry: &Entry<'_>, effects: &mut Effects) {
        match entry.subtype.as_ref() {
            "turn_duration" => self.end_at_marker(entry, effects),
            "compact_boundary" if entry.compact_metadata.as_ref().is_some_and(|it| it.trigger == "manual") => {
                self.command_began(effects);
                if let Some(turn) = &mut self.turn {
                    turn.compacted = true;
                }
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

/// Gives a line's entry to `take`, or tells the client that it cannot be read.
fn parse(line: &[u8], effects: &mut Effects, mut take: impl FnMut(Entry<'_>, &mut Effects)) {
    if let Err(error) = json::read(line, |line| Entry::parse(line).map(|entry| take(entry, effects))) {
        effects.notice(NoticeKind::UnreadableLine, format!("a transcript line: {error}"));
    }
}
