//! The agent's requests for permission, which become approvals, or questions where the agent uses them to ask one.

use std::time::Instant;

use serde_json::{Map, Value, json, value::RawValue};

use super::{
    Client,
    call::{Call, text_of},
};
use crate::{
    dialects::{
        Effects,
        acp::protocol::{
            PermissionOption, PermissionOptionKind, PermissionOutcome, PermissionRequest, PermissionResponse, RpcError,
            error_line, result_line,
        },
    },
    messages::{
        Approval, Ask, Asked, Choice, Decision, NoticeKind, Observation, Question, Resolution, TaskId, ToolAction, json,
    },
};

/// Where tools have the folder that a command runs in.
const FOLDER_FIELDS: [&str; 4] = ["workdir", "directory", "dir_path", "cwd"];
/// Kimi offers the answers to its question as the options.
const KIMIS_QUESTION_TOOL: &str = "AskUserQuestion";
/// Qwen has its questions in the input, and takes the answers beside the outcome.
const QWENS_QUESTION_TOOL: &str = "ask_user_question";

pub(super) struct OpenRequest {
    id: Value,
    call_id: String,
    options: Vec<PermissionOption>,
    is_question: bool,
    /// The subagent in the background that asks, if it is not the running turn.
    task: Option<TaskId>,
}

impl OpenRequest {
    /// The first option of a kind is the plain one. A second may change the mode, and `allow_always` may be saved.
    fn option(&self, kind: PermissionOptionKind) -> Option<&PermissionOption> {
        self.options.iter().find(|option| option.kind == kind)
    }

    fn answer(&self, option: Option<&PermissionOption>, effects: &mut Effects) {
        effects.write(result_line(&self.id, &response(option)));
    }
}

fn response(option: Option<&PermissionOption>) -> PermissionResponse {
    let selected = option.map(|option| PermissionOutcome::Selected { option_id: option.option_id.clone() });
    PermissionResponse { outcome: selected.unwrap_or(PermissionOutcome::Cancelled) }
}

impl Client {
    pub(super) fn permission_requested(
        &mut self,
        id: Value,
        params: Option<&RawValue>,
        now: Instant,
        effects: &mut Effects,
    ) {
        // Nobody can consent to what is not shown, so nothing is cut from a request.
        let request = params.and_then(|params| serde_json::from_value(json::whole(params).ok()?).ok());
        let Some(PermissionRequest { tool_call: mut report, options, .. }) = request else {
            effects.notice(NoticeKind::UnreadableLine, "a request for permission could not be read, and was refused");
            return effects.write(error_line(&id, &RpcError::new(RpcError::INVALID_PARAMS, "Invalid params")));
        };
        let call_id = report.tool_call_id.clone();
        let is_reported = self.turn.as_mut().is_some_and(|turn| turn.calls.get(&call_id).is_some());
        let is_only_asked = report.kind.is_none() && !is_reported;
        let task = if is_only_asked { self.asking_subagent(now, effects) } else { None };
        let mut open = OpenRequest { id, call_id, options, is_question: false, task };
        if open.task.is_none() {
            self.notice_work(now, effects);
            self.release_cancel(now, effects);
            self.heard(now);
            match &mut self.turn {
                Some(turn) if !turn.was_cancelled => turn.note_call(effects),
                _ => return open.answer(None, effects),
            }
        }

        let native = json!(report).as_object().cloned().unwrap_or_default();
        let details = text_of(report.content.clone().unwrap_or_default());
        let asked_input = report.raw_input.clone().unwrap_or_default();
        if let Some(call) = self.turn.as_mut().and_then(|turn| turn.calls.get(&open.call_id)) {
            call.take_input_from_text();
            // A request may describe an edit in other terms than the model's, which the call keeps.
            report.raw_input.take_if(|input| input["command"].is_null() && call.has_whole_input());
        }
        let context = self.setup.context(self.profile);
        let call = match &mut self.turn {
            Some(turn) if !is_only_asked => turn.calls.merge(report, self.profile),
            _ => &mut Call::only_asked(report, self.profile),
        };
        let action = call.action(&context);
        let questions = questions(call.name(), &asked_input, &details, &open.options);
        call.announce(&context, effects);

        open.is_question = questions.is_some();
        let allow = open.option(PermissionOptionKind::AllowOnce);
        if questions.is_none() && allow.is_some() && (self.setup.bypass || action == ToolAction::Host) {
            return open.answer(allow, effects);
        }
        let ask = questions.map(Ask::Questions).unwrap_or_else(|| {
            let operation = match &action {
                ToolAction::Run { command } => command.clone(),
                _ if call.input.as_object().is_some_and(|input| !input.is_empty()) => call.input.to_string(),
                _ => call.title.clone(),
            };
            let mut approval = Approval::new(call.name(), operation, action);
            approval.tool_use_id = (!is_only_asked).then(|| call.id.clone());
            approval.reason = Some(details.clone()).filter(|details| !details.is_empty());
            approval.allowable = allow.is_some();
            approval.native = native;
            Ask::Approval(approval)
        });
        let folder = FOLDER_FIELDS.iter().find_map(|field| call.input[field].as_str().or(asked_input[field].as_str()));
        // Gemini tells a command's folder only in words, in brackets at their start.
        let folder = folder.or_else(|| Some(details.strip_prefix('[')?.split_once(']')?.0));
        let key = open.id.to_string();
        let asked = Asked {
            circumstances: folder.unwrap_or_default().to_owned(),
            blocking: open.task.is_none(),
            task: open.task.clone(),
            ..Asked::new(&key, ask)
        };
        self.open_requests.insert(key, open);
        effects.observe(Observation::InputAsked(Box::new(asked)));
    }

    pub(super) fn resolve(&mut self, key: &str, decision: Decision, effects: &mut Effects) {
        let Some(open) = self.open_requests.remove(key) else {
            return;
        };
        // The protocol has no confirmation, so the answer counts once it is written.
        effects.observe(Observation::InputClosed { key: key.to_owned(), reason: Resolution::Answered });
        let asking_turn = self.turn.as_mut().filter(|turn| open.task.is_none() && !turn.was_cancelled);
        if asking_turn.is_none() && open.task.is_none() {
            return open.answer(None, effects);
        }
        let allow = open.option(PermissionOptionKind::AllowOnce);
        match decision {
            Decision::Allow => open.answer(allow, effects),
            Decision::Answers(answers) if open.is_question => {
                let label = answers.first().and_then(|answer| answer.first());
                let chosen = open.options.iter().find(|option| Some(&option.name) == label);
                let chosen = chosen.filter(|option| option.kind == PermissionOptionKind::AllowOnce);
                let mut result = json!(response(chosen.or(allow)));
                let numbered = answers.iter().enumerate().map(|(n, answer)| (n.to_string(), answer.join(", ").into()));
                result["answers"] = Map::from_iter(numbered).into();
                effects.write(result_line(&open.id, &result));
            }
            denial => {
                if matches!(denial, Decision::DenyWith(_)) {
                    effects.notice(NoticeKind::Warning, "the protocol cannot tell the model the reason for a denial");
                }
                if let Some(turn) = asking_turn {
                    turn.note_denial(&open.call_id);
                }
                open.answer(open.option(PermissionOptionKind::RejectOnce), effects);
            }
        }
    }

    pub(super) fn request_withdrawn(&mut self, id: &Value, effects: &mut Effects) {
        if let Some((key, open)) = self.open_requests.remove_entry(&id.to_string()) {
            open.answer(None, effects);
            effects.observe(Observation::InputClosed { key, reason: Resolution::BackendClosed });
        }
    }

    pub(super) fn has_request_of(&self, task: &TaskId) -> bool {
        self.open_requests.values().any(|open| open.task.as_ref() == Some(task))
    }

    /// Every request must have its response, even when its turn is over.
    pub(super) fn close_requests(&mut self, effects: &mut Effects) {
        for id in
            Vec::from_iter(self.open_requests.values().filter(|open| open.task.is_none()).map(|open| open.id.clone()))
        {
            self.request_withdrawn(&id, effects);
        }
    }
}

/// The questions that a request stands for, if its tool asks the user.
fn questions(tool: &str, input: &Value, details: &str, options: &[PermissionOption]) -> Option<Vec<Question>> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    match tool {
        KIMIS_QUESTION_TOOL => {
            let answers = options.iter().filter(|option| option.kind == PermissionOptionKind::AllowOnce);
            let options = answers.map(|option| Choice { label: option.name.clone(), ..Choice::default() }).collect();
            Some(vec![Question { question: details.to_owned(), options, ..Question::default() }])
        }
        QWENS_QUESTION_TOOL => {
            let choice = |it: &Value| Choice {
                label: text(&it["label"]),
                description: text(&it["description"]),
                ..Choice::default()
            };
            let question = |it: &Value| Question {
                header: text(&it["header"]),
                question: text(&it["question"]),
                options: it["options"].as_array().into_iter().flatten().map(choice).collect(),
                multi_select: it["multiSelect"] == true,
                allow_text: true,
                ..Question::default()
            };
            Some(input["questions"].as_array()?.iter().map(question).collect())
        }
        _ => None,
    }
}
