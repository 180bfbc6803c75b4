//! The server's own requests. Each gets a reply, or its turn would wait for ever.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    approvals::ApprovalRules,
    asking::{NativeQuestion, RequestParams},
    incoming::{Address, RpcMessage},
    outgoing::{self, ClientRequest, Purpose, Rpc},
    threads::Threads,
};
use crate::{
    dialects::{
        Effect, Effects,
        codex::tools::{COMMAND, DYNAMIC_CALL, FILE_CHANGE, MCP_CALL},
    },
    messages::{Ask, Asked, Decision, ErrorCode, Fault, NoticeKind, Observation, Resolution, TaskId},
};

const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;

#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantArray))]
pub(super) enum RequestMethod {
    #[strum(serialize = "item/commandExecution/requestApproval")]
    Command,
    #[strum(serialize = "item/fileChange/requestApproval")]
    FileChange,
    #[strum(serialize = "mcpServer/elicitation/request")]
    Elicitation,
    #[strum(serialize = "item/tool/requestUserInput")]
    Questions,
    #[strum(serialize = "item/permissions/requestApproval")]
    Permissions,
    #[strum(serialize = "item/tool/call")]
    DynamicTool,
    #[strum(serialize = "execCommandApproval")]
    LegacyCommand,
    #[strum(serialize = "applyPatchApproval")]
    LegacyPatch,
}

#[derive(Clone, Copy)]
pub(super) enum ApprovalReply {
    Accept,
    /// The turn goes on. Codex takes this even where it does not offer it.
    Decline,
    /// The turn stops too.
    Cancel,
}

impl RequestMethod {
    /// The result that carries a reply to an approval. The kinds that we never relay can only be refused.
    pub(super) fn result(self, reply: ApprovalReply) -> Value {
        let word = match reply {
            ApprovalReply::Accept => "accept",
            ApprovalReply::Decline => "decline",
            ApprovalReply::Cancel => "cancel",
        };
        match self {
            Self::Command | Self::FileChange => json!({ "decision": word }),
            Self::Elicitation => {
                json!({ "action": word, "content": matches!(reply, ApprovalReply::Accept).then(Map::new) })
            }
            Self::Questions => answers([]),
            Self::Permissions => json!({ "permissions": {} }),
            Self::DynamicTool => json!({ "success": false, "contentItems": [] }),
            Self::LegacyCommand | Self::LegacyPatch => {
                json!({ "decision": { "denied": { "rejection": "Not allowed." } } })
            }
        }
    }

    pub(super) fn tool(self) -> &'static str {
        match self {
            Self::Command | Self::LegacyCommand => COMMAND,
            Self::FileChange | Self::LegacyPatch => FILE_CHANGE,
            Self::Elicitation => MCP_CALL,
            Self::Questions => "requestUserInput",
            Self::Permissions => "requestPermissions",
            Self::DynamicTool => DYNAMIC_CALL,
        }
    }
}

pub(super) fn answers(by_question: impl IntoIterator<Item = (String, Vec<String>)>) -> Value {
    let answers = by_question.into_iter().map(|(id, labels)| (id, json!({ "answers": labels })));
    json!({ "answers": Map::from_iter(answers) })
}

#[derive(Default)]
pub(super) struct ServerRequests {
    /// The requests that wait for the tracker's decision, by the text of their ids.
    open: HashMap<String, OpenServerRequest>,
    pub(super) rules: ApprovalRules,
}

struct OpenServerRequest {
    id: Value,
    kind: RequestMethod,
    thread: String,
    /// The tool call that waits for the reply.
    call: Option<String>,
    questions: Vec<NativeQuestion>,
}

pub(super) fn reply(id: &Value, result: Value, effects: &mut Effects) {
    outgoing::write(&json!({ "id": id, "result": result }), effects);
}

pub(super) fn decline(id: &Value, kind: RequestMethod, effects: &mut Effects) {
    effects.observe(Observation::Denied(kind.tool().to_owned()));
    reply(id, kind.result(ApprovalReply::Decline), effects);
}

fn reject(id: &Value, code: i32, message: &str, effects: &mut Effects) {
    outgoing::write(&json!({ "id": id, "error": { "code": code, "message": message } }), effects);
}

impl ServerRequests {
    pub(super) fn receive(
        &mut self,
        id: &Value,
        request: &RpcMessage<'_>,
        threads: &mut Threads,
        effects: &mut Effects,
    ) {
        let Some(kind) = request.method.and_then(|method| method.parse().ok()) else {
            return reject(id, METHOD_NOT_FOUND, "this client does not know the method", effects);
        };
        let received = request.whole_params().inspect_err(|_| decline(id, kind, effects)).and_then(|native| {
            let relayed = self.relay(id, kind, native, threads, effects);
            relayed.inspect_err(|_| reject(id, INVALID_PARAMS, "this client cannot read the parameters", effects))
        });
        if let Err(error) = received {
            effects.notice(NoticeKind::UnreadableLine, format!("refused a request from codex: {error}"));
        }
    }

    fn relay(
        &mut self,
        id: &Value,
        kind: RequestMethod,
        native: Value,
        threads: &mut Threads,
        effects: &mut Effects,
    ) -> serde_json::Result<()> {
        let params = match kind {
            // Their `command` is a list, and nothing of theirs is needed to refuse them.
            RequestMethod::LegacyCommand | RequestMethod::LegacyPatch => RequestParams::default(),
            _ => RequestParams::deserialize(&native)?,
        };
        if !params.can_be_relayed(kind) {
            let method: &str = kind.into();
            let message = format!("refused codex's {method}: only questions and single operations can be relayed");
            effects.observe(Observation::Error(Fault::new(ErrorCode::Unsupported, message)));
            decline(id, kind, effects);
            return Ok(());
        }

        let thread = Address::deserialize(&native)?.thread_id.to_owned();
        let mut task = threads.task_of(&thread);
        let mut item = Value::Null;
        if let Some(call) = threads.tools.find(|call| call.thread == thread && params.is_about(call)) {
            call.was_asked_about = true;
            item = call.item.clone();
            if call.is_task() {
                task = Some(TaskId(params.item_id.clone()));
            }
        }
        let call = item["id"].as_str().map(str::to_owned);
        if call.as_ref().is_some_and(|call| self.rules.is_covered(kind, &params, threads.consent_to(call))) {
            reply(id, kind.result(ApprovalReply::Accept), effects);
            return Ok(());
        }
        let circumstances = params.circumstances(&native);
        let ask = match kind {
            RequestMethod::Questions => Ask::Questions(params.questions.iter().map(NativeQuestion::shown).collect()),
            _ => Ask::Approval(params.approval(kind, native, item)),
        };
        let RequestParams { questions, is_blocking, auto_resolution_ms, .. } = params;
        let asked = Asked {
            circumstances,
            key: id.to_string(),
            ask,
            blocking: is_blocking.unwrap_or(true),
            task,
            auto_resolution_ms,
        };
        self.open.insert(asked.key.clone(), OpenServerRequest { id: id.clone(), kind, thread, call, questions });
        effects.observe(Observation::InputAsked(Box::new(asked)));
        Ok(())
    }

    pub(super) fn resolve(
        &mut self,
        key: &str,
        decision: Decision,
        threads: &mut Threads,
        rpc: &mut Rpc,
        effects: &mut Effects,
    ) {
        if let (Decision::DenyWith(reason), Some(request)) = (&decision, self.open.get(key)) {
            let explanation = ClientRequest::explain_denial(&request.thread, reason);
            return rpc.send(explanation, Purpose::Denial(key.to_owned()), effects);
        }
        let Some(OpenServerRequest { id, kind, thread, call, questions }) = self.open.remove(key) else {
            return;
        };
        if let Some(call) = call.and_then(|call| threads.tools.get_mut(&call)) {
            call.was_denied = decision.is_denial();
        }
        let result = match decision {
            Decision::Allow => kind.result(ApprovalReply::Accept),
            // The reply overtakes the interrupt, and after a plain refusal the model would get one more step.
            Decision::Deny if threads.is_interrupted(&thread) => kind.result(ApprovalReply::Cancel),
            Decision::Deny | Decision::DenyWith(_) | Decision::AllowEdited(_) => kind.result(ApprovalReply::Decline),
            Decision::Answers(given) => {
                let secrets = questions.iter().zip(&given).filter(|(question, _)| question.is_secret);
                for text in secrets.flat_map(|(_, texts)| texts) {
                    effects.request(Effect::Conceal(text.clone()));
                }
                answers(questions.into_iter().map(|question| question.id).zip(given))
            }
        };
        reply(&id, result, effects);
    }

    /// Codex says the same of a request that it has withdrawn and of one whose reply it has.
    pub(super) fn resolved(&mut self, id: &Value, effects: &mut Effects) {
        let key = id.to_string();
        let reason = if self.open.remove(&key).is_some() { Resolution::BackendClosed } else { Resolution::Answered };
        effects.observe(Observation::InputClosed { key, reason });
    }
}
