//! Claude Code's terminal interface.
//!
//! Four sources make up the picture. The [`transcript`] has the content and the ends of turns. [`hooks`] confirm a
//! prompt at once and carry requests. The terminal and a [`status`] file give the [`mood`], which matters where the
//! transcript is silent: at start-up, after a cancel, and in dialogs. The [`typist`] puts prompts in.

mod deltas;
mod entry;
mod goal;
mod hooks;
mod keybindings;
mod launch;
mod mood;
mod prompt;
mod recorded;
mod safety_nets;
mod screen;
mod status;
mod tool_outcome;
mod transcript;
mod typist;

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use jiff::Timestamp;
use serde_json::json;

pub use self::recorded::replay_transcript;
use self::{
    hooks::{Hook, HookEvent, Requests},
    mood::{Mood, Moods, Report},
    safety_nets::Nets,
    screen::Screen,
    status::Status,
    transcript::{Transcript, WITHDRAWN},
    typist::Typist,
};
pub(super) use self::{launch::plan, prompt::Composer};
use super::{launch::startup_failure, profile::Profile, schedule::Schedule};
use crate::{
    dialects::{Call, CallId, Dialect, Effect, Effects, Exit, Input},
    messages::Timeouts,
    messages::{Action, ErrorCode, Fault, NoticeKind, Observation, json},
};

/// Esc in the keyboard protocol's spelling. After a bare ESC, Claude waits to see whether a sequence follows.
const ESCAPE: &[u8] = b"\x1b[27u";

struct Setup {
    session_id: String,
    /// The file, and how much of it is history.
    transcript: (PathBuf, u64),
    profile: Profile,
    launched: Timestamp,
    project_trusted: bool,
    takes_input: bool,
    deltas: bool,
    timeouts: Timeouts,
}

struct Tui {
    setup: Setup,
    pid: u32,
    is_ready: bool,
    /// What the tracker was last told by [`Observation::Busy`].
    is_busy: bool,
    is_restarting: bool,
    /// Only a command takes Claude to another conversation.
    last_typed_a_command: bool,
    /// Our hook has run at the start of a conversation.
    has_session_hook: bool,
    status: Status,
    screen: Screen,
    moods: Moods,
    transcript: Transcript,
    requests: Requests,
    typist: Option<Typist>,
    /// It is pressed only while Claude works. At rest, a second one would open the rewind dialog.
    owes_escape: bool,
    nets: Nets,
}

impl Dialect for Tui {
    fn handle_input(&mut self, input: Input<'_>, now: Instant, effects: &mut Effects) {
        match input {
            Input::Started { pid } => self.started(pid, now, effects),
            Input::Line(line) => {
                self.nets.last_entry = Some(now);
                self.transcript.read(line, effects);
            }
            Input::Terminal(bytes) => self.terminal(bytes, now, effects),
            Input::Snapshot(bytes) => {
                // A file that is half written is given again when it is whole.
                if let Ok(file) = json::parse(bytes) {
                    self.read_status(file, now, effects);
                }
            }
            Input::Call(id, Call::Hook { payload }) => self.hook(id, payload, now, effects),
            Input::Call(id, Call::Editor { file, session_leader }) => {
                self.editor(id, file, *session_leader, now, effects)
            }
            Input::CallEnded { id, delivered } => {
                self.typist.iter_mut().for_each(|typist| typist.call_ended(id, delivered));
                self.requests.call_ended(id, delivered, now, effects);
            }
            Input::Timeout => self.timeout(now, effects),
            Input::Exited(exit) => return effects.observe(Observation::Failed(self.exited(exit))),
        }
        self.advance(now, effects);
    }

    fn handle_action(&mut self, action: Action, now: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, prompt) => {
                self.nets.has_seen_composer =
                    prompt::is_command(&prompt.text) && self.screen.composer_has_text().is_some();
                self.typist = Some(Typist::new(ticket, prompt.text));
            }
            Action::Withdraw => {
                if self.typist.take().is_none() && self.transcript.withdraw() {
                    self.interrupt(now, effects);
                }
            }
            Action::Interrupt { .. } => self.interrupt(now, effects),
            Action::Resolve { key, decision } => self.requests.resolve(&key, &decision, effects),
            Action::StopTask(_) => {}
        }
        self.advance(now, effects);
    }

    fn deadline(&self) -> Option<Instant> {
        self.next_due().map(|(at, _)| at)
    }
}

impl Tui {
    fn new(setup: Setup, schedule: Schedule) -> Self {
        let mut transcript = Transcript::default();
        (transcript.not_before, transcript.streams) = (Some(setup.launched), setup.deltas);
        transcript.schedule = schedule;
        Self {
            setup,
            pid: 0,
            is_ready: false,
            is_busy: false,
            is_restarting: false,
            last_typed_a_command: false,
            has_session_hook: false,
            status: Status::default(),
            screen: Screen::new(),
            moods: Moods::default(),
            transcript,
            requests: Requests::default(),
            typist: None,
            owes_escape: false,
            nets: Nets::default(),
        }
    }

    fn started(&mut self, pid: u32, now: Instant, effects: &mut Effects) {
        (self.pid, self.nets.last_look) = (pid, Some(now));
        let (file, history) = self.setup.transcript.clone();
        effects.request(Effect::Follow(file, history));
        effects.request(Effect::Watch(self.setup.profile.status_file(pid)));
    }

    fn ready(&mut self, effects: &mut Effects) {
        if !std::mem::replace(&mut self.is_ready, true) {
            self.transcript.schedule.report(effects);
            // Behind a launcher, Claude's pid is not the one that we know.
            if !self.status.is_found() {
                effects.request(Effect::WatchHolding(format!("\"{}\"", self.setup.session_id)));
            }
            let Setup { ref session_id, project_trusted, .. } = self.setup;
            effects.observe(Observation::Ready { session_id: session_id.clone(), project_trusted });
        }
    }

    fn terminal(&mut self, bytes: &[u8], now: Instant, effects: &mut Effects) {
        self.nets.last_byte = Some(now);
        let signals = self.screen.feed(bytes);
        if !signals.replies.is_empty() {
            effects.write(signals.replies);
        }
        for report in signals.reports {
            self.terminal_report(report, now, effects);
        }
        if self.moods.screen.mood().is_some() && self.screen.composer_has_text().is_some() {
            self.moods.screen.note(None, now);
        }
        if let Some(typist) = self.typist.as_mut().filter(|_| signals.keyboard_taken) {
            typist.keyboard_taken();
        }
    }

    fn terminal_report(&mut self, report: Report, now: Instant, effects: &mut Effects) {
        match report {
            Report::Mood(mood) => {
                self.moods.terminal.note(Some(mood), now);
                if mood == Mood::Resting {
                    self.ready(effects);
                    if std::mem::take(&mut self.is_restarting) {
                        self.transcript.restarted(effects);
                    }
                }
            }
            Report::Leaving if self.is_ready => {
                self.is_restarting = true;
                self.moods.tasks.clear();
                self.moods.terminal.note(Some(Mood::Working), now);
            }
            Report::Leaving => {}
            Report::TaskListed(id) => _ = self.moods.tasks.insert(id),
            Report::TaskCleared(id) => _ = self.moods.tasks.remove(&id),
        }
    }

    fn hook(&mut self, id: CallId, payload: &str, now: Instant, effects: &mut Effects) {
        let mut hook: Hook = match json::parse(payload.as_bytes()) {
            Ok(hook) => hook,
            Err(error) => {
                effects.notice(NoticeKind::UnreadableLine, format!("a hook's input: {error}"));
                return effects.request(Effect::Reply(id, None));
            }
        };
        self.nets.last_entry = Some(now);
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
            HookEvent::StopFailure => self.transcript.api_failed(hook.error, hook.last_assistant_message),
            _ if hook.agent_id.is_some() => {}
            HookEvent::UserPromptSubmit => {
                if self.turn_away_withdrawn(&hook.prompt) {
                    // Nothing is typed until Claude has recorded the block, and so is done with the composer.
                    self.transcript.announced = Some(WITHDRAWN.to_owned());
                    let block = json!({ "decision": "block", "reason": WITHDRAWN });
                    return effects.request(Effect::Reply(id, Some(block.to_string())));
                }
                hook.transcript_path.take().into_iter().for_each(|file| self.follow(file, effects));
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
        self.typist = Some(Typist::new(spoiled.ticket, spoiled.text));
        true
    }

    /// Tools inherit `VISUAL`. They run in sessions of their own, and edit other files than Claude's.
    fn editor(&mut self, id: CallId, file: &Path, session_leader: u32, now: Instant, effects: &mut Effects) {
        let is_composer = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"claude-prompt-"));
        let typist = self.typist.as_mut().filter(|_| is_composer && session_leader == self.pid);
        if !typist.is_some_and(|typist| typist.editor_called(id, now, effects)) {
            effects.request(Effect::Reply(id, None));
        }
    }

    fn interrupt(&mut self, now: Instant, effects: &mut Effects) {
        let Some(turn) = &mut self.transcript.turn else {
            return;
        };
        turn.interrupted = true;
        self.nets.interrupted(now);
        self.owes_escape = !self.requests.refuse_approvals(effects);
    }

    fn may_press_keys(&self) -> bool {
        self.moods.since(Mood::Blocked).is_none() && self.nets.dialog.is_none() && !self.requests.has_dialog()
    }

    /// Takes every step that the last input has made possible.
    fn advance(&mut self, now: Instant, effects: &mut Effects) {
        self.requests.release(&mut self.transcript, now, effects);
        if !self.is_ready {
            return;
        }
        self.report_busy(effects);
        self.watch_dialog(now, effects);
        self.owes_escape &= self.transcript.turn.as_ref().is_some_and(|turn| turn.interrupted);
        if self.owes_escape && self.may_press_keys() && self.moods.resting_since().is_none() {
            self.owes_escape = false;
            effects.write(ESCAPE);
        }
        if !self.may_press_keys() {
            return;
        }
        let may_begin = !self.transcript.is_busy();
        if let Some(Typist { ticket, text, .. }) = self.typist.take_if(|typist| typist.advance(may_begin, now, effects))
        {
            self.last_typed_a_command = prompt::is_command(&text);
            self.transcript.expect(ticket, text);
            self.nets.submitted(now);
        }
    }

    /// Tells the tracker when Claude works on something that is not yet a turn, as while a hook of the user's runs.
    fn report_busy(&mut self, effects: &mut Effects) {
        let Transcript { turn, announced, expected, .. } = &self.transcript;
        let holds_a_prompt = announced.is_some() || expected.as_ref().is_some_and(|expected| expected.is_taken);
        let is_busy = turn.is_none() && (holds_a_prompt || self.moods.works_alone());
        if std::mem::replace(&mut self.is_busy, is_busy) != is_busy {
            effects.observe(Observation::Busy(is_busy));
        }
    }

    fn exited(&self, exit: &Exit) -> Fault {
        let exited = "inner claude exited";
        match (self.is_ready, exit.status.code()) {
            (false, _) => startup_failure(exit, &self.screen.quote()),
            // After a signal or a clean exit, the screen holds only the conversation.
            (true, None | Some(0)) => Fault::new(ErrorCode::AgentExited, exited),
            (true, Some(_)) => {
                Fault::new(ErrorCode::AgentExited, format!("{exited} ({}): {}", exit.status, self.screen.quote()))
            }
        }
    }
}
