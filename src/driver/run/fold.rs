//! The fold of a run's events into its verdict.

use std::collections::{BTreeMap, BTreeSet};

use tokio::sync::oneshot;

use super::scope::Scope;
use crate::{
    driver::{RunError, RunErrorKind, Verdict},
    journal::Watcher,
    messages::{
        ErrorCode, Event, EventKind, Failure, Fault, OrphanStatus, Outcome, Process, TaskId, TaskStart, TaskStatus,
        TurnEnd, TurnId, TurnKind, Usage,
    },
};

/// Works out a run's verdict from its events alone, so it serves a stream that was stored or came from another process.
///
/// ```
/// use turnwise::{Event, RunError, Verdict, VerdictFold};
///
/// fn verdict_of(json_lines: &str) -> Result<Verdict, RunError> {
///     let mut fold = VerdictFold::default();
///     for event in json_lines.lines().filter_map(|line| serde_json::from_str::<Event>(line).ok()) {
///         fold.note(&event);
///     }
///     fold.finish()
/// }
/// ```
#[derive(Debug, Default)]
pub struct VerdictFold {
    /// Present if the verdict is of one prompt among others.
    scope: Option<Scope>,
    session_id: Option<String>,
    /// The running turn's last text, which stands for the answer of a turn that fails without one.
    last_text: String,
    usage: Usage,
    denied: Vec<String>,
    /// The ending that the verdict rests on.
    last_end: Option<Box<TurnEnd>>,
    /// The answer of that turn.
    answer: String,
    live_tasks: BTreeMap<TaskId, TaskStart>,
    live_orphans: BTreeSet<u32>,
    /// The live tasks that the agent waits for.
    awaited: Vec<TaskId>,
    stopped_tasks: Vec<TaskStart>,
    stopped_processes: Vec<Process>,
    /// The answer is final. What follows is the closing of the session.
    is_decided: bool,
    /// Why the session ended before the run was decided.
    fatal_error: Option<Fault>,
}

impl VerdictFold {
    /// The fold for one prompt of a session. Give it the events from that turn's first on.
    pub(crate) fn of_turn(turn: TurnId) -> Self {
        Self { scope: Some(Scope::of(turn)), ..Self::default() }
    }

    /// A watcher of one turn, and the fold that it hands over once the verdict is final.
    pub(crate) fn watcher() -> (Watcher, oneshot::Receiver<Self>) {
        let (report, decided) = oneshot::channel();
        let mut report = Some(report);
        let mut fold = None;
        let watcher = move |event: &Event| {
            let current = fold.get_or_insert_with(|| Self::of_turn(event.turn.map_or(TurnId(0), |turn| turn.id)));
            let is_final = current.note(event) || current.fatal_error.is_some();
            if is_final && let Some((report, fold)) = report.take().zip(fold.take()) {
                _ = report.send(fold);
            }
            is_final
        };
        (Box::new(watcher), decided)
    }

    /// Names the conversation, for a fold that has not seen `ready`.
    pub(crate) fn of_conversation(self, session_id: Option<String>) -> Self {
        Self { session_id, ..self }
    }

    /// Takes the next event. Returns true at the one that decides the run. A later steer opens the run again.
    pub fn note(&mut self, event: &Event) -> bool {
        if self.scope.as_mut().is_some_and(|scope| !scope.admits(event)) {
            // Another prompt's turn may be the one that seemed to have been woken for this prompt.
            return matches!(event.kind, EventKind::TurnStart { .. }) && self.decide(event);
        }
        match &event.kind {
            EventKind::Ready(ready) => self.session_id = Some(ready.session_id.clone()),
            EventKind::Session { session_id } => self.session_id = Some(session_id.clone()),
            // A steer that just misses the run's last turn is still a part of the run.
            EventKind::Ack(ack) if ack.steer.is_some() && self.scope.is_none() => self.is_decided = false,
            kind if self.is_decided => self.note_closing(kind),
            EventKind::Text { text } if !text.trim().is_empty() => self.last_text.clone_from(text),
            EventKind::Error(fault) if fault.fatal || fault.ends_work => self.fatal_error = Some(fault.clone()),
            EventKind::TurnEnd(end) => {
                self.turn_ended(end, event.turn.is_some_and(|turn| turn.kind == TurnKind::Unowned));
                return self.decide(event);
            }
            EventKind::TaskStart(start) => _ = self.live_tasks.insert(start.task.id.clone(), start.clone()),
            EventKind::TaskEnd(end) => {
                self.live_tasks.remove(&end.task.id);
                self.awaited.retain(|id| *id != end.task.id);
                return self.decide(event);
            }
            EventKind::Steered(_) => return self.decide(event),
            EventKind::OrphanStart { process } => _ = self.live_orphans.insert(process.pid),
            _ => {}
        }
        false
    }

    pub(super) fn is_decided(&self) -> bool {
        self.is_decided
    }

    /// Notes the work that the run's end has cut short.
    fn note_closing(&mut self, kind: &EventKind) {
        match kind {
            // Any other ending is the task's own.
            EventKind::TaskEnd(end) if end.status == TaskStatus::Failed && end.exit_code.is_none() => {
                self.stopped_tasks.extend(self.live_tasks.remove(&end.task.id));
            }
            EventKind::OrphanEnd(end)
                if end.status == OrphanStatus::Killed && self.live_orphans.contains(&end.process.pid) =>
            {
                self.stopped_processes.push(end.process.clone());
            }
            _ => {}
        }
    }

    fn turn_ended(&mut self, end: &TurnEnd, is_woken: bool) {
        self.usage += end.usage;
        for tool in &end.denied {
            if !self.denied.contains(tool) {
                self.denied.push(tool.clone());
            }
        }
        self.awaited.clone_from(&end.awaited);
        self.awaited.retain(|task| self.scope.as_ref().is_none_or(|scope| scope.has_task(task)));
        let last_text = std::mem::take(&mut self.last_text);
        let answer = end.answer.clone().unwrap_or(last_text);
        let has_met_schema = self.last_end.as_ref().is_some_and(|earlier| earlier.structured.is_some());
        if has_met_schema && end.failure == Some(Failure::SchemaUnmet) {
            // A woken turn that only remarks on a task takes nothing away from the answer.
            return;
        }
        let had_schema = has_met_schema
            || self.last_end.as_ref().is_some_and(|earlier| earlier.failure == Some(Failure::SchemaUnmet));
        if had_schema && end.outcome == Outcome::Success && end.structured.is_none() {
            // The schema was for the prompt's turn alone, so a woken turn can neither meet it nor miss it.
            return;
        }
        if !answer.is_empty() {
            self.answer = answer;
        }
        let mut end = Box::new(end.clone());
        if is_woken && end.failure == Some(Failure::Undelivered) {
            // What was refused is the agent's own message. The run's prompt has run, and a retry would repeat it.
            end.failure = Some(Failure::Halted);
        }
        self.last_end = Some(end);
    }

    /// Subagents and awaited tasks hold a run, and so do the turns that they wake. Other shells and monitors do not.
    fn decide(&mut self, event: &Event) -> bool {
        let Some(end) = self.last_end.as_ref().filter(|_| self.fatal_error.is_none()) else {
            return false;
        };
        // A later turn may still meet the schema. Nothing undoes any other failure.
        let may_go_on = end.outcome == Outcome::Success || end.failure == Some(Failure::SchemaUnmet);
        let counts = event.outstanding;
        let is_at_work = match &self.scope {
            Some(scope) => scope.is_at_work(event),
            None => counts.user > 0 || counts.unowned > 0 || counts.agent > 0 || counts.steer > 0,
        };
        let is_held = is_at_work || !self.awaited.is_empty();
        self.is_decided = !(may_go_on && is_held);
        self.is_decided
    }

    /// The verdict, once the stream has ended.
    pub fn finish(mut self) -> Result<Verdict, RunError> {
        let is_final = |end: &TurnEnd| self.is_decided || end.failure == Some(Failure::Stalled);
        let Some(end) = self.last_end.take().filter(|end| is_final(end)) else {
            let cut_short = || Fault::new(ErrorCode::Closed, "the session ended before the run did");
            let error = self.fatal_error.take().unwrap_or_else(cut_short).into();
            return Err(self.with_progress(error));
        };
        if let Some(error) = outage(&end) {
            return Err(self.with_progress(error));
        }
        Ok(Verdict {
            text: self.answer,
            structured: end.structured,
            failure: end.failure,
            error: end.error,
            resets_at: end.resets_at,
            session_id: self.session_id.unwrap_or_default(),
            model: end.model,
            usage: self.usage,
            denied: self.denied,
            stopped_tasks: self.stopped_tasks,
            stopped_processes: self.stopped_processes,
        })
    }

    /// Adds how far the run had got.
    fn with_progress(self, mut error: RunError) -> RunError {
        if error.kind == RunErrorKind::Startup && self.session_id.is_some() {
            error.kind = RunErrorKind::Session;
        }
        // An id that the agent does not know is none to resume by.
        error.session_id = self.session_id.filter(|_| error.kind != RunErrorKind::UnknownConversation);
        *error.usage = self.usage;
        error
    }
}

/// The error for an ending that is not the agent's own account of the work.
fn outage(end: &TurnEnd) -> Option<RunError> {
    let (kind, code) = match (end.outcome, end.failure) {
        (Outcome::Cancelled, _) => (RunErrorKind::Cancelled, ErrorCode::Closed),
        (_, Some(Failure::Undelivered)) => (RunErrorKind::Undelivered, ErrorCode::BadPrompt),
        (_, Some(Failure::Stalled)) => (RunErrorKind::Stalled, ErrorCode::Unresponsive),
        (_, Some(Failure::Timeout)) => (RunErrorKind::Timeout, ErrorCode::Timeout),
        (_, Some(Failure::Session)) => (RunErrorKind::Session, ErrorCode::AgentExited),
        _ => return None,
    };
    let mut error = RunError::from(Fault::new(code, end.error.as_deref().unwrap_or("the run was cancelled")));
    error.kind = kind;
    Some(error)
}
