//! The turns of our thread and of its subagents' threads. A subagent is a task for as long as it has a turn.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde::Deserialize;

use super::{
    hooks::HookNews,
    incoming::{ItemNews, Launch, Rerouted, Terminal, UsageNews},
    outgoing::{Purpose, Request, Rpc},
    report::{Evidence, Limits, TurnReport},
};
use crate::{
    dialects::{
        Effects,
        codex::{
            enumerations::{ItemKind, Open, SubagentState, TurnStatus},
            outcome::{AgentMessage, Answer, Tokens},
            tools::{COMMAND, Shown, Tools},
        },
    },
    messages::{Content, Ending, NoticeKind, Observation, TaskId, TaskKind, TaskRef, TaskStart, TaskStatus, Usage},
};

/// How long an interrupted turn waits for its commands to die. Any that live on are then counted as tasks.
const SWEEP_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Threads {
    /// Ours. Empty until it is open.
    pub(super) root: String,
    pub(super) model: String,
    /// Whether it was resumed or forked.
    pub(super) has_history: bool,
    pub(super) limits: Limits,
    pub(super) tools: Tools,
    pub(super) answer: Answer,
    /// By thread.
    turns: BTreeMap<String, Turn>,
    /// Every subagent that we have heard of, by thread, with its path.
    subagents: BTreeMap<String, Option<String>>,
    /// By thread.
    total_tokens: BTreeMap<String, Tokens>,
}

#[derive(Default)]
struct Turn {
    /// A subagent counts from its launch, before its turn has an id.
    id: Option<String>,
    interrupted: bool,
    /// Codex has put the prompt into the conversation.
    has_prompt: bool,
    /// The model has replied since then. What came before was a compaction.
    has_reply: bool,
    answered_by: Option<String>,
    /// How it ends, if a hook has stopped it.
    halt: Option<Ending>,
    sweep: Option<Sweep>,
}

/// Codex leaves an interrupted turn's commands running, so its ending is held while we stop them.
struct Sweep {
    report: TurnReport,
    deadline: Instant,
    listed: bool,
}

#[derive(Deserialize)]
struct Reasoning {
    #[serde(default)]
    summary: Vec<String>,
    #[serde(default)]
    content: Vec<String>,
}

fn subagent_ended(thread: String, status: TaskStatus) -> Observation {
    Observation::TaskEnded { id: TaskId(thread), status, exit_code: None, output: None, wakes: false }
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
            self.limits = Limits::default();
        } else {
            self.count_subagent(thread, effects);
        }
        let turn = self.turns.entry(thread.to_owned()).or_default();
        turn.id = Some(id.to_owned());
        if turn.interrupted {
            rpc.send(Request::InterruptTurn { thread_id: thread, turn_id: id }, Purpose::Nothing, effects);
        }
    }

    /// Codex refuses to interrupt a turn that it has not announced, so that one is interrupted when it is.
    pub(super) fn interrupt(&mut self, thread: &str, rpc: &mut Rpc, effects: &mut Effects) {
        let Some(turn) = self.turns.get_mut(thread).filter(|turn| !turn.interrupted) else {
            return;
        };
        turn.interrupted = true;
        if let Some(turn_id) = &turn.id {
            rpc.send(Request::InterruptTurn { thread_id: thread, turn_id }, Purpose::Nothing, effects);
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
                Request::ListTerminals { thread_id: thread },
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
            if self.tools.get_mut(&terminal.item_id).is_none_or(|call| call.shown != Shown::Task) {
                self.terminate(thread, terminal, rpc, effects);
            }
        }
        self.tools.abort(thread, |call| call.stopped, effects);
    }

    pub(super) fn terminate(&mut self, thread: &str, terminal: &Terminal, rpc: &mut Rpc, effects: &mut Effects) {
        self.tools.get_mut(&terminal.item_id).into_iter().for_each(|call| call.stopped = true);
        rpc.send(Request::Terminate { thread_id: thread, process_id: &terminal.process_id }, Purpose::Nothing, effects);
    }

    pub(super) fn stop_task(&mut self, TaskId(id): TaskId, rpc: &mut Rpc, effects: &mut Effects) {
        match self.tools.get_mut(&id) {
            // The item of a command that was approved does not name its process, so the list is always asked.
            Some(call) => {
                let purpose = Purpose::Stop { thread: call.thread.clone(), item: id };
                rpc.send(Request::ListTerminals { thread_id: &call.thread }, purpose, effects);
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
        let Some(turn) = self.turns.remove(thread) else {
            return;
        };
        let report = report.or(turn.sweep.map(|sweep| sweep.report)).unwrap_or_else(TurnReport::missing);
        self.tools.turn_ended(thread, effects);
        if thread == self.root {
            turn.answered_by.into_iter().for_each(|model| effects.observe(Observation::Model(model)));
            effects.observe(Observation::Used(Usage { duration_ms: report.duration_ms, ..Usage::default() }));
            let halt = turn.halt.filter(|_| !turn.interrupted);
            let evidence = Evidence { we_interrupted: turn.interrupted, model_replied: turn.has_reply };
            let ending = halt.unwrap_or_else(|| report.ending(evidence, &self.limits));
            effects.observe(Observation::TurnEnded(self.answer.conclude(ending)));
        } else {
            effects.observe(subagent_ended(thread.to_owned(), report.task_status()));
        }
    }

    pub(super) fn item(
        &mut self,
        news: ItemNews<'_>,
        completed: bool,
        effects: &mut Effects,
    ) -> serde_json::Result<()> {
        let ItemNews { thread_id: thread, turn_id, item: fields } = news;
        // An item of a new kind is most likely a tool, and the client gets it as it is.
        let kind = match Open::deserialize(&fields["type"])? {
            Open::Known(kind) => kind,
            Open::Unknown(_) => ItemKind::DynamicToolCall,
        };
        let is_current = self.is_current(turn_id);
        if is_current {
            effects.observe(Observation::Activity);
            match kind {
                ItemKind::UserMessage => self.prompt_recorded(),
                ItemKind::HookPrompt | ItemKind::ContextCompaction => {}
                _ => self.model_answered(),
            }
        }
        self.note_subagents(Launch::deserialize(&fields).unwrap_or_default(), effects);
        let is_shown = completed && is_current;
        let mut say = |kind: fn(String) -> Content, text: String| {
            if !text.is_empty() {
                effects.observe(Observation::Content(kind(text)));
            }
        };
        match kind {
            ItemKind::AgentMessage if is_shown => {
                let message = AgentMessage::deserialize(&fields)?;
                self.answer.note(&message);
                say(Content::Text, message.text);
            }
            ItemKind::Reasoning if is_shown => {
                let Reasoning { summary, content } = Reasoning::deserialize(&fields)?;
                say(Content::Thinking, [summary, content].concat().join("\n"));
            }
            ItemKind::ContextCompaction if is_shown => {
                effects.notice(NoticeKind::Compacted, "Codex compacted the conversation");
            }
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
            | ItemKind::ExitedReviewMode => {
                self.tool(ItemNews { thread_id: thread, turn_id, item: fields }, completed, effects);
            }
        }
        Ok(())
    }

    fn note_subagents(&mut self, launch: Launch, effects: &mut Effects) {
        for thread in launch.subagents() {
            self.subagent_launched(thread, launch.agent_path.clone(), effects);
        }
        // A subagent that dies before its turn starts has no turn to report its end.
        for (thread, news) in launch.agents_states {
            let status = match news.status {
                Open::Known(SubagentState::Errored | SubagentState::NotFound) => TaskStatus::Failed,
                Open::Known(SubagentState::Shutdown) => TaskStatus::Stopped,
                Open::Known(SubagentState::PendingInit | SubagentState::Running)
                | Open::Known(SubagentState::Interrupted | SubagentState::Completed)
                | Open::Unknown(_) => continue,
            };
            if self.turns.get(&thread).is_some_and(|turn| turn.id.is_none()) {
                self.turns.remove(&thread);
                effects.observe(subagent_ended(thread, status));
            }
        }
    }

    fn tool(&mut self, news: ItemNews<'_>, completed: bool, effects: &mut Effects) {
        let id = news.item["id"].as_str().unwrap_or_default().to_owned();
        let shown = match self.is_running(news.thread_id, news.turn_id) {
            true if news.thread_id == self.root => Shown::Tool,
            true => Shown::Not,
            // A script that its turn left behind makes its next call in a later one.
            false if news.thread_id == self.root && self.is_busy() && !completed && news.item["type"] != COMMAND => {
                Shown::Tool
            }
            false => Shown::Task,
        };
        // Some items complete without having started. After an interrupt, that is one which we have ended already.
        if !completed || (shown == Shown::Tool && !self.is_interrupted(news.thread_id)) {
            self.tools.start(&id, news.thread_id, &news.item, shown, effects);
        }
        if completed {
            self.tools.complete(&id, news.item, effects);
        }
    }

    /// A quick subagent's whole turn can come before the news of its launch.
    fn subagent_launched(&mut self, thread: String, path: Option<String>, effects: &mut Effects) {
        if self.subagents.insert(thread.clone(), path).is_none() {
            self.count_subagent(&thread, effects);
            self.turns.entry(thread).or_default();
        }
    }

    fn count_subagent(&mut self, thread: &str, effects: &mut Effects) {
        let summary = self.subagents.entry(thread.to_owned()).or_default().clone();
        let task = TaskRef { id: TaskId(thread.to_owned()), kind: TaskKind::Agent };
        effects.observe(Observation::TaskStarted(TaskStart { task, summary, command: None }));
    }

    /// Codex repeats its last figures when a request fails. The total tells which are new.
    pub(super) fn used(&mut self, news: UsageNews<'_>, effects: &mut Effects) {
        let is_ours = news.thread_id == self.root;
        let is_new = match self.total_tokens.insert(news.thread_id.to_owned(), news.token_usage.total) {
            Some(earlier) => earlier != news.token_usage.total,
            // The first figures of a resumed thread are an earlier session's, unless the model has answered since.
            None => {
                !is_ours
                    || !self.has_history
                    || self.turns.get(&self.root).is_some_and(|turn| turn.answered_by.is_some())
            }
        };
        // A reply without any item shows only here.
        if self.is_current(news.turn_id)
            && let Some(turn) = self.turns.get_mut(&self.root)
        {
            turn.has_reply |= turn.has_prompt;
        }
        // A subagent's tokens go to the turn that is running, and its replies are not that turn's.
        if is_new && self.is_running(news.thread_id, news.turn_id) {
            if let Some(turn) = self.turns.get_mut(&self.root).filter(|_| is_ours) {
                turn.answered_by.get_or_insert_with(|| self.model.clone());
            }
            effects.observe(Observation::Used(Usage { model_turns: is_ours.into(), ..news.token_usage.last.into() }));
        }
    }

    pub(super) fn hook_ran(&mut self, HookNews { turn_id, run }: HookNews<'_>, effects: &mut Effects) {
        if let Some(turn) = self.turns.get_mut(&self.root).filter(|turn| turn.id.as_deref() == turn_id) {
            let is_delivered = turn.has_prompt || turn.has_reply;
            turn.halt = run.report(is_delivered, &mut self.tools, effects).or(turn.halt.take());
        }
    }

    pub(super) fn rerouted(&mut self, news: Rerouted<'_>, effects: &mut Effects) {
        if self.is_current(news.turn_id) {
            effects.notice(
                NoticeKind::ModelFallback,
                format!("{} answers in place of {}", news.to_model, news.from_model),
            );
            self.turns.entry(self.root.clone()).or_default().answered_by = Some(news.to_model);
        }
    }

    fn prompt_recorded(&mut self) {
        if let Some(turn) = self.turns.get_mut(&self.root) {
            turn.has_prompt = true;
        }
    }

    fn model_answered(&mut self) {
        if let Some(turn) = self.turns.get_mut(&self.root) {
            turn.has_reply = true;
            turn.answered_by.get_or_insert_with(|| self.model.clone());
        }
    }
}
