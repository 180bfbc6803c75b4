//! A prompt, from its request to its one reply.

use std::{collections::HashSet, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::EditorSession;
use crate::{
    dialects::{
        Conversation,
        acp::protocol::{PromptResponse, RpcError, SessionUpdate, StopReason, TokenUsage},
    },
    driver::{RunErrorKind, Verdict, VerdictFold},
    fronts::acp::errors::{self, of_fault},
    messages::{Command, ErrorCode, Event, EventKind, Failure, Fault, Feature, Prompt, TaskId, TurnId, Usage},
    tracker::Shutdown,
};

/// The `ref` of a prompt's command.
const PROMPT: &str = "prompt";
/// How long cancelled work may take to stop, before its agent is stopped with it.
const CANCEL_PATIENCE: Duration = Duration::from_secs(30);

/// A prompt that has no reply yet.
pub(super) struct OpenPrompt {
    request: Value,
    /// Present from its `ack` on.
    turn: Option<TurnId>,
    has_turn_ended: bool,
    /// Present once its turn has begun. It holds the reply for subagents, and for the turns that they wake.
    fold: Option<VerdictFold>,
    refusal: Option<Fault>,
    /// The tasks that have begun since, and have not ended.
    tasks: HashSet<TaskId>,
    cancellation: Option<Cancellation>,
}

struct Cancellation {
    deadline: Instant,
    /// What has been told to stop.
    turns: HashSet<TurnId>,
    tasks: HashSet<TaskId>,
}

impl OpenPrompt {
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.cancellation.as_ref().map(|cancellation| cancellation.deadline)
    }

    pub(super) fn mark_cancelled(&mut self) {
        let deadline = Instant::now() + CANCEL_PATIENCE;
        self.cancellation.get_or_insert(Cancellation { deadline, turns: HashSet::new(), tasks: HashSet::new() });
    }

    /// Takes the next event, and says whether the prompt is over.
    fn note(&mut self, event: &Event) -> bool {
        let turn = event.turn.map(|turn| turn.id);
        let is_reply = event.reference.as_ref().is_some_and(|name| name == PROMPT);
        match &event.kind {
            EventKind::Error(fault) if is_reply => {
                self.refusal = Some(fault.clone());
                return true;
            }
            EventKind::Ack(_) if is_reply => self.turn = turn,
            EventKind::TurnStart { .. } | EventKind::TurnEnd(_) if turn == self.turn => {
                self.has_turn_ended = matches!(event.kind, EventKind::TurnEnd(_));
                self.fold = self.fold.take().or(turn.map(VerdictFold::of_turn));
            }
            EventKind::TaskStart(start) if self.fold.is_some() => _ = self.tasks.insert(start.task.id.clone()),
            EventKind::TaskEnd(end) => _ = self.tasks.remove(&end.task.id),
            _ => {}
        }
        let is_decided = self.fold.as_mut().is_some_and(|fold| fold.note(event));
        match self.cancellation {
            Some(_) => self.has_turn_ended && self.tasks.is_empty() && event.outstanding.unowned == 0,
            None => is_decided,
        }
    }

    /// The commands that stop whatever has not been told to yet.
    fn stop_commands(&mut self, running_turn: Option<TurnId>) -> Vec<Command> {
        let Some(cancellation) = &mut self.cancellation else {
            return Vec::new();
        };
        let mut commands = Vec::new();
        for turn in self.turn.filter(|_| !self.has_turn_ended).into_iter().chain(running_turn) {
            if cancellation.turns.insert(turn) {
                commands.push(Command::Cancel { turn });
            }
        }
        for task in &self.tasks {
            if cancellation.tasks.insert(task.clone()) {
                commands.push(Command::StopTask { task: task.clone() });
            }
        }
        commands
    }
}

impl EditorSession {
    pub(super) async fn submit(&mut self, request: &Value, prompt: Prompt) -> Result<(), RpcError> {
        if self.prompt.is_some() {
            return Err(errors::busy());
        }
        if self.backend.as_ref().is_some_and(|backend| backend.is_ending || backend.session.has_ended()) {
            self.stop_backend().await;
        }
        if self.backend.is_none()
            && let Some(workspace) = self.workspace.clone()
        {
            let early_events = self.ensure_backend(&workspace).await.map_err(of_fault)?;
            self.show_settings();
            self.take_early_events(early_events).await;
        }
        self.show_title(&prompt);
        self.updates.begin_answer();
        self.command_as(PROMPT, Command::Submit(prompt));
        self.prompt = Some(OpenPrompt {
            request: request.clone(),
            turn: None,
            has_turn_ended: false,
            fold: None,
            refusal: None,
            tasks: HashSet::new(),
            cancellation: None,
        });
        Ok(())
    }

    /// A new session is named by its first prompt, as the list names it.
    fn show_title(&mut self, prompt: &Prompt) {
        if self.needs_title && !prompt.text.starts_with('/') {
            self.needs_title = false;
            let listed = Conversation::new(String::new(), None, prompt.text.trim().lines().next(), 0);
            self.updates.send(SessionUpdate::SessionInfoUpdate { title: listed.first_prompt });
        }
    }

    /// Stops the prompt with all that it has started. Without a prompt, it stops a turn that the agent began.
    pub(super) fn cancel(&mut self) {
        let running_turn = self.backend.as_ref().and_then(|backend| backend.running_turn);
        match (&mut self.prompt, running_turn) {
            (Some(prompt), _) => prompt.mark_cancelled(),
            (None, Some(turn)) => self.command(Command::Cancel { turn }),
            (None, None) => {}
        }
        self.stop_cancelled_work();
    }

    /// Says whether this event ends the prompt.
    pub(super) fn follow_prompt(&mut self, event: &Event) -> bool {
        if self.prompt.is_none()
            && let EventKind::TurnEnd(end) = &event.kind
            && let Some(error) = &end.error
        {
            self.updates.warn(format!("a turn that the agent began has failed: {error}"));
        }
        let is_over = self.prompt.as_mut().is_some_and(|prompt| prompt.note(event));
        self.stop_cancelled_work();
        is_over
    }

    fn stop_cancelled_work(&mut self) {
        let (Some(prompt), Some(backend)) = (&mut self.prompt, &mut self.backend) else {
            return;
        };
        for command in prompt.stop_commands(backend.running_turn) {
            if matches!(command, Command::StopTask { .. }) && !self.shared.has(Feature::StopTask) {
                self.retire_backend(Shutdown::Now("the prompt was cancelled".to_owned()));
            } else {
                self.command(command);
            }
        }
    }

    /// Ends the pool's session, so that the next prompt gets a new agent.
    fn retire_backend(&mut self, how: Shutdown) {
        if let Some(backend) = &mut self.backend {
            backend.is_ending = true;
            backend.session.shutdown(how);
        }
    }

    pub(super) fn conclude_prompt(&mut self) {
        let Some(mut prompt) = self.prompt.take() else {
            return;
        };
        self.updates.flush_text();
        self.updates.show_deferred_warnings();
        let outcome = self.outcome_of(&mut prompt);
        self.shared.output.respond(&prompt.request, outcome);
    }

    fn outcome_of(&mut self, prompt: &mut OpenPrompt) -> Result<PromptResponse, RpcError> {
        let cancelled = PromptResponse { stop_reason: StopReason::Cancelled, usage: None, meta: None };
        if prompt.cancellation.is_some() {
            return Ok(cancelled);
        }
        if let Some(fault) = prompt.refusal.take() {
            return Err(of_fault(fault));
        }
        let Some(fold) = prompt.fold.take() else {
            let fatal_error = self.backend.as_mut().and_then(|backend| backend.fatal_error.take());
            return Err(of_fault(
                fatal_error.unwrap_or_else(|| Fault::new(ErrorCode::Closed, "the session has ended")),
            ));
        };
        match fold.finish() {
            Ok(verdict) if verdict.is_success() => Ok(success(verdict)),
            Ok(verdict) => {
                if verdict.failure == Some(Failure::Rejected) {
                    // An agent keeps the login that it started with.
                    self.retire_backend(Shutdown::Finish);
                }
                Err(errors::of_verdict(&verdict, self.shared.driver.provider().sign_in_hint()))
            }
            Err(error) if error.kind == RunErrorKind::Cancelled => Ok(cancelled),
            Err(error) => {
                let data = json!({ "code": error.code });
                Err(RpcError { code: RpcError::INTERNAL_ERROR, message: error.message, data })
            }
        }
    }
}

fn success(verdict: Verdict) -> PromptResponse {
    let Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, .. } = verdict.usage;
    let counts = [input_tokens, output_tokens, cache_read_tokens, cache_write_tokens];
    let usage = TokenUsage {
        total_tokens: counts.into_iter().fold(0, u64::saturating_add),
        input_tokens,
        output_tokens,
        thought_tokens: None,
        cached_read_tokens: Some(cache_read_tokens),
        cached_write_tokens: Some(cache_write_tokens),
    };
    PromptResponse {
        stop_reason: StopReason::EndTurn,
        usage: (usage.total_tokens > 0).then_some(usage),
        meta: verdict.structured.map(|answer| json!({ "structured": answer })),
    }
}
