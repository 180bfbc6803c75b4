//! `codex exec --json`: one process for one prompt, which it reads from stdin to the end.

mod incoming;
mod launch;
mod mcp;

use std::time::Instant;

use serde::Deserialize;
use serde_json::Value;

use self::incoming::{Item, Line, Said};
use super::{
    Codex,
    launch::{self as common, config_override},
    mcp::McpServers,
    outcome::{self, Answer, COMPLETED, FAILED, Tokens},
    profile::Profile,
    project::Project,
    tools::{COMMAND, FILE_CHANGE, MCP_CALL, Shown, Tools},
};
use crate::{
    dialects::{Dialect, Effect, Effects, History, Input, Options, Plan, Sandbox, Site, Trust},
    messages::{Action, Basis, Content, Ending, ErrorCode, Failure, Fault, NoticeKind, Observation, Ticket, json},
};

pub(super) fn plan(codex: &Codex, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
    let prompt = launch::check(codex, options, &site)?;
    let mut launch = common::begin("exec", codex, options, &site)?;
    let (project, profile) = (Project::locate(site.cwd)?, Profile::locate(codex, &site)?);
    let saved = (options.trust == Trust::AsSaved).then(|| profile.settings().projects);
    let trusted = project.is_trusted(options.trust, saved.as_ref());
    if let Some(table) = project.trust_override(options.trust, trusted) {
        launch.args(config_override("projects", &table));
    }
    let servers = McpServers::new(options, &site)?;
    launch::add_options(&mut launch, options, prompt, &servers, &site)?;
    let dialect = Exec {
        trusted,
        instructions: (!trusted).then(|| project.instructions()).flatten(),
        secrets: common::secrets_in(options, &servers),
        is_sandboxed: common::sandbox(options) != Sandbox::DangerFullAccess,
        model: options.model.clone(),
        earlier_tokens: match &options.history {
            History::Resume(id) => profile.tokens_used_by(id),
            History::New | History::Latest => Some(Tokens::default()),
        },
        answer: Answer::new(options.schema.is_some()),
        ..Exec::default()
    };
    Ok(Plan { launch, dialect: Box::new(dialect) })
}

#[derive(Default)]
struct Exec {
    trusted: bool,
    /// The project's, where Codex skips them. Stdin is the only private way in, so they go ahead of the prompt.
    instructions: Option<String>,
    secrets: Vec<String>,
    is_sandboxed: bool,
    /// Codex names a model only when it reroutes.
    model: Option<String>,
    /// What the thread had used before. Without that the turn's own usage cannot be told.
    earlier_tokens: Option<Tokens>,
    thread: Option<String>,
    ticket: Option<Ticket>,
    /// An item has come from the model.
    has_output: bool,
    answer: Answer,
    tools: Tools,
}

impl Dialect for Exec {
    fn handle_input(&mut self, input: Input<'_>, _: Instant, effects: &mut Effects) {
        match input {
            Input::Started { .. } => self.secrets.drain(..).for_each(|secret| effects.request(Effect::Conceal(secret))),
            Input::Line(line) => {
                if let Err(error) = json::parse(line).and_then(|line| self.line(line, effects)) {
                    effects.notice(NoticeKind::UnreadableLine, format!("a line from codex: {error}"));
                }
            }
            Input::Exited(exit) => {
                effects.observe(Observation::Failed(common::exited("exec", exit, self.thread.is_some())));
            }
            _ => {}
        }
    }

    fn handle_action(&mut self, action: Action, _: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, _) if self.ticket.is_some() => {
                let ending = Ending::failed(Basis::ERROR, Failure::Undelivered, "codex exec takes one prompt");
                effects.observe(Observation::PromptRefused(ticket, ending));
            }
            Action::Deliver(ticket, prompt) => {
                self.ticket = Some(ticket);
                effects.write(Vec::from_iter(self.instructions.take().into_iter().chain([prompt.text])).join("\n\n"));
                effects.request(Effect::CloseInput);
            }
            // Only a signal stops it, and that ends the session.
            Action::Interrupt { .. } => {
                effects.observe(Observation::Failed(Fault::new(ErrorCode::Closed, "codex exec was interrupted")));
            }
            Action::Withdraw | Action::Resolve { .. } | Action::StopTask(_) => {}
        }
    }
}

impl Exec {
    fn line(&mut self, line: Line, effects: &mut Effects) -> serde_json::Result<()> {
        match line {
            Line::ThreadStarted { thread_id } => {
                self.thread = Some(thread_id.clone());
                effects.observe(Observation::Ready { session_id: thread_id, project_trusted: self.trusted });
            }
            Line::TurnStarted {} => {
                self.ticket.into_iter().for_each(|it| effects.observe(Observation::PromptAccepted(it)))
            }
            Line::ItemStarted { item } => self.item(item, false, effects)?,
            Line::ItemCompleted { item } => self.item(item, true, effects)?,
            // This is the only sign of it.
            Line::TurnCompleted { usage }
                if !self.has_output && (usage == Tokens::default() || Some(usage) == self.earlier_tokens) =>
            {
                let why = "the prompt did not reach the model; a hook may have refused it";
                self.end(Ending::failed(Basis::BLOCKED, Failure::Undelivered, why), effects);
            }
            Line::TurnCompleted { usage } => {
                if let Some(earlier) = self.earlier_tokens {
                    effects.observe(Observation::Used(usage.since(earlier).into()));
                }
                self.model.take().into_iter().for_each(|model| effects.observe(Observation::Model(model)));
                self.end(Ending::success(COMPLETED), effects);
            }
            Line::TurnFailed { error } => self.fail(&error.message, effects),
            // An error that is final comes again with the end of the turn.
            Line::Error(error) => match error.retry_cause() {
                // Codex has tried to refresh the credential by now.
                Some(cause) if incoming::failure(cause) == Failure::Rejected => self.fail(cause, effects),
                Some(_) => effects.notice(NoticeKind::Retry, error.message),
                None => {}
            },
            Line::Other => effects.observe(Observation::Activity),
        }
        Ok(())
    }

    fn item(&mut self, fields: Value, completed: bool, effects: &mut Effects) -> serde_json::Result<()> {
        let item = Item::deserialize(&fields)?;
        self.has_output |= !matches!(item, Item::Error(_));
        match item {
            Item::Tool => self.tool(incoming::respelt(fields), completed, effects),
            _ if !completed => effects.observe(Observation::Activity),
            Item::AgentMessage(message) => {
                self.answer.note(&message);
                effects.observe(Observation::Content(Content::Text(message.text)));
            }
            Item::Reasoning { text } => effects.observe(Observation::Content(Content::Thinking(text))),
            Item::Error(warning) => self.warn(warning, effects),
        }
        Ok(())
    }

    fn warn(&mut self, warning: Said, effects: &mut Effects) {
        if let Some(model) = warning.rerouted_to() {
            self.model = Some(model.to_owned());
            effects.notice(NoticeKind::ModelFallback, warning.message);
        } else if !outcome::is_routine(&warning.message) {
            effects.notice(NoticeKind::Warning, warning.message);
        }
    }

    fn tool(&mut self, mut item: Value, completed: bool, effects: &mut Effects) {
        let id = item["id"].as_str().unwrap_or_default().to_owned();
        self.tools.start(&id, self.thread.as_deref().unwrap_or_default(), &item, Shown::Tool, effects);
        if completed {
            if self.was_refused(&item) {
                item["status"] = "declined".into();
            }
            self.tools.complete(&id, item, effects);
        }
    }

    /// Codex rejects every request for an approval, and reports the tool as one that failed.
    fn was_refused(&self, item: &Value) -> bool {
        item["status"] == "failed"
            && match item["type"].as_str().unwrap_or_default() {
                COMMAND => item["exitCode"].is_null(),
                FILE_CHANGE => self.is_sandboxed,
                MCP_CALL => {
                    item["error"]["message"].as_str().is_some_and(|why| why.contains("approval is unavailable"))
                }
                _ => false,
            }
    }

    fn fail(&mut self, error: &str, effects: &mut Effects) {
        self.end(Ending::failed(FAILED, incoming::failure(error), error), effects);
    }

    fn end(&mut self, ending: Ending, effects: &mut Effects) {
        // Its commands die with it, so none becomes a task.
        self.tools.abort(self.thread.as_deref().unwrap_or_default(), |_| false, effects);
        effects.observe(Observation::TurnEnded(self.answer.conclude(ending)));
        effects.observe(Observation::Finished);
    }
}
