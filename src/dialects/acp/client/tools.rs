//! Tool calls. An agent tells of one in several reports, which are merged by id into one call and one result.

use super::{
    Client,
    call::{Call, Context, Stage, has_fields},
};
use crate::{
    dialects::{
        Effects,
        acp::{
            profile::{Profile, ToolNames},
            protocol::{ToolCall, ToolCallStatus, ToolKind},
        },
    },
    messages::ToolStatus,
};

/// The calls of one turn, in the order of their start.
#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

impl Calls {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn any_is_open(&self) -> bool {
        self.0.iter().any(|call| call.stage != Stage::Ended)
    }

    pub(super) fn get(&mut self, id: &str) -> Option<&mut Call> {
        self.0.iter_mut().rev().find(|call| call.id == id)
    }

    pub(super) fn by_models_id(&mut self, id: &str) -> Option<&mut Call> {
        self.0.iter_mut().rev().find(|call| call.id == id || call.models_id() == id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Call> {
        self.0.iter()
    }

    /// Takes a report in, and gives the call that it is about.
    pub(super) fn merge(&mut self, report: ToolCall, profile: &Profile) -> &mut Call {
        let position = self.0.iter().rposition(|call| call.id == report.tool_call_id).unwrap_or_else(|| {
            self.0.push(Call::new(&report, profile));
            self.0.len() - 1
        });
        let call = &mut self.0[position];
        if call.stage != Stage::Ended {
            call.merge(report, profile);
        }
        call
    }
}

impl super::Setup {
    pub(super) fn context<'a>(&'a self, profile: &'a Profile) -> Context<'a> {
        Context { profile, cwd: &self.cwd, host_tools: &self.host_tools, server_names: &self.server_names }
    }
}

impl Client {
    pub(super) fn tool_reported(&mut self, report: ToolCall, effects: &mut Effects) {
        let Some(turn) = &mut self.turn else {
            return;
        };
        let status = report.status;
        let is_known = turn.calls.get(&report.tool_call_id).is_some();
        // A report without a title is about a call of a turn that has ended.
        if !is_known && (report.title.is_none() || self.ended_calls.contains(&report.tool_call_id)) {
            return;
        }
        if !is_known {
            turn.note_call(effects);
        }
        if matches!(status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed)) {
            // Copilot sends a subagent's text as the model's own, and it must not run into the answer.
            turn.block.close(effects);
        }
        let has_input = report.raw_input.is_some();
        let context = self.setup.context(self.profile);
        let call = turn.calls.merge(report, self.profile);
        match status {
            _ if call.stage == Stage::Ended => {}
            // Some agents call a tool that the cancel has killed completed.
            Some(ToolCallStatus::Completed | ToolCallStatus::Failed) if turn.was_cancelled => {
                let has_edited = status == Some(ToolCallStatus::Completed) && call.kind == Some(ToolKind::Edit);
                call.end(if has_edited { ToolStatus::Completed } else { ToolStatus::Cancelled }, &context, effects);
            }
            Some(ToolCallStatus::Completed) => call.end(ToolStatus::Completed, &context, effects),
            Some(ToolCallStatus::Failed) => call.end(ToolStatus::Failed, &context, effects),
            Some(ToolCallStatus::InProgress) if has_fields(&call.input) => call.announce(&context, effects),
            _ if self.profile.tool_names == ToolNames::FirstTitle => {}
            Some(ToolCallStatus::InProgress) => call.announce(&context, effects),
            _ if has_input && self.profile.tool_names == ToolNames::PlainTitle => call.announce(&context, effects),
            _ if has_fields(&call.input) => call.announce(&context, effects),
            _ => {}
        }
    }

    /// Ends the calls that the agent has left open at the end of their turn.
    pub(super) fn close_calls(&mut self, effects: &mut Effects) {
        let Some(turn) = &mut self.turn else {
            return;
        };
        let context = self.setup.context(self.profile);
        self.ended_calls.clear();
        for call in turn.calls.0.iter_mut().filter(|call| call.stage != Stage::Ended) {
            call.end_with_turn(turn.was_cancelled, &context, effects);
            self.ended_calls.push(call.id.clone());
        }
    }
}
