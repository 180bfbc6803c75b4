//! Claude Code's terminal interface.
//!
//! Four sources make up the picture. The [`transcript`] has the content and the ends of turns. [`hooks`] confirm a
//! prompt at once and carry requests. The terminal and a status file give the [`mood`], which matters where the
//! transcript is silent: at start-up, after a cancel, and in dialogs. The [`typist`] puts prompts in.

mod deltas;
mod entry;
mod hooks;
mod keybindings;
mod launch;
mod mood;
mod prompt;
mod recorded;
mod safety_nets;
mod screen;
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
    mood::{Mood, Moods, Source, StatusFile},
    safety_nets::Nets,
    screen::Screen,
    transcript::{Transcript, WITHDRAWN},
    typist::Typist,
};
pub(super) use self::{launch::plan, prompt::Composer};
use super::{launch::startup_failure, profile::Profile, schedule::Schedule};
use crate::{
    dialects::{Call, CallId, Dialect, Effect, Effects, Exit, Input},
    messages::{Action, ErrorCode, Fault, NoticeKind, Observation, json},
    tracker::Timeouts,
};

/// Esc in the keyboard protocol's spelling. After a bare ESC, Claude waits to see whether a sequence follows.
const ESCAPE: &[u8] = b"\x1b[27u";

const OLDEST_FOR_INPUT: [u32; 3] = [2, 1, 316];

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
            Input::Snapshot(file) => self.status(json::parse(file).unwrap_or_default(), now, effects),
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
            Action::Deliver(ticket, prompt) => self.typist = Some(Typist::new(ticket, prompt.text)),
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
        for mood in signals.moods {
            self.moods.note(Source::Terminal, mood, now);
            if mood == Mood::Resting {
                self.ready(effects);
            }
        }
        if let Some(typist) = self.typist.as_mut().filter(|_| signals.keyboard_taken) {
            typist.keyboard_taken();
        }
    }

    fn status(&mut self, status: StatusFile, now: Instant, effects: &mut Effects) {
        if status.started_at.is_some_and(|started| started < self.setup.launched.as_millisecond()) {
            return;
        }
        if self.setup.takes_input && !self.is_ready && status.is_older_than(OLDEST_FOR_INPUT) {
            let [major, minor, patch] = OLDEST_FOR_INPUT;
            let message =
                format!("questions and approvals need Claude Code {major}.{minor}.{patch} or later; update it");
            return effects.observe(Observation::Failed(Fault::new(ErrorCode::Startup, message)));
        }
        if let Some(mood) = status.mood() {
            self.moods.note(Source::StatusFile, mood, now);
        }
        // While it resumes, Claude briefly has an id of its own.
        if let Some(id) = status.session_id.filter(|id| self.is_ready && *id != self.setup.session_id) {
            self.session_changed(id, status.cwd.as_deref(), effects);
        }
    }

    fn session_changed(&mut self, id: String, cwd: Option<&Path>, effects: &mut Effects) {
        cwd.into_iter().for_each(|cwd| self.setup.profile.move_to(cwd));
        self.transcript.leave_history_behind();
        self.follow(self.setup.profile.new_transcript(&id), effects);
        self.setup.session_id.clone_from(&id);
        effects.observe(Observation::SessionChanged(id));
    }

    fn follow(&mut self, file: PathBuf, effects: &mut Effects) {
        if file != self.setup.transcript.0 {
            self.setup.transcript = (file.clone(), 0);
            effects.request(Effect::Follow(file, 0));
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
        match hook.hook_event_name {
            HookEvent::PreToolUse | HookEvent::PermissionRequest => return self.requests.add(id, hook, now, effects),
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
            HookEvent::PostToolUse => hook.transcript_path.into_iter().for_each(|file| self.follow(file, effects)),
            HookEvent::PreCompact => self.transcript.command_began(effects),
            HookEvent::MessageDisplay => {
                if let Some(turn) = self.transcript.turn_of(&hook.prompt_id) {
                    turn.deltas.shown(hook.message_id, hook.index, hook.delta, effects);
                }
            }
            HookEvent::Other => {}
        }
        effects.request(Effect::Reply(id, Some(String::new())));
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
            self.transcript.expect(ticket, text);
            self.nets.submitted(now);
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
