//! A schema for one turn. Claude's own binds every turn of a process, so the model gets a tool of ours to answer with.
//!
//! The tool is offered only while such a turn is delivered or running. A session that never has one declares nothing.

use serde_json::{Value, json};

use super::{
    Headless,
    control::Purpose,
    host_tools::{ANSWER_SERVER, call_result, definition},
};
use crate::{
    dialects::Effects,
    messages::{Schema, ToolOutput, json},
};

pub(super) const ANSWER_TOOL: &str = "mcp__turnwise__answer";
const DESCRIPTION: &str = "Gives your final answer to the current request, in the form that the user needs. \
    You must call it once, when all other work is done, since the user reads nothing else. The call ends your turn.";
const REMINDER: &str = "Give your final answer now, by calling the tool mcp__turnwise__answer.";
/// How often the model may give a wrong answer or none, and be asked again.
const MOST_RETRIES: u32 = 4;

/// What Claude has been told of the tool.
#[derive(Debug, Default)]
pub(super) struct AnswerTool {
    pub(super) is_declared: bool,
    offered: Option<Box<Schema>>,
    /// Claude has yet to ask for the tools since they changed, so a prompt would get the old ones.
    pub(super) is_stale: bool,
}

impl AnswerTool {
    pub(super) fn list(&mut self) -> Vec<Value> {
        self.is_stale = false;
        Vec::from_iter(self.offered.iter().map(|schema| definition("answer", DESCRIPTION, schema)))
    }
}

/// The structured answer that a turn owes.
#[derive(Debug)]
pub(super) struct OwedAnswer {
    schema: Box<Schema>,
    /// It may not fit, once the retries are used up. The tracker then fails the turn.
    pub(super) given: Option<Value>,
    retries: u32,
}

impl OwedAnswer {
    pub(super) fn new(schema: Box<Schema>) -> Self {
        Self { schema, given: None, retries: 0 }
    }

    /// Takes the model's last words before a stop. Gives a reminder if it must go on.
    pub(super) fn check_at_stop(&mut self, last_words: &str) -> Option<&'static str> {
        if self.given.is_none() {
            // A model may write the answer out, in place of calling the tool.
            self.given = json::parse(last_words.as_bytes()).ok().filter(|answer| self.schema.read(answer).is_ok());
        }
        (self.given.is_none() && self.take_retry()).then_some(REMINDER)
    }

    fn take_retry(&mut self) -> bool {
        self.retries += 1;
        self.retries <= MOST_RETRIES
    }
}

impl Headless {
    /// Offers the tool with the schema of the delivered prompt or the running turn, or takes it away.
    pub(super) fn update_answer_tool(&mut self, effects: &mut Effects) {
        let owed = self.turn.as_ref().and_then(|turn| turn.owed_answer.as_ref());
        let wanted = match &self.prompt {
            Some(prompt) => prompt.schema.as_ref(),
            None => owed.map(|owed| &owed.schema),
        };
        if wanted == self.answer_tool.offered.as_ref() {
            return;
        }
        self.answer_tool.offered = wanted.cloned();
        self.answer_tool.is_stale = true;
        let request = if self.answer_tool.is_declared {
            let change = json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" });
            json!({ "subtype": "mcp_message", "server_name": ANSWER_SERVER, "message": change })
        } else {
            self.answer_tool.is_declared = true;
            self.declaration()
        };
        self.request(Purpose::Order, request, effects);
    }

    /// Takes a call of the tool, and gives its result.
    pub(super) fn answer_given(&mut self, answer: Value, is_a_subagents: bool) -> Value {
        let Some(owed) = self.turn.as_mut().and_then(|turn| turn.owed_answer.as_mut()).filter(|_| !is_a_subagents)
        else {
            return call_result(ToolOutput::error("This tool is not for your task. Answer in words."));
        };
        if let Err(misfit) = owed.schema.read(&answer)
            && owed.take_retry()
        {
            return call_result(ToolOutput::error(format!(
                "The answer {misfit}. Correct it, and call the tool again."
            )));
        }
        owed.given = Some(answer);
        let mut result = call_result(ToolOutput::text("The answer has been delivered."));
        result["_meta"] = json!({ "claude/endTurn": true, "claude/endTurnHonorsStopHooks": true });
        result
    }
}
