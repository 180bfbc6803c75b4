//! Claude Code's terminal interface.
//!
//! Four sources make up the picture. The [`transcript`] has the content and the ends of turns. [`hooks`] confirm a
//! prompt at once and carry requests. The terminal and a [`status`] file give the [`run_state`], which matters where the
//! transcript is silent: at start-up, after a cancel, and in dialogs. A [`submission`] puts a prompt in.

mod deltas;
mod dialogs;
mod entry;
mod fallbacks;
mod goal;
mod history;
mod hooks;
mod keybindings;
mod launch;
mod prompt;
mod recorded;
mod run_state;
mod screen;
mod status;
mod submission;
mod tool_outcome;
mod transcript;
mod waiting_hooks;

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use jiff::Timestamp;

pub use self::recorded::{replay_transcript, replay_transcript_file};
use self::{
    fallbacks::Fallbacks,
    run_state::{RunState, RunStates, TerminalReport},
    screen::Screen,
    status::Status,
    submission::Submission,
    transcript::Transcript,
    waiting_hooks::WaitingHooks,
};
pub(super) use self::{launch::plan, prompt::Composer};
use super::{launch::startup_failure, profile::Profile, schedule::Schedule, tools::Tools};
use crate::{
    dialects::{Call, CallId, Dialect, Effect, Effects, Exit, Input},
    messages::{Action, ErrorCode, Fault, Observation, Timeouts, json},
};

/// Esc in the keyboard protocol's spelling. After a bare ESC, Claude waits to see whether a sequence follows.
const ESCAPE: &[u8] = b"\x1b[27u";

struct Setup {
    session_id: String,
    transcript: PathBuf,
    /// How many bytes of the transcript were written before this launch.
    history_size: u64,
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
    run_states: RunStates,
    transcript: Transcript,
    requests: WaitingHooks,
    submission: Option<Submission>,
    /// Esc is pressed only while Claude works. At rest, a second one would open the rewind dialog.
    owes_escape: bool,
    fallbacks: Fallbacks,
}

impl Dialect for Tui {
    fn handle_input(&mut self, input: Input<'_>, now: Instant, effects: &mut Effects) {
        match input {
            Input::Started { pid } => self.started(pid, now, effects),
            Input::Line(line) => {
                self.fallbacks.last_entry = Some(now);
                self.transcript.read(line, now, effects);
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
                if let Some(submission) = &mut self.submission {
                    submission.call_ended(id, delivered);
                }
                self.requests.call_ended(id, delivered, now, effects);
            }
            Input::Found(_) | Input::Processes(_) => {}
            Input::Timeout => self.timeout(now, effects),
            Input::Exited(exit) => {
                self.transcript.release_held_lines(effects);
                return effects.observe(Observation::Failed(self.exited(exit)));
            }
        }
        self.advance(now, effects);
    }

    fn handle_action(&mut self, action: Action, now: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, prompt) => {
                self.fallbacks.has_seen_composer =
                    prompt::is_command(&prompt.text) && self.screen.composer_has_text().is_some();
                self.submission = Some(Submission::new(ticket, prompt.text));
            }
            Action::Withdraw => {
                if self.submission.take().is_none() && self.transcript.withdraw() {
                    self.interrupt(now, effects);
                }
            }
            Action::Interrupt { .. } => self.interrupt(now, effects),
            Action::Resolve { key, decision } => self.requests.resolve(&key, &decision, effects),
            Action::StopTask(_) | Action::Steer { .. } | Action::Configure(_) | Action::Reply { .. } => {}
        }
        self.advance(now, effects);
    }

    fn deadline(&self) -> Option<Instant> {
        self.next_due().map(|(at, _)| at)
    }
}

impl Tui {
    fn new(setup: Setup, schedule: Schedule, tools: Tools) -> Self {
        let mut transcript = Transcript::default();
        transcript.not_before = Some(setup.launched);
        transcript.streams = setup.deltas;
        transcript.tools = tools;
        transcript.subagents.look_beside(&setup.transcript);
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
            run_states: RunStates::default(),
            transcript,
            requests: WaitingHooks::default(),
            submission: None,
            owes_escape: false,
            fallbacks: Fallbacks::default(),
        }
    }

    fn started(&mut self, pid: u32, now: Instant, effects: &mut Effects) {
        self.pid = pid;
        self.fallbacks.last_look = Some(now);
        effects.request(Effect::Follow(self.setup.transcript.clone(), self.setup.history_size));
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
        self.fallbacks.last_byte = Some(now);
        let signals = self.screen.feed(bytes);
        if !signals.replies.is_empty() {
            effects.write(signals.replies);
        }
        for report in signals.reports {
            self.terminal_report(report, now, effects);
        }
        if self.run_states.screen.state().is_some() && self.screen.composer_has_text().is_some() {
            self.run_states.screen.note(None, now);
        }
        if let Some(submission) = self.submission.as_mut().filter(|_| signals.keyboard_taken) {
            submission.keyboard_taken();
        }
    }

    fn terminal_report(&mut self, report: TerminalReport, now: Instant, effects: &mut Effects) {
        match report {
            TerminalReport::RunState(state) => {
                self.run_states.terminal.note(Some(state), now);
                if state == RunState::Resting {
                    self.ready(effects);
                    if std::mem::take(&mut self.is_restarting) {
                        self.transcript.restarted(effects);
                    }
                }
            }
            TerminalReport::Leaving if self.is_ready => {
                self.is_restarting = true;
                self.run_states.tasks.clear();
                self.run_states.terminal.note(Some(RunState::Working), now);
            }
            TerminalReport::Leaving => {}
            TerminalReport::TaskListed(id) => _ = self.run_states.tasks.insert(id),
            TerminalReport::TaskCleared(id) => _ = self.run_states.tasks.remove(&id),
        }
    }

    /// Tools inherit `VISUAL`. They run in sessions of their own, and edit other files than Claude's.
    fn editor(&mut self, id: CallId, file: &Path, session_leader: u32, now: Instant, effects: &mut Effects) {
        let is_composer = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"claude-prompt-"));
        let submission = self.submission.as_mut().filter(|_| is_composer && session_leader == self.pid);
        if !submission.is_some_and(|submission| submission.editor_called(id, now, effects)) {
            effects.request(Effect::Reply(id, None));
        }
    }

    fn interrupt(&mut self, now: Instant, effects: &mut Effects) {
        let Some(turn) = &mut self.transcript.turn else {
            return;
        };
        turn.interrupted = true;
        self.fallbacks.interrupted(now);
        self.owes_escape = !self.requests.refuse_approvals(effects);
    }

    fn may_press_keys(&self) -> bool {
        self.run_states.since(RunState::Blocked).is_none()
            && self.fallbacks.dialog.is_none()
            && !self.requests.has_dialog()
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
        if self.owes_escape && self.may_press_keys() && self.run_states.resting_since().is_none() {
            self.owes_escape = false;
            effects.write(ESCAPE);
        }
        if !self.may_press_keys() {
            return;
        }
        let may_begin = !self.transcript.is_busy();
        if let Some(Submission { ticket, text, .. }) =
            self.submission.take_if(|submission| submission.advance(may_begin, now, effects))
        {
            self.last_typed_a_command = prompt::is_command(&text);
            self.transcript.expect(ticket, text);
            self.fallbacks.submitted(now);
        }
    }

    /// Tells the tracker when Claude works on something that is not yet a turn, as while a hook of the user's runs.
    fn report_busy(&mut self, effects: &mut Effects) {
        let Transcript { turn, announced, expected, .. } = &self.transcript;
        let holds_a_prompt = announced.is_some() || expected.as_ref().is_some_and(|expected| expected.is_taken);
        let is_busy = turn.is_none() && (holds_a_prompt || self.run_states.works_alone());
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
