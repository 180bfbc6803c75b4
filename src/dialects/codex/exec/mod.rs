//! `codex exec --json`: one process for one prompt, which it reads from stdin to the end.

mod incoming;
mod launch;
mod mcp;

use std::time::Instant;

use serde::Deserialize;
use serde_json::Value;

use self::incoming::{ExecDiagnostic, ExecItem, ExecLine};
use super::{
    Codex, errors,
    launch::{self as common, config_override},
    leftovers::Leftovers,
    mcp::McpServers,
    outcome::{self, AnswerDraft, COMPLETED, FAILED, INTERRUPTED, Tokens},
    permissions::PermissionChoice,
    profile::Profile,
    project::Project,
    skills, subagent_hook,
    tools::{Author, COMMAND, EXEC_SUBAGENT_CALL, FILE_CHANGE, MCP_CALL, Tools},
};
use crate::{
    dialects::{Dialect, Effect, Effects, Exit, History, Input, Options, Plan, Sandbox, Site},
    messages::{
        self, Action, Basis, Content, Ending, ErrorCode, Failure, Fault, NoticeKind, Observation, Ticket, json,
    },
};

/// What Codex writes on stderr when it exits because it has refused the prompt.
const PROMPT_REFUSED: &str = "turn/start failed: ";
/// In a warning, it means that a sandbox or an approval policy is not the one that we asked for.
const OVERRULED: &str = "is disallowed by requirements";

pub(super) fn plan(codex: &Codex, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
    let prompt = launch::check(codex, &site)?;
    let mut launch = common::begin("exec", codex, options, &site)?;
    let profile = Profile::locate(codex, &site)?;
    let mut project = Project::open(options, &site, &profile, &mut launch)?;
    project.instruct_subagents(&mut launch, &site);
    let leaves_subagents_uninstructed = project.leaves_subagents_uninstructed();
    let hooks = project.has_subagent_hook.then(|| project.layers.callers_hooks());
    let Project { is_trusted: trusted, layers, trust_override, instructions, .. } = project;
    if let Some(table) = trust_override {
        launch.args(config_override("projects", &table));
    }
    let servers = McpServers::new(options, &site)?;
    let permissions = PermissionChoice::choose(options, codex.default_sandbox, site.cwd, &layers, trusted);
    let skills = skills::mentioned_and_installed(options, &profile, &site);
    if !skills.is_empty() {
        launch.args(config_override(skills::SETTING, &skills.into_iter().map(skills::turned_off).collect()));
    }
    launch::add_options(&mut launch, options, &servers, &permissions, &site)?;
    // The table holds the caller's own hooks too, and so it follows the caller's overrides.
    launch.args(hooks.iter().flat_map(|table| config_override("hooks", table)));
    launch::add_prompt(&mut launch, options, prompt, &site);
    let mut first_effects = Leftovers::new(options, &site).effects(&layers.merged(trusted));
    first_effects.extend(common::secrets_in(options, &servers).into_iter().map(Effect::Conceal));
    let dialect = Exec {
        trusted,
        instructions,
        leaves_subagents_uninstructed,
        first_effects,
        is_sandboxed: permissions.wanted != Sandbox::DangerFullAccess,
        sandbox: permissions.sandbox(),
        bypass: permissions.bypass,
        overruled: permissions.check(None)?,
        model: options.model.clone(),
        earlier_tokens: match &options.history {
            History::Resume(id) => profile.tokens_used_by(id),
            History::New | History::Latest => Some(Tokens::default()),
        },
        answer: AnswerDraft::new(options.schema.is_some()),
        ..Exec::default()
    };
    Ok(Plan { launch, dialect: Box::new(dialect) })
}

#[derive(Default)]
struct Exec {
    trusted: bool,
    /// The project's instructions, where Codex skips them. Stdin is the only private way in, so they go ahead of the prompt.
    instructions: Option<String>,
    leaves_subagents_uninstructed: bool,
    /// What is asked for as soon as Codex has started.
    first_effects: Vec<Effect>,
    is_sandboxed: bool,
    /// The sandbox that holds, as far as we can tell. Codex does not report it.
    sandbox: Option<Sandbox>,
    bypass: bool,
    /// A notice that the sandbox is an administrator's choice.
    overruled: Option<String>,
    is_ready: bool,
    /// The turn has started and has not ended.
    is_in_turn: bool,
    /// Codex names a model only when it reroutes.
    model: Option<String>,
    /// What the thread had used before. Without that the turn's own usage cannot be told.
    earlier_tokens: Option<Tokens>,
    thread: Option<String>,
    ticket: Option<Ticket>,
    /// An item has come from the model.
    has_output: bool,
    /// The model has started a subagent, and has not waited since.
    has_unawaited_subagent: bool,
    answer: AnswerDraft,
    tools: Tools,
}

impl Dialect for Exec {
    fn handle_input(&mut self, input: Input<'_>, _: Instant, effects: &mut Effects) {
        match input {
            Input::Started { .. } => {
                for effect in self.first_effects.drain(..) {
                    effects.request(effect);
                }
            }
            Input::Line(line) => {
                if let Err(error) = json::parse(line).and_then(|line| self.line(line, effects)) {
                    effects.notice(NoticeKind::UnreadableLine, format!("a line from codex: {error}"));
                }
            }
            Input::Exited(exit) => self.exited(exit, effects),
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
                effects.write(Vec::from_iter(self.instructions.clone().into_iter().chain([prompt.text])).join("\n\n"));
                effects.request(Effect::CloseInput);
            }
            // Only a signal stops `codex exec`, and that ends the session.
            Action::Interrupt { .. } => {
                effects.observe(Observation::Failed(Fault::new(ErrorCode::Closed, "codex exec was interrupted")));
            }
            // Its features rule the others out.
            _ => {}
        }
    }
}

/// The ending of a prompt that got no turn, if stderr says why.
fn refusal(stderr: &str) -> Option<Ending> {
    if let Some((_, why)) = stderr.split_once(PROMPT_REFUSED) {
        return Some(Ending::failed(Basis::ERROR, Failure::Undelivered, format!("codex refused the prompt: {why}")));
    }
    stderr.lines().map(|line| line.trim_start_matches("Error: ")).find_map(|line| {
        let failure = errors::failure_of_text(line);
        (failure != Failure::Api).then(|| Ending::failed(Basis::ERROR, failure, line))
    })
}

/// How the lines begin that Codex writes to stderr in a healthy run, beside its log.
const ROUTINE_BEGINNINGS: [&str; 3] = ["Reading ", "WARNING", "- "];

/// Codex writes no line for a turn that it aborts. It exits with 1, and says nothing but what it says in any run.
fn is_aborted(exit: &Exit) -> bool {
    let is_log_entry = |line: &str| line.split(' ').next().is_some_and(|time| time.parse::<jiff::Timestamp>().is_ok());
    let is_routine = |line: &str| ROUTINE_BEGINNINGS.iter().any(|it| line.starts_with(it)) || is_log_entry(line);
    exit.status.code() == Some(1) && strip_ansi_escapes::strip_str(&exit.stderr).lines().all(is_routine)
}

impl Exec {
    fn line(&mut self, line: ExecLine, effects: &mut Effects) -> serde_json::Result<()> {
        match line {
            ExecLine::ThreadStarted { thread_id } => self.thread = Some(thread_id),
            ExecLine::TurnStarted {} => {
                self.is_in_turn = true;
                self.become_ready(effects);
                if let Some(ticket) = self.ticket {
                    effects.observe(Observation::PromptAccepted(ticket));
                }
            }
            ExecLine::ItemStarted { item } | ExecLine::ItemUpdated { item } => self.item(item, false, effects)?,
            ExecLine::ItemCompleted { item } => self.item(item, true, effects)?,
            // A turn that used no tokens is the only sign that a hook has refused the prompt.
            ExecLine::TurnCompleted { usage }
                if !self.has_output && (usage == Tokens::default() || Some(usage) == self.earlier_tokens) =>
            {
                let why = "the prompt did not reach the model; a hook may have refused it";
                self.end(Ending::failed(Basis::BLOCKED, Failure::Undelivered, why), effects);
            }
            // The tokens may all be those of earlier turns.
            ExecLine::TurnCompleted { .. } if !self.has_output && self.earlier_tokens.is_none() => {
                let why = "codex ended the turn without a reply from the model";
                self.end(Ending::failed(FAILED, Failure::Api, why), effects);
            }
            ExecLine::TurnCompleted { usage } => {
                if let Some(earlier) = self.earlier_tokens {
                    effects.observe(Observation::Used(usage.since(earlier).into()));
                }
                if let Some(model) = self.model.take() {
                    effects.observe(Observation::Model(model));
                }
                self.end(Ending::success(COMPLETED), effects);
            }
            ExecLine::TurnFailed { error } => self.fail(&error.message, effects),
            // An error that is final comes again with the end of the turn.
            ExecLine::Error(error) => match error.retry_cause() {
                // Codex has tried to refresh the credential by now.
                Some(cause) if errors::failure_of_text(cause) == Failure::Rejected => self.fail(cause, effects),
                Some(_) => effects.notice(NoticeKind::Retry, error.message),
                None => {}
            },
            ExecLine::Other => effects.observe(Observation::Activity),
        }
        Ok(())
    }

    /// Reports `Ready`. That waits for the turn, since the warnings before it tell whether the permissions hold.
    fn become_ready(&mut self, effects: &mut Effects) {
        if std::mem::replace(&mut self.is_ready, true) {
            return;
        }
        let sandbox = self.sandbox.map(|sandbox| <&str>::from(sandbox).to_owned());
        effects.observe(Observation::Permissions(messages::Permissions { bypass: self.bypass, mode: None, sandbox }));
        let session_id = self.thread.clone().unwrap_or_default();
        effects.request(super::launch::mark_commands(&session_id));
        effects.observe(Observation::Ready { session_id, project_trusted: self.trusted });
        if let Some(notice) = self.overruled.take() {
            effects.notice(NoticeKind::Warning, notice);
        }
    }

    fn exited(&mut self, exit: &Exit, effects: &mut Effects) {
        if !self.is_ready
            && let Some(ticket) = self.ticket
            && let Some(ending) = refusal(&strip_ansi_escapes::strip_str(&exit.stderr))
        {
            self.become_ready(effects);
            effects.observe(Observation::PromptRefused(ticket, ending));
            return effects.observe(Observation::Finished);
        }
        if self.is_in_turn && is_aborted(exit) {
            let why = "codex stopped the turn and gave no reason; a hook may have stopped it at a compaction";
            return self.end(Ending::failed(INTERRUPTED, Failure::Halted, why), effects);
        }
        if self.thread.is_some() {
            self.become_ready(effects);
        }
        let mut fault = common::exited("exec", exit, self.is_ready);
        if !self.is_ready {
            fault.code = errors::code_of_opening_error(&exit.stderr);
        }
        effects.observe(Observation::Failed(fault));
    }

    fn item(&mut self, fields: Value, completed: bool, effects: &mut Effects) -> serde_json::Result<()> {
        let item = ExecItem::deserialize(&fields)?;
        self.has_output |= !matches!(item, ExecItem::Error(_));
        match item {
            ExecItem::Tool => self.tool(incoming::respelt(fields), completed, effects),
            // Codex tells what a search looks for, or which page it opens, only when the search is over.
            ExecItem::WebSearch {} if completed => self.tool(incoming::respelt(fields), completed, effects),
            ExecItem::TodoList { items } if !completed => {
                effects.observe(Observation::Plan(items.into_iter().map(Into::into).collect()));
            }
            // The list completes with its turn, unchanged.
            ExecItem::TodoList { .. } => {}
            ExecItem::WebSearch {} => effects.observe(Observation::Activity),
            _ if !completed => effects.observe(Observation::Activity),
            ExecItem::AgentMessage(message) => {
                self.answer.note(&message);
                effects.observe(Observation::Content(Content::Text(message.text)));
            }
            ExecItem::Reasoning { text } => effects.observe(Observation::Content(Content::Thinking(text))),
            ExecItem::Error(warning) => self.warn(warning, effects),
        }
        Ok(())
    }

    fn warn(&mut self, warning: ExecDiagnostic, effects: &mut Effects) {
        if warning.message.contains(OVERRULED) && !warning.message.contains("`approvals_reviewer`") {
            self.bypass = false;
            if !warning.message.contains("`approval_policy`") {
                self.sandbox = None;
            }
        }
        if let Some(model) = warning.rerouted_to() {
            self.model = Some(model.to_owned());
            effects.notice(NoticeKind::ModelFallback, warning.message);
        } else if !outcome::is_routine(&warning.message) {
            effects.notice(NoticeKind::Warning, warning.message);
        }
    }

    fn tool(&mut self, mut item: Value, completed: bool, effects: &mut Effects) {
        let id = item["id"].as_str().unwrap_or_default().to_owned();
        self.tools.start(&id, self.thread.as_deref().unwrap_or_default(), &item, Some(Author::MainAgent), effects);
        if item["type"] == EXEC_SUBAGENT_CALL {
            match item["tool"].as_str() {
                Some("spawn_agent") => self.subagent_started(effects),
                Some("wait") => self.has_unawaited_subagent = false,
                _ => {}
            }
        }
        if completed {
            if self.was_refused(&item) {
                item["status"] = "declined".into();
            }
            self.tools.complete(&id, item, effects);
        }
    }

    fn subagent_started(&mut self, effects: &mut Effects) {
        self.has_unawaited_subagent = true;
        // It is told only once.
        if std::mem::take(&mut self.leaves_subagents_uninstructed) {
            effects.notice(NoticeKind::Warning, subagent_hook::CANNOT_RUN);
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
        self.end(Ending::failed(FAILED, errors::failure_of_text(error), errors::readable(error)), effects);
    }

    fn end(&mut self, ending: Ending, effects: &mut Effects) {
        self.is_in_turn = false;
        self.become_ready(effects);
        if self.has_unawaited_subagent {
            let notice = "codex exec ends with its turn, and stops the subagent that the model did not wait for";
            effects.notice(NoticeKind::Warning, notice);
        }
        let thread = self.thread.as_deref().unwrap_or_default();
        self.tools.abort(thread, |call| call.tool() == COMMAND, effects);
        let has_commands = self.tools.any_in_turn_of(thread);
        // The commands die with Codex. As tasks, they are named among what the run has stopped.
        self.tools.turn_ended(thread, effects);
        effects.observe(Observation::TurnEnded(self.answer.conclude(ending)));
        effects.end_moment();
        effects.observe(match has_commands {
            true => {
                Observation::Failed(Fault::new(ErrorCode::Closed, "the run ended with background work still running"))
            }
            false => Observation::Finished,
        });
    }
}
