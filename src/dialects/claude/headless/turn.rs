//! One running turn, and what its `result` means.

use super::{
    callbacks::SCHEMA_TOOL,
    result_line::ResultLine,
    turn_schema::{OwedAnswer, with_structured_answer},
    values::{ResultSubtype, TerminalReason},
};
use crate::{
    dialects::{
        Effects,
        claude::{
            answer::Answer,
            api_error::{ApiError, api_failure_in},
            content::{COMMAND, Message, StopReason, UsageCounter, halted},
        },
    },
    messages::{Basis, ContextUse, Ending, Failure, Observation, Usage},
};

const RESULT: Basis = Basis("marker:result");

#[derive(Debug, Default)]
pub(super) struct HeadlessTurn {
    /// Our message that began it, or that was folded into it.
    pub(super) uuid: Option<String>,
    /// The uuids of the steers that were sent for it.
    pub(super) steers: Vec<String>,
    /// Present if it has a schema of its own.
    pub(super) owed_answer: Option<OwedAnswer>,
    /// The host's hook has had its last word on the structured answer, and is not asked again at the stop.
    pub(super) is_stop_judged: bool,
    pub(super) is_interrupted: bool,
    /// Claude began it on a steer while our interrupt of the turn before was on its way, so that may stop this one.
    pub(super) crossed_an_interrupt: bool,
    /// How it ends, if we have interrupted it because the account is blocked.
    pub(super) account_block: Option<Ending>,
    /// Why it falls short of the `/goal` that was set.
    pub(super) unmet_goal: Option<String>,
    /// What a hook said when it refused the prompt.
    pub(super) blocked: Option<String>,
    /// What a hook said when it stopped the turn.
    pub(super) stop_reason: Option<String>,
    /// Why a local command or a compaction failed, which the result does not say.
    pub(super) command_error: Option<String>,
    /// The same for the subagent of a forked skill.
    pub(super) fork_failed: bool,
    pub(super) error_kind: Option<String>,
    pub(super) resets_at: Option<u64>,
    pub(super) answer: Answer,
    /// The model that wrote the last message.
    model: String,
    context: Option<ContextUse>,
    usage_counter: UsageCounter,
    /// Reported ahead of the result, so that a turn that never gets one still tells what it used.
    reported: Usage,
}

impl HeadlessTurn {
    /// The turn of our message, which goes on from `earlier` if it was folded into one.
    pub(super) fn of(uuid: String, earlier: Option<Self>) -> Self {
        let Self { usage_counter, reported, .. } = earlier.unwrap_or_default();
        Self { uuid: Some(uuid), usage_counter, reported, ..Self::default() }
    }

    pub(super) fn count(&mut self, message: &Message, effects: &mut Effects) {
        let usage = self.usage_counter.read(message);
        self.reported += usage;
        effects.observe(Observation::Used(usage));
        if let Some(model) = &message.model {
            self.model.clone_from(model);
            effects.observe(Observation::Model(model.clone()));
        }
        if let Some(context) = message.context_use() {
            self.context = Some(context);
            effects.observe(Observation::Context(context));
        }
    }

    pub(super) fn end(mut self, summary: ResultLine, earlier_cost: Option<f64>, effects: &mut Effects) {
        effects.observe(Observation::Used(summary.usage(earlier_cost).beyond(self.reported)));
        let denials = summary.permission_denials.iter().filter(|denial| denial.tool_name != SCHEMA_TOOL);
        for denial in denials.filter(|_| !self.is_interrupted) {
            effects.observe(Observation::Denied(denial.tool_name.clone()));
        }
        if let Some(context) = self.context {
            effects.observe(Observation::Context(ContextUse::new(context.used, summary.context_limit(&self.model))));
        }
        let answer = std::mem::take(&mut self.answer);
        let has_own_schema = self.owed_answer.is_some();
        let ending = answer.complete(self.ending(summary));
        effects.observe(Observation::TurnEnded(if has_own_schema { with_structured_answer(ending) } else { ending }));
    }

    /// A success needs the subtype, the terminal reason, `is_error` and the model's stop reason all to agree.
    fn ending(self, summary: ResultLine) -> Ending {
        let failed = |failure| Ending::failed(RESULT, failure, explanation(&summary));
        let reason = summary.terminal_reason.as_deref().map(|word| word.parse().map_err(|_| word)).transpose();
        let reason = match reason {
            Ok(reason) => reason,
            Err(word) => return unknown("terminal reason", word, &summary),
        };
        if let Some(ending) = reason.and_then(|reason| self.cut_short(reason, &summary)) {
            return ending;
        }
        match summary.subtype.parse() {
            Err(_) => unknown("result", &summary.subtype, &summary),
            Ok(ResultSubtype::ErrorDuringExecution) if self.expects_interrupt() => self.aborted(),
            Ok(ResultSubtype::ErrorDuringExecution) => failed(Failure::Api),
            Ok(ResultSubtype::ErrorMaxTurns) => failed(Failure::TurnLimit),
            Ok(ResultSubtype::ErrorMaxBudgetUsd) => failed(Failure::BudgetLimit),
            Ok(ResultSubtype::ErrorMaxStructuredOutputRetries) => failed(Failure::SchemaUnmet),
            // The model has answered, and Claude still calls it an error: auto mode could not check some actions.
            Ok(ResultSubtype::Success) if summary.is_error && reason.is_some() && !self.has_api_error(&summary) => {
                let why = match summary.errors.is_empty() {
                    true => "Claude answered, but reports that the turn failed".to_owned(),
                    false => explanation(&summary),
                };
                Ending::failed(RESULT, Failure::Halted, why).answer(summary.result)
            }
            Ok(ResultSubtype::Success) if summary.is_error => self.api_failure(&summary),
            Ok(ResultSubtype::Success) if summary.local_command.is_some() || summary.num_turns == Some(0) => {
                self.without_the_model(summary)
            }
            Ok(ResultSubtype::Success) => self.answered(summary),
        }
    }

    /// The ending for a reason that leaves the turn unfinished, whatever the rest of the result says.
    fn cut_short(&self, reason: TerminalReason, summary: &ResultLine) -> Option<Ending> {
        use TerminalReason::*;
        let failed = |failure| Ending::failed(RESULT, failure, explanation(summary));
        Some(match reason {
            // A Stop hook runs after the answer is complete.
            Completed | StopHookPrevented => return None,
            AbortedStreaming | AbortedTools => self.aborted(),
            HookStopped => halted(self.stop_reason.clone()),
            ToolDeferred | ToolDeferredUnavailable => {
                let tool = summary.deferred_tool_use["name"].as_str().unwrap_or("a tool");
                Ending::failed(
                    Basis::BLOCKED,
                    Failure::Halted,
                    format!("a hook deferred the call of {tool}, which has not run"),
                )
            }
            BackgroundRequested => Ending::failed(RESULT, Failure::Halted, "Claude moved the turn to the background"),
            ConversationEnded => Ending::failed(RESULT, Failure::Halted, "Claude ended the conversation"),
            MaxTurns => failed(Failure::TurnLimit),
            BudgetExhausted => failed(Failure::BudgetLimit),
            StructuredOutputRetryExhausted => failed(Failure::SchemaUnmet),
            FiveHourLineReached => {
                Ending::failed(RESULT, Failure::Exhausted, "Claude stopped at the line for its five-hour usage limit")
                    .resets_at(self.resets_at)
            }
            ApiError
            | BlockingLimit
            | RapidRefillBreaker
            | PromptTooLong
            | ImageError
            | ModelError
            | MalformedToolUseExhausted => self.api_failure(summary),
            TurnSetupFailed => failed(Failure::Api),
        })
    }

    fn expects_interrupt(&self) -> bool {
        self.is_interrupted || self.crossed_an_interrupt
    }

    fn aborted(&self) -> Ending {
        match &self.account_block {
            Some(ending) => ending.clone(),
            None if self.expects_interrupt() => Ending::cancelled(Basis::INTERRUPTED),
            None => Ending::failed(Basis::BLOCKED, Failure::Halted, "a hook or a signal interrupted the turn"),
        }
    }

    fn has_api_error(&self, summary: &ResultLine) -> bool {
        self.error_kind.is_some() || summary.api_error.is_some() || summary.api_error_status.is_some()
    }

    fn api_failure(&self, summary: &ResultLine) -> Ending {
        let error = ApiError {
            status: summary.api_error_status,
            kind: self.error_kind.as_deref(),
            cause: summary.api_error.as_deref(),
            text: &explanation(summary),
            resets_at: self.resets_at,
        };
        error.ending()
    }

    /// The ending of a local command, or of a message that a hook refused.
    fn without_the_model(self, summary: ResultLine) -> Ending {
        let is_ours = self.uuid.is_some();
        if let Some(reason) = self.blocked.filter(|_| summary.num_turns == Some(0)) {
            // A message of Claude's own, such as news of a task, is no prompt that could be sent again.
            return Ending::failed(
                Basis::BLOCKED,
                if is_ours { Failure::Undelivered } else { Failure::Halted },
                reason,
            );
        }
        match self.command_error {
            None if self.fork_failed && !self.is_interrupted => api_failure_in(&explanation(&summary), None)
                .unwrap_or_else(|| Ending::failed(COMMAND, Failure::Api, explanation(&summary))),
            Some(error) if !self.is_interrupted => Ending::failed(COMMAND, Failure::Api, error),
            Some(_) => Ending::cancelled(Basis::INTERRUPTED),
            None if self.fork_failed => Ending::cancelled(Basis::INTERRUPTED),
            None if summary.local_command.is_some() => Ending::success(COMMAND).answer(summary.result),
            None if is_ours => {
                let message = format!("Claude ended the turn without asking the model: {}", explanation(&summary));
                Ending::failed(RESULT, Failure::Halted, message)
            }
            // Claude has taken in news that needed no reply.
            None => Ending::success(RESULT),
        }
    }

    fn answered(self, summary: ResultLine) -> Ending {
        use StopReason::*;
        let word = summary.stop_reason.as_deref().unwrap_or_default();
        match word.parse() {
            // A tool can end a turn, as the one for a structured answer does.
            Ok(EndTurn | StopSequence | ToolUse) => {}
            // Some gateways give none.
            Err(_) if word.is_empty() => {}
            Err(_) => return unknown("stop reason", word, &summary),
            Ok(MaxTokens | ModelContextWindowExceeded | PauseTurn | Compaction | Refusal) => {
                return Ending::failed(RESULT, Failure::Api, format!("the model did not finish its answer ({word})"));
            }
        }
        match self.unmet_goal {
            Some(why) => Ending::failed(RESULT, Failure::Halted, why).answer(summary.result),
            None => Ending::success(RESULT).answer(summary.result).structured(summary.structured_output),
        }
    }
}

fn explanation(summary: &ResultLine) -> String {
    if !summary.errors.is_empty() {
        return summary.errors.join("; ");
    }
    let text = summary.result.as_ref().filter(|text| !text.is_empty());
    text.or(summary.terminal_reason.as_ref()).unwrap_or(&summary.subtype).clone()
}

fn unknown(what: &str, word: &str, summary: &ResultLine) -> Ending {
    let details = if summary.is_error { format!(": {}", explanation(summary)) } else { String::new() };
    Ending::failed(RESULT, Failure::Api, format!("Claude ended the turn with the unknown {what} '{word}'{details}"))
}
