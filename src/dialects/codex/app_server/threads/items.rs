//! The items of a turn: what the main agent and its subagents say and do.

use serde::Deserialize;

use super::Threads;
use crate::{
    dialects::{
        Effects,
        codex::{
            app_server::incoming::{ItemParams, SubagentReport},
            enumerations::{ItemKind, Open},
            outcome::AgentMessage,
            tools::{Author, COMMAND, DYNAMIC_CALL},
        },
    },
    messages::{Content, NoticeKind, Observation},
};

#[derive(Deserialize)]
struct Reasoning {
    #[serde(default)]
    summary: Vec<String>,
    #[serde(default)]
    content: Vec<String>,
}

impl Threads {
    pub(in crate::dialects::codex::app_server) fn item(
        &mut self,
        params: ItemParams<'_>,
        is_complete: bool,
        effects: &mut Effects,
    ) -> serde_json::Result<()> {
        // An item of a new kind is most likely a tool, and the client gets it as it is.
        let kind = match Open::deserialize(&params.item["type"])? {
            Open::Known(kind) => kind,
            Open::Unknown(_) => ItemKind::DynamicToolCall,
        };
        let is_current = self.is_current(params.turn_id);
        if is_current {
            effects.observe(Observation::Activity);
            match kind {
                ItemKind::UserMessage => self.message_recorded(&params.item, effects),
                ItemKind::HookPrompt | ItemKind::ContextCompaction => {}
                _ if is_complete => self.model_answered(),
                _ => {
                    self.model_answered();
                    self.model_went_on(effects);
                }
            }
        }
        let report = SubagentReport::deserialize(&params.item).unwrap_or_default();
        self.note_subagents(params.thread_id, report, effects);
        match kind {
            ItemKind::AgentMessage if is_complete => self.message(&params, effects)?,
            ItemKind::Reasoning if is_complete && is_current => {
                let Reasoning { summary, content } = Reasoning::deserialize(&params.item)?;
                let text = [summary, content].concat().join("\n");
                if !text.is_empty() {
                    effects.observe(Observation::Content(Content::Thinking(text)));
                }
            }
            ItemKind::ContextCompaction if is_complete && is_current => {
                effects.notice(NoticeKind::Compacted, "Codex compacted the conversation");
            }
            // Codex tells what a search looks for, or which page it opens, only when the search is over.
            ItemKind::WebSearch if !is_complete => {}
            ItemKind::AgentMessage
            | ItemKind::Reasoning
            | ItemKind::ContextCompaction
            | ItemKind::UserMessage
            | ItemKind::HookPrompt
            | ItemKind::SubAgentActivity => {}
            ItemKind::CommandExecution
            | ItemKind::FileChange
            | ItemKind::McpToolCall
            | ItemKind::DynamicToolCall
            | ItemKind::CollabAgentToolCall
            | ItemKind::FunctionCallOutput
            | ItemKind::Plan
            | ItemKind::WebSearch
            | ItemKind::ImageView
            | ItemKind::ImageGeneration
            | ItemKind::Sleep
            | ItemKind::EnteredReviewMode
            | ItemKind::ExitedReviewMode => self.tool(params, is_complete, effects),
        }
        Ok(())
    }

    /// An item of a turn that is over has no author.
    fn author_of(&self, params: &ItemParams<'_>) -> Option<Author> {
        self.is_running(params.thread_id, params.turn_id).then(|| self.author_in(params.thread_id))
    }

    pub(super) fn author_in(&self, thread: &str) -> Author {
        if thread == self.root { Author::MainAgent } else { self.subagent_as_author(thread) }
    }

    fn message(&mut self, params: &ItemParams<'_>, effects: &mut Effects) -> serde_json::Result<()> {
        let Some(author) = self.author_of(params) else {
            return Ok(());
        };
        let message = AgentMessage::deserialize(&params.item)?;
        if author == Author::MainAgent {
            self.answer.note(&message);
        }
        if !message.text.is_empty() {
            author.report(Content::Text(message.text), effects);
        }
        Ok(())
    }

    fn tool(&mut self, params: ItemParams<'_>, is_complete: bool, effects: &mut Effects) {
        let id = params.item["id"].as_str().unwrap_or_default().to_owned();
        if self.has_policy {
            self.check_clearance(&id, &params.item, is_complete, effects);
        }
        // Codex says that a host's tool has failed when it interrupts one.
        if params.item["type"] == DYNAMIC_CALL
            && is_complete
            && self.is_interrupted(params.thread_id)
            && let Some(call) = self.tools.get_mut(&id)
        {
            call.was_stopped = true;
        }
        // A script that its turn left behind makes its next call in a later one.
        let joins_running_turn =
            params.thread_id == self.root && self.is_busy() && !is_complete && params.item["type"] != COMMAND;
        let author = self.author_of(&params).or(joins_running_turn.then_some(Author::MainAgent));
        // Some items complete without having started. After an interrupt, that is one which we have ended already.
        if !is_complete || (author.is_some() && !self.is_interrupted(params.thread_id)) {
            self.tools.start(&id, params.thread_id, &params.item, author, effects);
        }
        if is_complete {
            self.tools.complete(&id, params.item, effects);
        }
    }

    fn model_answered(&mut self) {
        if let Some(turn) = self.turns.get_mut(&self.root) {
            turn.has_reply = true;
            turn.answered_by.get_or_insert_with(|| self.model.clone());
        }
    }
}
