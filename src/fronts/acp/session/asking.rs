//! The agent's approvals and questions, as requests to the editor. Any response but a clear yes allows nothing.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{json, value::RawValue};

use super::{EditorSession, questions};
use crate::{
    dialects::acp::protocol::{
        PermissionOption, PermissionOptionKind, PermissionOutcome, PermissionRequest, PermissionResponse, ToolCall,
        payload,
    },
    messages::{Answer, Approval, Command, InputRequest, Question, Reply, RequestId, ToolAction},
};

const ALLOW_ONCE: &str = "allow_once";
const ALLOW_ALWAYS: &str = "allow_always";
const REJECT: &str = "reject_once";

/// A request of ours that the editor has not answered.
pub(super) struct OpenRequest {
    /// The agent's request.
    of: RequestId,
    /// The tool call on which the editor shows it.
    call: Option<String>,
    kind: RequestKind,
}

enum RequestKind {
    Approval {
        is_allowable: bool,
    },
    Form(Vec<Question>),
    /// One question, put as a request for permission to an editor that has no forms.
    Choice(Interview),
}

/// Questions that are put one at a time.
struct Interview {
    questions: Vec<Question>,
    answers: BTreeMap<String, Answer>,
}

fn option(id: &str, name: &str, kind: PermissionOptionKind) -> PermissionOption {
    PermissionOption { option_id: id.to_owned(), name: name.to_owned(), kind }
}

/// Says how far a grant for the session reaches.
fn name_of_grant(action: &ToolAction) -> &'static str {
    match action {
        ToolAction::Run { .. } => "Allow this command for the session",
        ToolAction::Read { .. } | ToolAction::Write { .. } => "Allow these files for the session",
        ToolAction::Mcp | ToolAction::Host => "Allow this tool for the session",
        _ => "Allow the same for the session",
    }
}

fn selected(result: Option<&RawValue>) -> Option<String> {
    match payload::<PermissionResponse>(result).ok()?.outcome {
        PermissionOutcome::Selected { option_id } => Some(option_id),
        PermissionOutcome::Cancelled => None,
    }
}

impl EditorSession {
    pub(super) fn ask(&mut self, request: InputRequest) {
        if let Some(approval) = request.approval() {
            return self.ask_for_approval(request.id, approval);
        }
        let InputRequest { id, questions, .. } = request;
        let has_forms = self.shared.editor.get().has_forms;
        // The protocol forbids asking for a secret in a form.
        if let Some(question) = questions.iter().find(|it| it.secret || (it.options.is_empty() && !has_forms)) {
            self.updates
                .warn(format!("the agent's question cannot be put here, and was declined: {}", question.question));
            return self.command(Command::Answer { request: id, reply: Reply::Dismiss });
        }
        if has_forms {
            let form = questions::form(self.id(), &questions);
            self.request(
                "elicitation/create",
                &form,
                OpenRequest { of: id, call: None, kind: RequestKind::Form(questions) },
            );
        } else {
            self.go_on_with(id, Interview { questions, answers: BTreeMap::new() });
        }
    }

    fn ask_for_approval(&mut self, of: RequestId, approval: &Approval) {
        let mut options = Vec::new();
        if approval.allowable {
            options.push(option(ALLOW_ONCE, "Allow once", PermissionOptionKind::AllowOnce));
            options.push(option(ALLOW_ALWAYS, name_of_grant(&approval.action), PermissionOptionKind::AllowAlways));
        }
        options.push(option(REJECT, "Reject", PermissionOptionKind::RejectOnce));
        let call = self.updates.call_to_approve(approval);
        self.request_permission(of, call, options, RequestKind::Approval { is_allowable: approval.allowable });
    }

    fn go_on_with(&mut self, of: RequestId, interview: Interview) {
        let Some(question) = interview.questions.get(interview.answers.len()) else {
            return self.command(Command::Answer { request: of, reply: Reply::Answers(interview.answers) });
        };
        let choices = question.options.iter();
        let mut options = Vec::from_iter(choices.map(|it| option(&it.id, &it.label, PermissionOptionKind::AllowOnce)));
        options.push(option(REJECT, "Do not answer", PermissionOptionKind::RejectOnce));
        let call = self.updates.call_to_answer(question);
        self.request_permission(of, call, options, RequestKind::Choice(interview));
    }

    fn request_permission(
        &mut self,
        of: RequestId,
        tool_call: ToolCall,
        options: Vec<PermissionOption>,
        kind: RequestKind,
    ) {
        let open = OpenRequest { of, call: Some(tool_call.tool_call_id.clone()), kind };
        let params = PermissionRequest { session_id: self.id().to_owned(), tool_call, options };
        self.request("session/request_permission", &params, open);
    }

    fn request(&mut self, method: &str, params: &impl Serialize, open: OpenRequest) {
        self.updates.flush_text();
        let id = self.shared.output.request(method, params);
        self.shared.open_requests.borrow_mut().insert(id, self.inbox());
        self.requests.insert(id, open);
    }

    pub(super) fn responded(&mut self, id: u64, result: Option<&RawValue>) {
        let Some(OpenRequest { of, call, kind }) = self.requests.remove(&id) else {
            return;
        };
        let reply = match kind {
            RequestKind::Approval { is_allowable } => match selected(result).as_deref().filter(|_| is_allowable) {
                Some(ALLOW_ONCE) => Reply::Allow,
                Some(ALLOW_ALWAYS) => Reply::AllowForSession,
                _ => Reply::Deny,
            },
            RequestKind::Form(questions) => questions::reply(&questions, result).unwrap_or_else(|| {
                self.updates
                    .warn("the form lacks a valid answer to a question, so the agent gets no answer".to_owned());
                Reply::Dismiss
            }),
            RequestKind::Choice(mut interview) => {
                let question = &interview.questions[interview.answers.len()];
                match selected(result).filter(|chosen| question.options.iter().any(|choice| choice.id == *chosen)) {
                    Some(chosen) => {
                        interview.answers.insert(question.id.clone(), Answer::Choices(vec![chosen]));
                        self.updates.request_closed(call, true);
                        return self.go_on_with(of, interview);
                    }
                    None => Reply::Dismiss,
                }
            }
        };
        self.updates.request_closed(call, matches!(reply, Reply::Allow | Reply::AllowForSession));
        self.command(Command::Answer { request: of, reply });
    }

    /// The agent no longer waits for an answer.
    pub(super) fn withdraw(&mut self, request: RequestId) {
        for (id, open) in self.requests.extract_if(|_, open| open.of == request) {
            self.shared.open_requests.borrow_mut().remove(&id);
            self.shared.output.notify("$/cancel_request", &json!({ "requestId": id }));
            self.updates.request_closed(open.call, false);
        }
    }
}
