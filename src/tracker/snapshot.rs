//! The state of a session at some point of its stream, worked out from the events up to it.

use std::collections::{BTreeMap, BTreeSet};

use super::{keys::PromptKeys, steers::CancelledTurns};
use crate::messages::{
    Ack, CommandKind, Configuration, Counts, Event, EventKind, HostCallId, OpenCall, OpenRequest, OpenTask, OpenTurn,
    Outcome, Permissions, Process, RequestId, RequestState, State, SteerId, Steered, TaskId, TurnId, TurnKind, TurnRef,
    TurnState,
};

/// A fold of a session's events: what is open after them, and how far the numbering has come.
///
/// [`Tracker::resume`](super::Tracker::resume) goes on from one.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    seq: u64,
    at: Option<u64>,
    counts: Counts,
    agent: Option<String>,
    /// The ids of its conversations, of which the last is the present one.
    conversations: Vec<String>,
    /// The permissions that were stated last.
    pub(super) permissions: Option<Permissions>,
    pub(super) last_turn: u64,
    pub(super) last_request: u64,
    pub(super) last_steer: u64,
    pub(super) last_call: u64,
    pub(super) configuration: Configuration,
    pub(super) keys: PromptKeys,
    pub(super) spent_usd: f64,
    /// Whether the model has answered, so that the agent has the conversation in its history.
    pub(super) is_saved: bool,
    turns: BTreeMap<TurnId, OpenTurn>,
    tasks: BTreeMap<TaskId, OpenTask>,
    requests: BTreeMap<RequestId, OpenRequest>,
    orphans: BTreeMap<u32, Process>,
    calls: BTreeMap<HostCallId, OpenCall>,
    steers: BTreeSet<SteerId>,
    /// The open turns that steers have become, which run before the others.
    pub(super) requeued: BTreeSet<TurnId>,
    pub(super) cancelled: CancelledTurns,
}

impl Snapshot {
    /// The state before the first event of a session whose numbers count up from this one.
    pub(crate) fn starting_at(base: u64) -> Self {
        Self { seq: base, last_turn: base, last_request: base, last_steer: base, last_call: base, ..Self::default() }
    }

    /// The `seq` of the last event.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// The name of the agent that the session was opened on.
    pub fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// The ids of the conversations that the session has had, oldest first.
    pub fn conversations(&self) -> &[String] {
        &self.conversations
    }

    /// Takes the next event.
    pub fn note(&mut self, event: &Event) {
        self.seq = event.seq;
        self.at = event.at.or(self.at);
        self.counts = event.outstanding;
        self.last_turn = self.last_turn.max(event.turn.map_or(0, |turn| turn.id.0));
        match (&event.kind, event.turn) {
            (EventKind::Ready(ready), _) => {
                self.agent = Some(ready.agent.clone());
                self.conversations.push(ready.session_id.clone());
                self.permissions = Some(ready.permissions.clone());
            }
            (EventKind::Session { session_id }, _) => self.conversations.push(session_id.clone()),
            (EventKind::Ack(ack), turn) => self.note_ack(ack, turn),
            (EventKind::TurnStart { caused_by }, Some(turn)) => {
                self.turns.insert(turn.id, OpenTurn { turn, state: TurnState::Running, caused_by: caused_by.clone() });
            }
            (EventKind::Text { .. } | EventKind::ToolUse(_), _) => self.is_saved = true,
            (EventKind::TurnEnd(end), Some(turn)) => {
                self.turns.remove(&turn.id);
                self.requeued.remove(&turn.id);
                self.spent_usd += end.usage.cost_usd.unwrap_or(0.0);
                self.is_saved |= end.outcome == Outcome::Success;
            }
            (EventKind::TaskStart(start), _) => {
                self.tasks.insert(start.task.id.clone(), start.clone().into());
            }
            (EventKind::TaskEnd(end), _) => _ = self.tasks.remove(&end.task.id),
            (EventKind::InputRequest { request, task }, turn) => {
                self.last_request = self.last_request.max(request.id.0);
                let open =
                    OpenRequest { request: *request.clone(), turn, task: task.clone(), state: RequestState::Pending };
                self.requests.insert(request.id, open);
            }
            (EventKind::InputResolved { request, .. }, _) => _ = self.requests.remove(request),
            (EventKind::ToolCall { call, .. }, _) => self.note_call(OpenCall::Tool(*call.clone())),
            (EventKind::HookCall { call, .. }, _) => self.note_call(OpenCall::Hook(*call.clone())),
            (EventKind::CallEnd { call, .. }, _) => _ = self.calls.remove(call),
            (EventKind::Steered(steered), _) => self.note_steered(steered),
            (EventKind::Configured { change, permissions }, _) => {
                self.configuration.update(*change.clone());
                self.permissions = Some(*permissions.clone());
            }
            (EventKind::OrphanStart { process }, _) => _ = self.orphans.insert(process.pid, process.clone()),
            (EventKind::OrphanEnd(end), _) => _ = self.orphans.remove(&end.process.pid),
            _ => {}
        }
    }

    fn note_call(&mut self, call: OpenCall) {
        self.last_call = self.last_call.max(call.id().0);
        self.calls.insert(call.id(), call);
    }

    fn note_steered(&mut self, steered: &Steered) {
        self.steers.remove(&steered.steer);
        if let Some(id) = steered.as_turn {
            self.last_turn = self.last_turn.max(id.0);
            self.requeued.insert(id);
            self.note_queued(TurnRef { id, kind: TurnKind::User });
        }
    }

    fn note_queued(&mut self, turn: TurnRef) {
        self.turns.entry(turn.id).or_insert(OpenTurn { turn, state: TurnState::Queued, caused_by: None });
    }

    fn note_ack(&mut self, ack: &Ack, turn: Option<TurnRef>) {
        match (&ack.command, turn, ack.request, ack.steer) {
            (CommandKind::Answer, _, Some(id), _) => {
                self.requests.entry(id).and_modify(|open| open.state = RequestState::Answering);
            }
            (CommandKind::Cancel, Some(turn), _, _) => self.cancelled.add(turn.id),
            (CommandKind::Steer, _, _, Some(steer)) => {
                self.last_steer = self.last_steer.max(steer.0);
                self.steers.insert(steer);
            }
            (CommandKind::Submit, Some(turn), _, _) if !ack.repeated => {
                self.note_queued(turn);
                if let Some(key) = &ack.key {
                    self.keys.add(key.clone(), turn.id);
                }
            }
            _ => {}
        }
    }

    /// Everything that is open.
    pub fn state(&self) -> State {
        let mut turns = Vec::from_iter(self.turns.values().cloned());
        turns.sort_by_key(|open| (open.state != TurnState::Running, !self.requeued.contains(&open.turn.id)));
        let lists_requests = self.counts.input.is_some() || !self.requests.is_empty();
        State {
            turns,
            tasks: self.tasks.values().cloned().collect(),
            input_requests: lists_requests.then(|| self.requests.values().cloned().collect()),
            orphans: self.counts.orphan.map(|_| self.orphans.values().cloned().collect()),
            calls: self.calls.values().cloned().collect(),
            steers: self.steers.iter().copied().collect(),
        }
    }

    /// Passes over events that change no state.
    #[cfg(feature = "store")]
    pub(crate) fn skip_to(&mut self, seq: u64) {
        self.seq = seq;
    }

    /// The counts of the last event.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// Whether the turn has been announced.
    pub(crate) fn knows(&self, turn: TurnId) -> bool {
        (1..=self.last_turn).contains(&turn.0)
    }

    pub(crate) fn has_ended(&self, turn: TurnId) -> bool {
        self.knows(turn) && !self.turns.contains_key(&turn)
    }

    /// The `state` event that could stand in for all that was noted.
    pub(crate) fn as_event(&self) -> Event {
        let kind = EventKind::State(Box::new(self.state()));
        Event { seq: self.seq, at: self.at, outstanding: self.counts, ..Event::new(None, kind) }
    }
}

impl<'a> FromIterator<&'a Event> for Snapshot {
    fn from_iter<I: IntoIterator<Item = &'a Event>>(events: I) -> Self {
        let mut snapshot = Self::default();
        for event in events {
            snapshot.note(event);
        }
        snapshot
    }
}
