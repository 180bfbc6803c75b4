//! Open questions and approvals. Each is resolved exactly once, and every way out but an explicit yes denies.

use std::{collections::BTreeMap, time::Instant};

use serde_json::json;

use super::{
    Tracker,
    grants::{Grants, Subject},
    questions,
};
use crate::messages::{
    Ack, Action, Approval, Ask, Asked, Clearance, CommandKind, Decision, ErrorCode, EventKind, Fault, HostCallId,
    InputRequest, OpenRequest, PendingCall, Reply, RequestId, RequestKind, RequestState, Resolution, TaskRef,
    ToolAction, TurnRef,
};

#[derive(Debug, Default)]
pub(super) struct Requests {
    last_id: u64,
    open: BTreeMap<RequestId, Entry>,
    pub(super) grants: Grants,
}

/// Who waits for the answer.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Asker {
    /// The agent, under the dialect's name for the request.
    Agent(String),
    /// The policy, for this call.
    Policy(HostCallId),
}

#[derive(Debug)]
struct Entry {
    asker: Asker,
    /// Present on an approval.
    subject: Option<Subject>,
    listed: OpenRequest,
    /// For an answer while pending, then for the agent's confirmation.
    deadline: Option<Instant>,
}

impl Requests {
    pub(super) fn counting_from(last_id: u64) -> Self {
        Self { last_id, ..Self::default() }
    }

    /// Takes in a request of an agent that is gone, so that it can be closed.
    pub(super) fn restore(&mut self, listed: OpenRequest) {
        self.open.insert(
            listed.request.id,
            Entry { asker: Asker::Agent(String::new()), subject: None, listed, deadline: None },
        );
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn list(&self) -> Vec<OpenRequest> {
        self.open.values().map(|entry| entry.listed.clone()).collect()
    }

    /// A turn may be waiting for its own question even if the agent calls that non-blocking.
    pub(super) fn hold_up(&self, running: Option<TurnRef>) -> bool {
        self.open
            .values()
            .any(|entry| entry.listed.request.blocking || entry.listed.turn.is_some_and(|turn| Some(turn) == running))
    }

    /// The earliest deadline among the requests in this state.
    pub(super) fn next_due(&self, state: RequestState) -> Option<(Instant, RequestId)> {
        let in_state = self.open.iter().filter(|(_, entry)| entry.listed.state == state);
        in_state.filter_map(|(id, entry)| Some((entry.deadline?, *id))).min()
    }

    fn matching(&self, wanted: impl Fn(&OpenRequest) -> bool) -> Vec<RequestId> {
        self.open.iter().filter(|(_, entry)| wanted(&entry.listed)).map(|(id, _)| *id).collect()
    }
}

impl Tracker {
    pub(super) fn input_asked(&mut self, mut asked: Asked) {
        let asker = Asker::Agent(std::mem::take(&mut asked.key));
        if self.request_of(&asker).is_none() {
            self.ask_client(asker, asked);
        }
    }

    /// Makes an approval of a call that the policy leaves to a person.
    pub(super) fn ask_for_policy(&mut self, id: HostCallId, call: PendingCall) {
        let PendingCall { action, tool, input, tool_use_id, cwd, task } = call;
        let operation = match &action {
            ToolAction::Run { command } => command.clone(),
            _ => input.to_string(),
        };
        let mut approval = Approval::new(tool, operation, action);
        approval.tool_use_id = Some(tool_use_id);
        approval.input = Some(input);
        approval.native.insert("cwd".to_owned(), cwd.display().to_string().into());
        // A person's leave also answers the agent's own approval, which tighter permissions are meant to bring up.
        let circumstances = json!([cwd.to_string_lossy(), self.config.permissions]).to_string();
        self.ask_client(Asker::Policy(id), Asked { task, circumstances, ..Asked::new("", Ask::Approval(approval)) });
    }

    fn request_of(&self, asker: &Asker) -> Option<RequestId> {
        self.requests.open.iter().find(|(_, entry)| entry.asker == *asker).map(|(id, _)| *id)
    }

    fn ask_client(&mut self, asker: Asker, asked: Asked) {
        let Asked { key: _, ask, blocking, task, auto_resolution_ms, circumstances } = asked;
        let task = task.and_then(|id| self.tasks.get(&id).cloned());
        let running = self.turns.running.as_ref().filter(|running| task.is_none() && !running.interrupted);
        let turn = running.map(|running| running.turn);
        if !self.config.takes_input || (turn.is_none() && task.is_none()) {
            if let Ask::Approval(approval) = ask {
                self.turns.with_running(|running| running.deny(approval.tool));
            }
            return self.tell(asker, Decision::Deny);
        }
        let subject = match &ask {
            Ask::Approval(approval) if approval.allowable => {
                Some(Subject::of(approval, circumstances, matches!(asker, Asker::Policy(_))))
            }
            _ => None,
        };
        if let Some(granted) = subject.as_ref().and_then(|subject| self.requests.grants.decide(subject)) {
            return self.tell(asker, granted);
        }

        self.requests.last_id += 1;
        let id = RequestId(self.requests.last_id);
        let request = InputRequest {
            id,
            blocking,
            expires_at: self.date_in(self.config.timeouts.input),
            questions: questions::numbered(&ask),
            auto_resolution_ms,
            kind: match ask {
                Ask::Approval(permission) => Some(RequestKind::Permission(permission)),
                Ask::Questions(_) => None,
            },
        };
        self.out.emit(turn, EventKind::InputRequest { request: Box::new(request.clone()), task: task.clone() });
        let listed = OpenRequest { request, turn, task, state: RequestState::Pending };
        let deadline = self.now.checked_add(self.config.timeouts.input);
        self.requests.open.insert(id, Entry { asker, subject, listed, deadline });
        if !self.has_client {
            self.deny_request(id, Resolution::Dismissed);
        }
    }

    pub(super) fn answer(&mut self, id: RequestId, reply: Reply) -> Result<(), Fault> {
        if !self.config.takes_input {
            return Err(Fault::new(ErrorCode::Unsupported, "user input is not enabled"));
        }
        let Some(entry) = self.requests.open.get_mut(&id) else {
            return Err(Fault::new(ErrorCode::NotOpen, "unknown or resolved input request"));
        };
        if entry.listed.state == RequestState::Answering {
            return Err(Fault::new(ErrorCode::BadAnswer, "input request already has an accepted answer"));
        }
        if entry.deadline.is_some_and(|deadline| deadline <= self.now) {
            return Err(Fault::new(ErrorCode::NotOpen, "input request has expired"));
        }
        let decision = questions::decide(&entry.listed.request, &reply)?;
        // A question that outlived its turn names it once more, to resolve, and never on the `ack`.
        let turn = entry.listed.turn.filter(|turn| self.turns.running_ref() == Some(*turn));
        self.out.emit(
            turn,
            Ack { request: Some(id), task: entry.listed.task.clone(), ..Ack::of(CommandKind::Answer) }.into(),
        );
        if reply == Reply::Dismiss {
            self.deny_request(id, Resolution::Dismissed);
            return Ok(());
        }
        entry.listed.state = RequestState::Answering;
        entry.deadline = self.now.checked_add(self.config.timeouts.confirmation);
        let is_the_policys = matches!(entry.asker, Asker::Policy(_));
        match (entry.subject.take(), reply) {
            (Some(subject), Reply::AllowForSession) => self.requests.grants.add(subject, None),
            (Some(subject), Reply::AllowEdited { input, for_session: true }) => {
                self.requests.grants.add(subject, Some(input));
            }
            _ => {}
        }
        self.tell_asker(id, decision);
        if is_the_policys {
            self.resolve(id, Resolution::Answered);
        }
        Ok(())
    }

    pub(super) fn input_closed(&mut self, key: String, reason: Resolution) {
        if let Some(id) = self.request_of(&Asker::Agent(key)) {
            let is_pending = self.requests.open[&id].listed.state == RequestState::Pending;
            let unanswered = reason == Resolution::Answered && is_pending;
            self.resolve(id, if unanswered { Resolution::BackendClosed } else { reason });
        }
    }

    /// The call that the policy asked about has ended without a person's answer.
    pub(super) fn close_request_of_call(&mut self, call: HostCallId, reason: Resolution) {
        if let Some(id) = self.request_of(&Asker::Policy(call)) {
            self.resolve(id, reason);
        }
    }

    /// Denies the pending requests that match. An answer already on its way cannot be taken back.
    pub(super) fn deny_requests(&mut self, wanted: impl Fn(&OpenRequest) -> bool, reason: Resolution) {
        for id in self.requests.matching(|open| open.state == RequestState::Pending && wanted(open)) {
            self.deny_request(id, reason);
        }
    }

    pub(super) fn deny_request(&mut self, id: RequestId, reason: Resolution) {
        self.tell_asker(id, Decision::Deny);
        self.resolve(id, reason);
    }

    /// A non-blocking question may outlive its turn.
    pub(super) fn close_requests_of_turn(&mut self, turn: TurnRef) {
        self.close_requests(|open| open.turn == Some(turn) && open.request.blocking, Resolution::BackendClosed);
    }

    pub(super) fn close_requests_of_task(&mut self, task: &TaskRef) {
        self.close_requests(|open| open.task.as_ref() == Some(task), Resolution::BackendClosed);
    }

    pub(super) fn close_requests(&mut self, wanted: impl Fn(&OpenRequest) -> bool, reason: Resolution) {
        self.deny_requests(&wanted, reason);
        for id in self.requests.matching(wanted) {
            self.resolve(id, reason);
        }
    }

    fn tell_asker(&mut self, id: RequestId, decision: Decision) {
        let Some(entry) = self.requests.open.get(&id) else {
            return;
        };
        if let Some(approval) = entry.listed.request.approval().filter(|_| decision.is_denial()) {
            self.turns.with_running(|running| running.deny(approval.tool.clone()));
        }
        self.tell(entry.asker.clone(), decision);
    }

    fn tell(&mut self, asker: Asker, decision: Decision) {
        match asker {
            Asker::Agent(key) => self.out.actions.push(Action::Resolve { key, decision }),
            Asker::Policy(call) => self.clear_call(call, clearance_for(decision)),
        }
    }

    fn resolve(&mut self, id: RequestId, reason: Resolution) {
        if let Some(Entry { listed, .. }) = self.requests.open.remove(&id) {
            // The wait for a person was no silence of the agent's.
            if listed.request.blocking || listed.turn == self.turns.running_ref() {
                self.excuse_silence(self.now);
            }
            self.out.emit(listed.turn, EventKind::InputResolved { request: id, reason, task: listed.task });
        }
    }
}

fn clearance_for(decision: Decision) -> Clearance {
    match decision {
        Decision::Allow => Clearance::Allow { input: None, by_person: true },
        Decision::AllowEdited(input) => Clearance::Allow { input: Some(input), by_person: true },
        Decision::DenyWith(reason) => Clearance::Deny(reason),
        Decision::Deny | Decision::Answers(_) => Clearance::Deny("The user did not allow this.".to_owned()),
    }
}
