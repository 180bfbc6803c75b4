//! `codex app-server`: one process with one thread of ours, over JSON-RPC on its stdio.
//!
//! [`opening`] gets the thread. This file then sends prompts and routes what comes back: turns and items to
//! [`threads`], and the server's own requests to [`requests`]. Calls to the host's own code go to [`host`].
//! On a shared server, [`switchboard`] sits in between.

mod approvals;
mod asking;
mod catalog;
mod commands;
mod configuring;
mod history;
mod hooks;
mod host;
mod incoming;
mod login;
mod opening;
mod outgoing;
mod report;
mod requests;
mod responses;
#[cfg(all(test, feature = "testkit"))]
mod schema_tests;
mod switchboard;
mod threads;

use std::time::Instant;

use serde_json::{Value, json};

pub(super) use self::host::tools::check_names as check_tool_names;
use self::{
    catalog::Listings,
    commands::Work,
    configuring::Configurer,
    host::HostCalls,
    incoming::{
        Address, Delta, Diagnostic, ErrorParams, ItemParams, McpStatus, Method, PlanParams, RateLimitParams, Resolved,
        RpcMessage, TurnParams,
    },
    opening::Opening,
    outgoing::{ClientRequest, Purpose, Rpc, UserInput},
    report::Evidence,
    requests::{RequestMethod, ServerRequests},
    threads::Threads,
};
use super::{
    Codex,
    launch::{self, config_override},
    outcome::{self, AnswerDraft},
    profile::Profile,
    project::Project,
};
use crate::{
    dialects::{Dialect, Effects, History, Input, Options, Plan, Site},
    messages::{
        Action, Basis, Content, Decision, Ending, ErrorCode, Failure, Fault, NoticeKind, Observation, Prompt, Ticket,
        json,
    },
};

const SUBCOMMAND: &str = "app-server";
/// With these on, the model can ask questions.
const QUESTION_SETTINGS: [&str; 2] = ["features.default_mode_request_user_input", "suppress_unstable_features_warning"];

pub(super) fn plan(codex: &Codex, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
    let mut launch = launch::begin(SUBCOMMAND, codex, options, &site)?;
    let project = Project::open(options, &site, &Profile::locate(codex, &site)?, &mut launch)?;
    if options.takes_input {
        launch.args(QUESTION_SETTINGS.iter().flat_map(|name| config_override(name, &json!(true))));
    }
    if let Some(table) = project.trust_override.as_ref().filter(|_| !project.is_trusted) {
        // The server reads the folder's settings for itself too, before it has any thread.
        launch.args(config_override("projects", table));
    }
    launch.args(&options.extra_args);
    let opening = Opening::new(codex, options, project, &site)?;
    launch.calls_back = opening.calls_back();
    Ok(Plan { launch, dialect: AppServer::new(options, opening) })
}

#[derive(Default)]
struct AppServer {
    deltas: bool,
    interprets_prompts: bool,
    schema: Option<Value>,
    rpc: Rpc,
    /// The state of start-up, which is dropped once we are ready.
    opening: Option<Opening>,
    /// A prompt that waits. If it were sent during a turn or behind another prompt, Codex would merge the two.
    held: Option<(Ticket, Prompt)>,
    sent: Option<SentPrompt>,
    /// Lines from the start of a turn on, while the response that says whose turn it is has yet to come.
    postponed: Vec<Vec<u8>>,
    threads: Threads,
    requests: ServerRequests,
    host_calls: HostCalls,
    configurer: Configurer,
    /// Present if the client wants a catalog.
    listings: Option<Listings>,
}

/// A prompt whose turn Codex has not started.
struct SentPrompt {
    ticket: Ticket,
    /// The id of its turn, which Codex gives in its response.
    turn: Option<String>,
    is_withdrawn: bool,
    has_own_schema: bool,
    work: Work,
}

impl Dialect for AppServer {
    fn handle_input(&mut self, input: Input<'_>, now: Instant, effects: &mut Effects) {
        match input {
            Input::Started { .. } => {
                if let Some(opening) = &mut self.opening {
                    opening.begin(&mut self.rpc, effects);
                }
            }
            Input::Line(line) => self.line(line, now, effects),
            Input::Call(id, call) => self.host_calls.hook_called(id, call, effects),
            Input::CallEnded { id, .. } => self.host_calls.hook_ended(id, effects),
            Input::Snapshot(header) => {
                let read = self.opening.as_mut().map(|opening| opening.history_read(header, &mut self.rpc, effects));
                if let Some(Err(fault)) = read {
                    self.refuse_to_open(fault, effects);
                }
            }
            Input::Exited(exit) => {
                return effects.observe(Observation::Failed(launch::exited(SUBCOMMAND, exit, self.opening.is_none())));
            }
            _ => {}
        }
        self.advance(now, effects);
    }

    fn handle_action(&mut self, action: Action, now: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, prompt) => self.held = Some((ticket, prompt)),
            Action::Withdraw => self.withdraw(effects),
            Action::Interrupt { .. } => self.interrupt(effects),
            Action::Resolve { key, decision } => self.resolve(&key, decision, effects),
            Action::Steer { ticket, text, .. } => {
                let message = Prompt::from(text);
                self.threads.steer(ticket, UserInput::of(&message, self.interprets_prompts), &mut self.rpc, effects);
            }
            Action::Configure(change) if change.effort.is_some() => {
                self.rpc.send(
                    ClientRequest::ListModels { include_hidden: true },
                    Purpose::CheckEffort(change),
                    effects,
                );
            }
            Action::Configure(change) => self.send_change(change, effects),
            Action::Reply { key, reply } => self.host_calls.reply(&key, reply),
            Action::StopTask(id) => self.threads.stop_task(id, &mut self.rpc, effects),
        }
        self.advance(now, effects);
    }

    fn deadline(&self) -> Option<Instant> {
        self.threads.deadline()
    }
}

impl AppServer {
    fn new(options: &Options, opening: Opening) -> Box<Self> {
        let schema = options.schema.as_deref().cloned();
        let listings = options.catalog.then(|| Listings::new(opening.cwd().to_owned()));
        let mut dialect = Self { opening: Some(opening), deltas: options.deltas, schema, listings, ..Self::default() };
        dialect.interprets_prompts = options.interpret_prompts;
        dialect.host_calls = HostCalls::new(options);
        dialect.threads.has_policy = options.host.policy.is_some();
        dialect.threads.has_history = options.history != History::New;
        Box::new(dialect)
    }

    /// Takes every step that the last input has made possible.
    fn advance(&mut self, now: Instant, effects: &mut Effects) {
        if !self.awaits_turn_id() {
            for line in std::mem::take(&mut self.postponed) {
                effects.end_moment();
                self.line(&line, now, effects);
            }
        }
        self.threads.end_swept_turns(now, effects);
        self.host_calls.advance(
            self.sent.is_some() && !self.threads.is_busy(),
            &mut self.threads,
            &mut self.rpc,
            effects,
        );
        if self.opening.is_none()
            && self.sent.is_none()
            && !self.threads.is_busy()
            && let Some((ticket, prompt)) = self.held.take()
        {
            self.send_prompt(ticket, prompt, effects);
        }
    }

    fn send_prompt(&mut self, ticket: Ticket, mut prompt: Prompt, effects: &mut Effects) {
        let has_commands = self.interprets_prompts && self.listings.is_some();
        let work = match if has_commands { commands::take_from(&mut prompt) } else { Ok(Work::Turn) } {
            Ok(work) => work,
            Err(why) => {
                let ending = Ending::failed(Basis::ERROR, Failure::Undelivered, why);
                return effects.observe(Observation::PromptRefused(ticket, ending));
            }
        };
        let thread_id = &self.threads.root;
        let request = match work {
            Work::Turn => {
                let input = UserInput::of(&prompt, self.interprets_prompts);
                let output_schema = prompt.schema.as_deref().map(|schema| &**schema).or(self.schema.as_ref());
                ClientRequest::StartTurn { thread_id, input, output_schema }
            }
            Work::Compaction => ClientRequest::Compact { thread_id },
            Work::Review => commands::review(thread_id, &prompt.text),
        };
        self.rpc.send(request, Purpose::Prompt(ticket), effects);
        let has_own_schema = prompt.schema.is_some();
        self.sent = Some(SentPrompt { ticket, turn: None, is_withdrawn: false, has_own_schema, work });
    }

    fn resolve(&mut self, key: &str, decision: Decision, effects: &mut Effects) {
        self.requests.resolve(key, decision, &mut self.threads, &mut self.rpc, effects);
    }

    fn interrupt(&mut self, effects: &mut Effects) {
        self.threads.interrupt(&self.threads.root.clone(), &mut self.rpc, effects);
    }

    /// Codex cannot take a prompt back, so its turn is interrupted when it starts.
    fn withdraw(&mut self, effects: &mut Effects) {
        match (self.held.take(), &mut self.sent) {
            (Some(_), _) => {}
            (None, Some(sent)) => sent.is_withdrawn = true,
            // Its acceptance was on the way to the tracker.
            (None, None) => self.interrupt(effects),
        }
    }

    fn awaits_turn_id(&self) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.turn.is_none() && sent.work != Work::Compaction)
    }

    fn line(&mut self, line: &[u8], now: Instant, effects: &mut Effects) {
        let handled = json::read(line, |line| {
            let message: RpcMessage<'_> = serde_json::from_slice(line)?;
            match (message.method.map(str::parse), &message.id) {
                (None, Some(id)) => self.response(id, &message, effects),
                (None, None) => {}
                (Some(method), _)
                    if !self.postponed.is_empty()
                        || (matches!(method, Ok(Method::TurnStarted)) && self.awaits_turn_id()) =>
                {
                    self.postponed.push(line.to_vec());
                }
                (Some(_), Some(id)) if message.method == Some(RequestMethod::DynamicTool.into()) => {
                    self.host_calls.tool_called(id, &message, &self.threads, effects);
                }
                (Some(_), Some(id)) => self.requests.receive(id, &message, &mut self.threads, effects),
                (Some(Ok(method)), None) => self.notification(method, &message, now, effects)?,
                (Some(Err(_)), None) => {
                    if message
                        .body()
                        .is_ok_and(|about: Address<'_>| about.turn_id.is_some_and(|id| self.threads.is_current(id)))
                    {
                        effects.observe(Observation::Activity);
                    }
                }
            }
            Ok(())
        });
        if let Err(error) = handled {
            effects.notice(NoticeKind::UnreadableLine, format!("a line from codex: {error}"));
        }
    }

    /// The prompt, if this is the turn that it was promised.
    fn take_prompt_of(&mut self, turn: &str) -> Option<SentPrompt> {
        self.sent.take_if(|sent| sent.turn.as_deref() == Some(turn))
    }

    fn notification(
        &mut self,
        method: Method,
        message: &RpcMessage<'_>,
        now: Instant,
        effects: &mut Effects,
    ) -> serde_json::Result<()> {
        match method {
            Method::TextDelta => self.delta(message.body()?, Content::TextDelta, effects),
            Method::SummaryDelta | Method::ReasoningDelta => {
                self.delta(message.body()?, Content::ThinkingDelta, effects)
            }
            Method::TurnStarted => {
                let TurnParams { thread_id, mut turn } = message.body()?;
                let sent = self.sent.as_mut().filter(|_| thread_id == self.threads.root);
                let work = sent.as_ref().map(|sent| sent.work);
                let announced_id = turn.id.clone();
                if let Some(sent) = sent.filter(|sent| sent.work != Work::Turn) {
                    turn.id.clone_from(sent.turn.get_or_insert(announced_id.clone()));
                }
                self.threads.turn_started(thread_id, &turn.id, &mut self.rpc, effects);
                if work.is_some_and(|work| work != Work::Turn) {
                    self.threads.command_started(announced_id);
                }
                if thread_id == self.threads.root {
                    let sent = self.take_prompt_of(&turn.id);
                    if sent.as_ref().is_some_and(|sent| sent.is_withdrawn) {
                        self.interrupt(effects);
                    }
                    let has_schema = self.schema.is_some() || sent.as_ref().is_some_and(|sent| sent.has_own_schema);
                    self.threads.answer = AnswerDraft::new(has_schema);
                    let accepted = sent.map(|sent| Observation::PromptAccepted(sent.ticket));
                    effects.observe(accepted.unwrap_or(Observation::TurnOpened { caused_by: None }));
                }
            }
            Method::TurnCompleted => {
                let TurnParams { thread_id, turn } = message.body()?;
                match self.take_prompt_of(&turn.id) {
                    Some(SentPrompt { ticket, .. }) => {
                        let ending = turn.ending(Evidence::default(), &self.threads.limits);
                        effects.observe(Observation::PromptRefused(ticket, ending));
                    }
                    None => self.threads.turn_completed(thread_id, turn, now, &mut self.rpc, effects),
                }
            }
            Method::ThreadClosed => match message.body::<Address<'_>>()?.thread_id {
                ours if ours == self.threads.root => {
                    effects.observe(Observation::Failed(Fault::new(ErrorCode::AgentExited, "codex closed the thread")));
                }
                subagent => self.threads.end_turn(subagent, None, effects),
            },
            Method::ItemStarted => self.threads.item(message.body()?, false, effects)?,
            Method::ItemCompleted => {
                let params: ItemParams<'_> = message.body()?;
                self.host_calls.item_completed(&params.item["id"], effects);
                self.threads.item(params, true, effects)?;
            }
            Method::PlanUpdated => {
                let PlanParams { turn_id, plan } = message.body()?;
                // A subagent's list is not the session's.
                if self.threads.is_current(turn_id) {
                    effects.observe(Observation::Plan(plan.into_iter().map(Into::into).collect()));
                }
            }
            Method::HookCompleted => self.threads.hook_ran(message.body()?, effects),
            Method::TokenUsage => self.threads.used(message.body()?, effects),
            Method::RateLimits => self.threads.limits = message.body::<RateLimitParams>()?.rate_limits,
            Method::Rerouted => self.threads.rerouted(message.body()?, effects),
            Method::RequestResolved => self.requests.resolved(&message.body::<Resolved>()?.request_id, effects),
            // An error that is final comes again with the end of its turn.
            Method::Error => {
                if let ErrorParams { error, will_retry: true, turn_id } = message.body()? {
                    match error.rejection().filter(|_| turn_id.is_some_and(|id| self.threads.is_current(&id))) {
                        Some(ending) => effects.observe(Observation::Stuck(ending)),
                        None => effects.notice(NoticeKind::Retry, error.text()),
                    }
                }
            }
            Method::McpStatus => {
                if let McpStatus { error: Some(error) } = message.body()? {
                    effects.notice(NoticeKind::Warning, error);
                }
            }
            Method::Warning | Method::ConfigWarning => {
                let Diagnostic { message } = message.body()?;
                if !outcome::is_routine(&message) {
                    effects.notice(NoticeKind::Warning, message);
                }
            }
        }
        Ok(())
    }

    fn delta(&self, Delta { turn_id, delta }: Delta<'_>, kind: fn(String) -> Content, effects: &mut Effects) {
        if self.threads.is_current(turn_id) {
            effects.observe(if self.deltas { Observation::Content(kind(delta.into())) } else { Observation::Activity });
        }
    }
}
