//! Turns: from a prompt to the queue, to the one prompt in flight, and to the one running turn.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{
    Tracker,
    keys::PromptKeys,
    queue::{Lane, Queue},
    steers::Steers,
    structured,
};
use crate::messages::{
    Ack, Action, Basis, CommandKind, Content, ContextUse, Ending, ErrorCode, EventKind, Failure, Fault, Feature,
    OpenTurn, Outcome, Prompt, Resolution, Schema, TaskId, Ticket, ToolResult, TurnId, TurnKind, TurnRef, TurnState,
    Usage,
};

#[derive(Debug, Default)]
pub(super) struct Turns {
    last_id: u64,
    pub(super) queue: Queue,
    pub(super) steers: Steers,
    pub(super) keys: PromptKeys,
    pub(super) sent: Option<Sent>,
    pub(super) running: Option<Running>,
    /// From the present agent.
    pub(super) ends_seen: u64,
    /// When the last turn ended.
    pub(super) idle_since: Option<Instant>,
}

/// A prompt that the dialect has, and that the agent has not yet confirmed.
#[derive(Debug)]
pub(super) struct Sent {
    id: TurnId,
    pub(super) at: Instant,
    pub(super) cancelled: bool,
    schema: Option<Box<Schema>>,
}

#[derive(Debug)]
pub(super) struct Running {
    pub(super) turn: TurnRef,
    caused_by: Option<TaskId>,
    pub(super) usage: Usage,
    pub(super) model: Option<String>,
    pub(super) context: Option<ContextUse>,
    denied: Vec<String>,
    changed_files: BTreeSet<PathBuf>,
    /// The answer, unless the dialect names another.
    last_text: Option<String>,
    pub(super) open_tools: HashSet<String>,
    /// When it began, and how long people had been waited for by then.
    pub(super) began: (Instant, Duration),
    pub(super) heard_at: Instant,
    pub(super) interrupted: bool,
    /// Why and when we gave up on it. It ends that way once the agent has stopped.
    pub(super) given_up: Option<(Ending, Instant)>,
    /// The schema of its prompt.
    schema: Option<Box<Schema>>,
    /// How often the host's hook has made it go on.
    pub(super) continuations: u32,
    /// Why it would be no success if it ended now, by the last word of that hook.
    pub(super) unfinished: Option<String>,
}

impl Running {
    pub(super) fn note_changes(&mut self, result: &ToolResult) {
        for diff in &result.diffs {
            self.changed_files.insert(diff.path.clone());
            self.changed_files.extend(diff.old_path.clone());
        }
    }

    pub(super) fn deny(&mut self, tool: String) {
        if !self.denied.contains(&tool) {
            self.denied.push(tool);
        }
    }
}

fn user(id: TurnId) -> TurnRef {
    TurnRef { id, kind: TurnKind::User }
}

impl Turns {
    pub(super) fn counting_from(last_id: u64, last_steer: u64) -> Self {
        Self { last_id, steers: Steers::counting_from(last_steer), ..Self::default() }
    }

    /// The `user` and `unowned` counts.
    pub(super) fn counts(&self) -> (u32, u32) {
        let runs = |kind| u32::from(self.running_ref().is_some_and(|turn| turn.kind == kind));
        (self.queue.len() as u32 + u32::from(self.sent.is_some()) + runs(TurnKind::User), runs(TurnKind::Unowned))
    }

    /// Whether no turn is open, and no steer can still become one.
    pub(super) fn is_empty(&self) -> bool {
        self.counts() == (0, 0) && self.steers.len() == 0
    }

    /// Whether the agent has nothing of ours that it works on, or may begin on.
    pub(super) fn is_between_turns(&self) -> bool {
        self.running.is_none() && self.sent.is_none() && self.steers.last_sent_at().is_none()
    }

    /// Names the turn, unless it has ended.
    pub(super) fn open_ref(&self, id: TurnId) -> Option<TurnRef> {
        let is_waiting = self.sent.as_ref().is_some_and(|sent| sent.id == id) || self.queue.contains(id);
        if is_waiting { Some(user(id)) } else { self.running_ref().filter(|turn| turn.id == id) }
    }

    pub(super) fn running_ref(&self) -> Option<TurnRef> {
        self.running.as_ref().map(|running| running.turn)
    }

    pub(super) fn with_running(&mut self, change: impl FnOnce(&mut Running)) {
        if let Some(running) = &mut self.running {
            change(running);
        }
    }

    pub(super) fn heard(&mut self, now: Instant) {
        self.with_running(|running| running.heard_at = now);
    }

    pub(super) fn list(&self) -> Vec<OpenTurn> {
        let running = self.running.iter().map(|running| OpenTurn {
            turn: running.turn,
            state: TurnState::Running,
            caused_by: running.caused_by.clone(),
        });
        let waiting = self.waiting().map(|id| OpenTurn { turn: user(id), state: TurnState::Queued, caused_by: None });
        running.chain(waiting).collect()
    }

    fn waiting(&self) -> impl Iterator<Item = TurnId> {
        self.sent.iter().map(|sent| sent.id).chain(self.queue.ids())
    }

    pub(super) fn next_id(&mut self) -> TurnId {
        self.last_id += 1;
        TurnId(self.last_id)
    }
}

impl Tracker {
    pub(super) fn submit(&mut self, mut prompt: Prompt) -> Result<TurnId, Fault> {
        prompt.check_not_blank()?;
        if !prompt.images.is_empty() {
            self.require(Feature::Images)?;
        }
        if prompt.schema.is_some() {
            self.require(Feature::TurnSchema)?;
        }
        let key = prompt.key.take();
        if let Some(key) = &key
            && let Some(first) = self.turns.keys.find(key)?
        {
            let ack = Ack { key: Some(key.clone()), repeated: true, ..Ack::of(CommandKind::Submit) };
            self.out.emit(Some(user(first)), ack.into());
            return Ok(first);
        }
        self.turns.queue.check_room_for(prompt.size())?;
        let id = self.turns.next_id();
        let altered = std::mem::take(&mut prompt.altered);
        if let Some(key) = &key {
            self.turns.keys.add(key.clone(), id);
        }
        let ack = Ack { prompt: Some(prompt.text.clone()), key, altered, ..Ack::of(CommandKind::Submit) };
        self.turns.queue.push(Lane::Submitted, id, prompt);
        self.out.emit(Some(user(id)), ack.into());
        Ok(id)
    }

    /// Takes in a turn of an agent that is gone, so that it can be ended.
    pub(super) fn restore_turn(&mut self, open: OpenTurn) {
        match open.state {
            TurnState::Running => self.start(open.turn, open.caused_by),
            TurnState::Queued => self.turns.queue.push(Lane::Submitted, open.turn.id, Prompt::default()),
        }
    }

    pub(super) fn check_turn_exists(&self, id: TurnId) -> Result<(), Fault> {
        match (self.config.numbering_base + 1..=self.turns.last_id).contains(&id.0) {
            true => Ok(()),
            false => Err(Fault::new(ErrorCode::NotOpen, format!("no turn '{id}'"))),
        }
    }

    pub(super) fn cancel(&mut self, id: TurnId) -> Result<(), Fault> {
        self.check_turn_exists(id)?;
        let Some(turn) = self.turns.open_ref(id) else {
            return Err(Fault::new(ErrorCode::NotOpen, format!("{id} has already ended")));
        };
        self.out.emit(Some(turn), Ack::of(CommandKind::Cancel).into());
        self.turns.steers.cancelled.add(id);
        if self.turns.queue.remove(id).is_some() {
            self.end_unstarted(id, Ending::cancelled(Basis::WITHDRAWN));
        } else if let Some(sent) = self.turns.sent.as_mut().filter(|sent| sent.id == id) {
            sent.cancelled = true;
        } else {
            self.interrupt();
        }
        Ok(())
    }

    pub(super) fn deliver_next(&mut self) {
        if self.turns.is_between_turns()
            && self.changes.are_settled()
            && self.agent.takes_prompts()
            && self.permit_allows_delivery()
            && let Some((id, prompt)) = self.turns.queue.pop()
        {
            if let Some(objection) = self.changes.objection() {
                let ending = Ending::failed(Basis::ERROR, Failure::Undelivered, objection);
                self.end_unstarted(id, ending.clone());
                self.end_queued_turns(&ending);
                return self.changes.objection_heard();
            }
            self.agent.is_used = true;
            self.agent.was_prompted = true;
            self.turns.sent = Some(Sent { id, at: self.now, cancelled: false, schema: prompt.schema.clone() });
            self.out.actions.push(Action::Deliver(Ticket(id.0), prompt));
        }
    }

    pub(super) fn prompt_accepted(&mut self, ticket: Ticket) {
        let Some(sent) = self.turns.sent.take_if(|sent| sent.id.0 == ticket.0) else {
            // We had given up on that prompt, so what the agent does with it is its own turn.
            return self.open_unowned(None);
        };
        self.begin_user_turn(sent.id, sent.schema);
        if sent.cancelled {
            self.interrupt();
        }
    }

    /// A turn of the agent's own that is running goes on as this one.
    pub(super) fn begin_user_turn(&mut self, id: TurnId, schema: Option<Box<Schema>>) {
        let inherited_tools = self.turns.running.as_mut().map(|running| std::mem::take(&mut running.open_tools));
        // A turn that was being stopped did not succeed by taking in a prompt.
        let was_stopped = self.turns.running.as_ref().is_some_and(|running| running.interrupted);
        self.end_running(if was_stopped {
            Ending::cancelled(Basis::INTERRUPTED)
        } else {
            Ending::success(Basis::MERGED)
        });
        self.start(user(id), None);
        self.turns.with_running(|running| {
            running.open_tools = inherited_tools.unwrap_or_default();
            running.schema = schema;
        });
    }

    pub(super) fn prompt_refused(&mut self, ticket: Ticket, ending: Ending) {
        if let Some(sent) = self.turns.sent.take_if(|sent| sent.id.0 == ticket.0) {
            self.end_unstarted(sent.id, ending);
        }
    }

    pub(super) fn give_up_on_sent(&mut self, ending: Ending) {
        if let Some(sent) = self.turns.sent.take() {
            self.out.actions.push(Action::Withdraw);
            self.end_unstarted(sent.id, ending);
        }
    }

    pub(super) fn open_unowned(&mut self, caused_by: Option<TaskId>) {
        if self.turns.running.is_none() {
            let turn = TurnRef { id: self.turns.next_id(), kind: TurnKind::Unowned };
            self.start(turn, caused_by.filter(|task| self.tasks.was_announced(task)));
        }
    }

    pub(super) fn content(&mut self, content: Content) {
        if matches!(content, Content::ToolResult(_)) {
            self.report_unseen_orphans();
        }
        let Some(running) = &mut self.turns.running else {
            // A result may trail its turn. Anything else would name a turn that has ended.
            if matches!(content, Content::ToolResult(_)) {
                self.out.emit(None, content.into());
            }
            return;
        };
        match &content {
            Content::ToolUse(call) => _ = running.open_tools.insert(call.tool_use_id.clone()),
            Content::ToolResult(result) => {
                running.open_tools.remove(&result.tool_use_id);
                running.note_changes(result);
            }
            Content::Text(text) if !text.trim().is_empty() => running.last_text = Some(text.clone()),
            _ => {}
        }
        self.out.emit(Some(running.turn), content.into());
    }

    pub(super) fn turn_ended(&mut self, mut ending: Ending) {
        self.turns.ends_seen += 1;
        if let Some(running) = &mut self.turns.running {
            if let Some(why) = running.unfinished.take().filter(|_| ending.0.outcome == Outcome::Success) {
                match running.interrupted {
                    // The interrupt has cut the hook short, which an agent may take for leave to stop.
                    true => ending = Ending::cancelled(Basis::INTERRUPTED),
                    false => ending.0.fail(Failure::Halted, why),
                }
            }
            if let Some(schema) = running.schema.as_deref().or(self.config.schema.as_ref()) {
                structured::judge(&mut ending.0, schema);
            }
        }
        self.end_running(ending);
    }

    /// Interrupts the agent first, so that a turn never ends while its work goes on.
    pub(super) fn give_up_on_running(&mut self, ending: Ending) {
        let now = self.now;
        self.turns.with_running(|running| _ = running.given_up.get_or_insert((ending, now)));
        self.interrupt();
    }

    pub(super) fn end_all_turns(&mut self, ending: &Ending) {
        let own_reason = self.turns.running.as_mut().and_then(|running| running.given_up.take());
        self.end_running(own_reason.map_or_else(|| ending.clone(), |(reason, _)| reason));
        if let Some(sent) = self.turns.sent.take() {
            self.end_unstarted(sent.id, ending.clone());
        }
        self.end_queued_turns(ending);
    }

    pub(super) fn end_queued_turns(&mut self, ending: &Ending) {
        while let Some((id, _)) = self.turns.queue.pop() {
            self.end_unstarted(id, ending.clone());
        }
    }

    fn start(&mut self, turn: TurnRef, caused_by: Option<TaskId>) {
        self.out.emit(Some(turn), EventKind::TurnStart { caused_by: caused_by.clone() });
        self.turns.running = Some(Running {
            turn,
            caused_by,
            usage: Usage::default(),
            model: None,
            context: None,
            denied: Vec::new(),
            changed_files: BTreeSet::new(),
            last_text: None,
            open_tools: HashSet::new(),
            began: (self.now, self.waited.0),
            heard_at: self.now,
            interrupted: false,
            given_up: None,
            schema: None,
            continuations: 0,
            unfinished: None,
        });
    }

    pub(super) fn interrupt_agent(&mut self) {
        if self.turns.running.is_some() {
            self.out.actions.push(Action::Interrupt { ends_seen: self.turns.ends_seen });
        }
    }

    pub(super) fn interrupt(&mut self) {
        let Some(running) = self.turns.running.as_mut().filter(|running| !running.interrupted) else {
            return;
        };
        running.interrupted = true;
        running.heard_at = self.now;
        let turn = running.turn;
        // The interrupt goes first: after a bare refusal the agent would carry on with its next step.
        self.interrupt_agent();
        self.cancel_calls_of_turn(turn);
        self.deny_requests(|request| request.turn == Some(turn), Resolution::Cancelled);
    }

    fn end_running(&mut self, ending: Ending) {
        let Some(turn) = self.turns.running_ref() else {
            return;
        };
        // A script of the model's can outlast a turn that succeeds, and still waits for its tool.
        if ending.0.outcome != Outcome::Success {
            self.cancel_calls_of_turn(turn);
        }
        self.close_requests_of_turn(turn);
        self.release_held_steers(turn.id);
        let Some(running) = self.turns.running.take() else {
            return;
        };
        let Ending(mut end) = match running.given_up {
            Some((reason, _)) if ending.0.outcome == Outcome::Cancelled => reason,
            _ => ending,
        };
        end.usage = running.usage;
        end.model = running.model;
        end.denied = running.denied;
        end.context = running.context;
        end.changed_files = running.changed_files.into_iter().collect();
        end.answer = end.answer.take().filter(|answer| !answer.trim().is_empty());
        if end.answer.is_none() && end.outcome == Outcome::Success {
            end.answer = running.last_text;
        }
        end.awaited = self.tasks.awaited();
        self.turns.idle_since = Some(self.now);
        self.orphans.unseen.clear();
        self.yield_permit();
        self.out.emit(Some(turn), EventKind::TurnEnd(end));
    }

    fn end_unstarted(&mut self, id: TurnId, Ending(end): Ending) {
        self.release_held_steers(id);
        self.out.emit(Some(user(id)), EventKind::TurnEnd(end));
    }
}
