//! Plays a thread's saved turns through the same logic as live ones.

use std::{io, time::Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{AGENT, SavedThread, client::Client, milliseconds};
use crate::{
    dialects::{
        Dialect, Effects, Input,
        codex::{
            app_server::{incoming::ItemParams, outgoing::Rpc, report::TurnReport, threads::Threads},
            enumerations::{Open, TurnStatus},
        },
        playback::Playback,
    },
    messages::{Action, Event, NoticeKind, Observation, TaskKind},
};

const LIST_TURNS: &str = "thread/turns/list";
/// A page is one line, which is held whole.
const TURNS_IN_A_PAGE: u32 = 10;
const NOT_INDEXED: &str =
    "Codex lists no turns of this thread; it reads a copied thread only once that has been resumed";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedTurn {
    #[serde(flatten)]
    report: TurnReport,
    #[serde(default)]
    items: Vec<Value>,
    /// In seconds since the Unix epoch.
    started_at: Option<u64>,
    completed_at: Option<u64>,
}

impl SavedTurn {
    /// A server calls a turn that another process is running interrupted, but gives it no time of completion.
    fn has_ended(&self) -> bool {
        match self.report.status {
            Open::Known(TurnStatus::InProgress) => false,
            Open::Known(TurnStatus::Interrupted) => self.completed_at.is_some(),
            _ => true,
        }
    }
}

pub(super) struct Player<Emit> {
    client: Client,
    playback: Playback<Emit>,
    threads: Threads,
    /// The threads of the subagents that the running turn has launched.
    subagents: Vec<String>,
    /// The last turn played, if its end was not saved.
    unfinished: Option<TurnReport>,
}

impl<Emit: FnMut(Vec<Event>) -> io::Result<()>> Player<Emit> {
    pub(super) fn new(client: Client, thread: &str, emit: Emit) -> Self {
        let mut playback = Playback::start(AGENT, Acceptor, emit);
        playback.observe(Observation::Ready { session_id: thread.to_owned(), project_trusted: false });
        let mut threads = Threads::default();
        threads.root = thread.to_owned();
        Self { client, playback, threads, subagents: Vec::new(), unfinished: None }
    }

    pub(super) fn play(mut self, thread: &SavedThread) -> io::Result<()> {
        let mut params = Some(
            json!({ "threadId": thread.id, "itemsView": "full", "sortDirection": "asc", "limit": TURNS_IN_A_PAGE }),
        );
        let mut has_turns = false;
        while let Some(turns) = self.client.next_page(LIST_TURNS, &mut params)? {
            for turn in turns {
                has_turns = true;
                self.play_turn(turn)?;
            }
        }
        if !has_turns && thread.preview.as_ref().is_some_and(|prompt| !prompt.is_empty()) {
            self.playback.set_time(Some(milliseconds(thread.updated_at)));
            self.translate(|_, effects| effects.notice(NoticeKind::Warning, NOT_INDEXED));
        }
        self.playback.finish().map(drop)
    }

    fn play_turn(&mut self, turn: SavedTurn) -> io::Result<()> {
        if let Some(report) = self.unfinished.take() {
            self.end_turn(report)?;
        }
        let has_ended = turn.has_ended();
        let SavedTurn { report, items, started_at, completed_at } = turn;
        self.playback.set_time(started_at.map(milliseconds));
        let first_prompt = items.iter().position(is_prompt);
        match first_prompt {
            Some(index) => self.playback.submit(&prompt_text(&items[index])),
            None => self.playback.observe(Observation::TurnOpened { caused_by: None }),
        }
        let root = self.threads.root.clone();
        self.translate(|threads, effects| threads.turn_started(&root, &report.id, &mut Rpc::default(), effects));
        for (index, item) in items.into_iter().enumerate() {
            self.playback.set_time(item["startedAtMs"].as_u64());
            if is_prompt(&item) && Some(index) != first_prompt {
                self.playback.steer(&prompt_text(&item))?;
            }
            self.play_item(ItemParams { thread_id: &root, turn_id: &report.id, item });
            self.playback.flush()?;
        }
        self.playback.set_time(completed_at.map(milliseconds));
        if has_ended {
            return self.end_turn(report);
        }
        self.unfinished = Some(report);
        self.playback.flush()
    }

    fn play_item(&mut self, params: ItemParams<'_>) {
        let is_complete = params.item["status"] != "inProgress";
        self.translate(|threads, effects| {
            if let Err(error) = threads.item(params, is_complete, effects) {
                effects.notice(NoticeKind::UnreadableLine, format!("a saved item: {error}"));
            }
        });
    }

    fn end_turn(&mut self, report: TurnReport) -> io::Result<()> {
        // A subagent ends as its own last turn did. One whose thread is gone counts as failed.
        for subagent in std::mem::take(&mut self.subagents) {
            let mut params = Some(json!({ "threadId": subagent, "itemsView": "notLoaded", "limit": 1 }));
            let newest = self.client.next_page::<SavedTurn>(LIST_TURNS, &mut params).unwrap_or_default();
            let last_turn = newest.into_iter().flatten().next();
            if last_turn.as_ref().is_none_or(SavedTurn::has_ended) {
                self.translate(|threads, effects| threads.end_turn(&subagent, last_turn.map(|it| it.report), effects));
            }
        }
        let root = self.threads.root.clone();
        self.translate(|threads, effects| {
            if report.status == Open::Known(TurnStatus::Interrupted) {
                // The client of that time had asked for it. The request that this makes goes nowhere.
                threads.interrupt(&root, &mut Rpc::default(), effects);
            }
            threads.tools.abort(&root, |_| false, effects);
            threads.end_turn(&root, Some(report), effects);
        });
        self.playback.flush()
    }

    /// Takes one step of the live logic, and passes on what it observes.
    fn translate(&mut self, step: impl FnOnce(&mut Threads, &mut Effects)) {
        let mut effects = Effects::default();
        step(&mut self.threads, &mut effects);
        for fact in effects.observations.facts {
            match &fact {
                // A saved turn does not say which model answered.
                Observation::Model(_) => continue,
                Observation::TaskStarted(start) if start.task.kind == TaskKind::Agent => {
                    self.subagents.push(start.task.id.0.clone());
                }
                _ => {}
            }
            self.playback.observe(fact);
        }
    }
}

fn is_prompt(item: &Value) -> bool {
    item["type"] == "userMessage"
}

/// A literal prompt is sent in pieces, cut at its links.
fn prompt_text(item: &Value) -> String {
    item["content"].as_array().into_iter().flatten().filter_map(|piece| piece["text"].as_str()).collect()
}

/// Takes each prompt and steer at once, since only those that Codex took were saved.
struct Acceptor;

impl Dialect for Acceptor {
    fn handle_input(&mut self, _: Input<'_>, _: Instant, _: &mut Effects) {}

    fn handle_action(&mut self, action: Action, _: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, _) => effects.observe(Observation::PromptAccepted(ticket)),
            Action::Steer { ticket, .. } => effects.observe(Observation::SteerTaken(ticket)),
            _ => {}
        }
    }
}
