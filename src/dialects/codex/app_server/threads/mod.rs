//! The turns of our thread and of its subagents' threads, from their start to their end.

mod items;
mod judged;
mod steers;
mod subagents;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

pub(super) use self::judged::Consent;
use self::{
    judged::JudgedCall,
    steers::SentSteer,
    subagents::{SubagentOrigin, subagent_ended},
};
use super::{
    hooks::HookParams,
    host::OUR_MARK,
    incoming::{Rerouted, Terminal, UsageParams},
    outgoing::{ClientRequest, Purpose, Rpc},
    report::{Evidence, RateLimits, TurnReport},
};
use crate::{
    dialects::{
        Effects, Sandbox,
        codex::{
            enumerations::{HookEvent, HookStatus, Open, TurnStatus},
            outcome::{AnswerDraft, Tokens},
            tools::Tools,
        },
    },
    messages::{Basis, Ending, Failure, NoticeKind, Observation, TaskId, Usage},
};

/// How long an interrupted turn waits for its commands to die. Any that live on are then counted as tasks.
const SWEEP_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Threads {
    /// The id of our own thread. It is empty until the thread is open.
    pub(super) root: String,
    pub(super) model: String,
    /// The sandbox of our own thread, unless an administrator's profile decides.
    pub(super) sandbox: Option<Sandbox>,
    /// Whether our thread was resumed or forked.
    pub(super) has_history: bool,
    pub(super) limits: RateLimits,
    pub(super) tools: Tools,
    pub(super) answer: AnswerDraft,
    /// Whether every tool call needs a clearance.
    pub(super) has_policy: bool,
    /// Whether Codex has been seen to read the JSON that our hooks print.
    pub(super) reads_hook_replies: bool,
    /// The calls that the policy has seen, by id.
    judged: BTreeMap<String, JudgedCall>,
    /// The running turns, by thread.
    turns: BTreeMap<String, RunningTurn>,
    /// Every subagent that we have heard of, by thread.
    subagents: BTreeMap<String, SubagentOrigin>,
    /// The last total that Codex gave, by thread.
    total_tokens: BTreeMap<String, Tokens>,
}

#[derive(Default)]
struct RunningTurn {
    /// A subagent counts from its launch, before its turn has an id.
    id: Option<String>,
    /// The id by which Codex announced the turn of a slash command. An interrupt must name that one.
    announced_id: Option<String>,
    interrupted: bool,
    /// Codex has put the prompt into the conversation.
    has_prompt: bool,
    /// The model has replied since then. What came before was a compaction.
    has_reply: bool,
    answered_by: Option<String>,
    /// How it ends, if a hook has stopped it.
    halt: Option<Ending>,
    /// The host has let it stop. Codex calls that hook failed if the shell has printed before the reply.
    is_stop_allowed: bool,
    sweep: Option<Sweep>,
    steers: Vec<SentSteer>,
    was_steered: bool,
}

/// Codex leaves an interrupted turn's commands running, so its ending is held while we stop them.
struct Sweep {
    report: TurnReport,
    deadline: Instant,
    listed: bool,
}

impl Threads {
    pub(super) fn is_busy(&self) -> bool {
        self.turns.contains_key(&self.root)
    }

    /// Whether this is the running turn of our own thread.
    pub(super) fn is_current(&self, turn: &str) -> bool {
        self.is_running(&self.root, turn)
    }

    pub(super) fn is_interrupted(&self, thread: &str) -> bool {
        self.turns.get(thread).is_some_and(|turn| turn.interrupted)
    }

    fn is_running(&self, thread: &str, id: &str) -> bool {
        self.turns.get(thread).is_some_and(|turn| turn.id.as_deref() == Some(id))
    }

    pub(super) fn turn_started(&mut self, thread: &str, id: &str, rpc: &mut Rpc, effects: &mut Effects) {
        if self.turns.get(thread).is_some_and(|turn| turn.id.as_ref().is_some_and(|earlier| earlier != id)) {
            self.end_turn(thread, None, effects);
        }
        if thread == self.root {
            self.limits = RateLimits::default();
        } else {
            self.count_subagent(thread, effects);
            self.stop_if_too_loose(thread, effects);
        }
        let turn = self.turns.entry(thread.to_owned()).or_default();
        turn.id = Some(id.to_owned());
        if turn.interrupted {
            rpc.send(ClientRequest::InterruptTurn { thread_id: thread, turn_id: id }, Purpose::Nothing, effects);
        }
    }

    /// Our thread's turn is a slash command's, whose prompt is not put into the conversation.
    pub(super) fn command_started(&mut self, announced_id: String) {
        if let Some(turn) = self.turns.get_mut(&self.root) {
            turn.has_prompt = true;
            turn.announced_id = Some(announced_id);
        }
    }

    /// Codex refuses to interrupt a turn that it has not announced, so that one is interrupted when it is.
    pub(super) fn interrupt(&mut self, thread: &str, rpc: &mut Rpc, effects: &mut Effects) {
        let Some(turn) = self.turns.get_mut(thread).filter(|turn| !turn.interrupted) else {
            return;
        };
        turn.interrupted = true;
        if let Some(turn_id) = turn.announced_id.as_ref().or(turn.id.as_ref()) {
            rpc.send(ClientRequest::InterruptTurn { thread_id: thread, turn_id }, Purpose::Nothing, effects);
        }
    }

    pub(super) fn turn_completed(
        &mut self,
        thread: &str,
        report: TurnReport,
        now: Instant,
        rpc: &mut Rpc,
        effects: &mut Effects,
    ) {
        let Some(turn) = self.turns.get_mut(thread).filter(|turn| turn.id.as_ref().is_none_or(|id| *id == report.id))
        else {
            return;
        };
        if report.status == Open::Known(TurnStatus::Interrupted) {
            turn.sweep = Some(Sweep { report, deadline: now + SWEEP_PATIENCE, listed: false });
            rpc.send(
                ClientRequest::ListTerminals { thread_id: thread },
                Purpose::Sweep { thread: thread.to_owned() },
                effects,
            );
        } else {
            self.end_turn(thread, Some(report), effects);
        }
    }

    /// Stops every listed command that is not an earlier turn's.
    pub(super) fn sweep(&mut self, thread: &str, terminals: &[Terminal], rpc: &mut Rpc, effects: &mut Effects) {
        let Some(sweep) = self.turns.get_mut(thread).and_then(|turn| turn.sweep.as_mut()) else {
            return;
        };
        sweep.listed = true;
        for terminal in terminals {
            if self.tools.get_mut(&terminal.item_id).is_none_or(|call| !call.is_task()) {
                self.terminate(thread, terminal, rpc, effects);
            }
        }
        self.tools.abort(thread, |call| call.was_stopped, effects);
    }

    pub(super) fn terminate(&mut self, thread: &str, terminal: &Terminal, rpc: &mut Rpc, effects: &mut Effects) {
        if let Some(call) = self.tools.get_mut(&terminal.item_id) {
            call.was_stopped = true;
        }
        rpc.send(
            ClientRequest::Terminate { thread_id: thread, process_id: &terminal.process_id },
            Purpose::Nothing,
            effects,
        );
    }

    pub(super) fn stop_task(&mut self, TaskId(id): TaskId, rpc: &mut Rpc, effects: &mut Effects) {
        match self.tools.get_mut(&id) {
            // The item of a command that was approved does not name its process, so the list is always asked.
            Some(call) => {
                let purpose = Purpose::Stop { thread: call.thread.clone(), item: id };
                rpc.send(ClientRequest::ListTerminals { thread_id: &call.thread }, purpose, effects);
            }
            None => self.interrupt(&id, rpc, effects),
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.turns.values().filter_map(|turn| Some(turn.sweep.as_ref()?.deadline)).min()
    }

    pub(super) fn end_swept_turns(&mut self, now: Instant, effects: &mut Effects) {
        let is_done =
            |thread, sweep: &Sweep| sweep.deadline <= now || (sweep.listed && !self.tools.any_in_turn_of(thread));
        let done = self.turns.iter().filter(|(thread, turn)| turn.sweep.as_ref().is_some_and(|it| is_done(thread, it)));
        for thread in Vec::from_iter(done.map(|(thread, _)| thread.clone())) {
            self.end_turn(&thread, None, effects);
        }
    }

    /// A turn without any report has failed.
    pub(super) fn end_turn(&mut self, thread: &str, report: Option<TurnReport>, effects: &mut Effects) {
        self.end_judged_calls(thread, effects);
        let Some(turn) = self.turns.remove(thread) else {
            return;
        };
        for steer in turn.steers {
            effects.observe(Observation::SteerReturned(steer.ticket));
        }
        let report = report.or(turn.sweep.map(|sweep| sweep.report)).unwrap_or_else(TurnReport::missing);
        self.tools.turn_ended(thread, effects);
        if thread == self.root {
            if let Some(model) = turn.answered_by {
                effects.observe(Observation::Model(model));
            }
            effects.observe(Observation::Used(Usage { duration_ms: report.duration_ms, ..Usage::default() }));
            let halt = turn.halt.filter(|_| !turn.interrupted);
            let evidence = Evidence { we_interrupted: turn.interrupted, model_replied: turn.has_reply };
            let ending = halt.unwrap_or_else(|| report.ending(evidence, &self.limits));
            effects.observe(Observation::TurnEnded(self.answer.conclude(ending)));
        } else {
            effects.observe(subagent_ended(thread.to_owned(), report.task_status()));
        }
    }

    /// Codex repeats its last figures when a request fails. The total tells which are new.
    pub(super) fn used(&mut self, params: UsageParams<'_>, effects: &mut Effects) {
        let is_ours = params.thread_id == self.root;
        let is_new = match self.total_tokens.insert(params.thread_id.to_owned(), params.token_usage.total) {
            Some(earlier) => earlier != params.token_usage.total,
            // The first figures of a resumed thread are an earlier session's, unless the model has answered since.
            None => {
                !is_ours
                    || !self.has_history
                    || self.turns.get(&self.root).is_some_and(|turn| turn.answered_by.is_some())
            }
        };
        // A reply without any item shows only here.
        if self.is_current(params.turn_id)
            && let Some(turn) = self.turns.get_mut(&self.root)
        {
            turn.has_reply |= turn.has_prompt;
            effects.observe(Observation::Context(params.token_usage.context()));
        }
        // A subagent's tokens go to the turn that is running, and its replies are not that turn's.
        if is_new && self.is_running(params.thread_id, params.turn_id) {
            if let Some(turn) = self.turns.get_mut(&self.root).filter(|_| is_ours) {
                turn.answered_by.get_or_insert_with(|| self.model.clone());
            }
            effects.observe(Observation::Used(Usage { model_turns: is_ours.into(), ..params.token_usage.last.into() }));
        }
    }

    pub(super) fn stop_allowed(&mut self) {
        if let Some(turn) = self.turns.get_mut(&self.root) {
            turn.is_stop_allowed = true;
        }
    }

    pub(super) fn hook_ran(&mut self, HookParams { turn_id, run }: HookParams<'_>, effects: &mut Effects) {
        if run.is_ours() && run.is_at(HookEvent::UserPromptSubmit) {
            self.reads_hook_replies = run.said() == [OUR_MARK];
            return;
        }
        if run.is_ours() && run.is_at(HookEvent::PostToolUse) {
            self.call_finished(run.call(), effects);
        }
        let is_blocked = run.has_status(HookStatus::Blocked);
        let is_current = turn_id.is_some_and(|turn| self.is_current(turn));
        if is_blocked
            && run.is_at(HookEvent::PreToolUse)
            && let Some(tool) = self.call_blocked(run.call(), run.said().join("\n"), effects)
        {
            return effects.observe(if is_current && !run.is_ours() {
                Observation::Denied(tool)
            } else {
                Observation::Activity
            });
        }
        let Some(turn) = self.turns.get_mut(&self.root).filter(|_| is_current) else {
            return;
        };
        if !(run.is_ours() && run.is_at(HookEvent::Stop)) {
            let is_delivered = turn.has_prompt || turn.has_reply;
            turn.halt = run.report(is_delivered, &mut self.tools, effects).or(turn.halt.take());
        } else if !std::mem::take(&mut turn.is_stop_allowed) && !is_blocked && !run.has_status(HookStatus::Completed) {
            let why = format!("codex could not reach the hook at the stop: {}", run.said().join(": "));
            turn.halt = Some(Ending::failed(Basis::BLOCKED, Failure::Halted, why));
        }
    }

    pub(super) fn rerouted(&mut self, params: Rerouted<'_>, effects: &mut Effects) {
        if self.is_current(params.turn_id) {
            effects.notice(
                NoticeKind::ModelFallback,
                format!("{} answers in place of {}", params.to_model, params.from_model),
            );
            self.turns.entry(self.root.clone()).or_default().answered_by = Some(params.to_model);
        }
    }
}
