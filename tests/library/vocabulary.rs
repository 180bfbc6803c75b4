//! One host shows and judges the work of all four dialects, and reads no vendor JSON.
//!
//! Only the set-up knows the vendors, and [`Tells`] states what each dialect is able to tell.

use std::{
    fs,
    time::{Duration, UNIX_EPOCH},
};

use turnwise::{
    Approval, Claude, Codex, Event, EventKind, Progress, Reply, ToolAction, ToolStatus, TurnEnd,
    messages::{Feature, FileChange, PlanItem, PlanStatus, TaskContent, ToolResult, ToolUse},
    testkit::{Step, script},
};

use crate::setup::{ModelTools, Setup};

/// The rows of the table in `docs/vocabulary.md` in which the dialects differ.
#[derive(Clone, Copy)]
struct Tells {
    hunks: bool,
    subagents_work: bool,
    context: bool,
}

const EVERYTHING: Tells = Tells { hunks: true, subagents_work: true, context: true };

/// What the host has learnt from one run.
#[derive(Debug, Default)]
struct View {
    calls: Vec<ToolUse>,
    results: Vec<ToolResult>,
    refused: Vec<Approval>,
    subagents_calls: Vec<ToolUse>,
    subagents_results: Vec<ToolResult>,
    plan: Vec<PlanItem>,
    ends: Vec<TurnEnd>,
}

impl View {
    fn note(&mut self, event: &Event) {
        match &event.kind {
            EventKind::ToolUse(call) => self.calls.push(ToolUse::clone(call)),
            EventKind::ToolResult(result) => self.results.push(ToolResult::clone(result)),
            EventKind::TaskEvent(news) => match &news.event {
                TaskContent::ToolUse(call) => self.subagents_calls.push(ToolUse::clone(call)),
                TaskContent::ToolResult(result) => self.subagents_results.push(ToolResult::clone(result)),
                _ => {}
            },
            EventKind::Plan { items } => self.plan = items.clone(),
            EventKind::TurnEnd(end) => self.ends.push(TurnEnd::clone(end)),
            _ => {}
        }
    }

    #[track_caller]
    fn result_of(&self, action: &ToolAction) -> &ToolResult {
        let call = self.calls.iter().find(|call| call.action == *action);
        let result = call.and_then(|call| self.results.iter().find(|result| result.tool_use_id == call.tool_use_id));
        result.unwrap_or_else(|| panic!("no result of {action:?} in {self:#?}"))
    }
}

fn unix_milliseconds() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

fn running(command: &str) -> ToolAction {
    ToolAction::Run { command: command.to_owned() }
}

fn judge(action: &ToolAction) -> Reply {
    match action {
        ToolAction::Run { command } if command.starts_with("touch ") => Reply::Deny,
        ToolAction::Run { .. } | ToolAction::Read { .. } | ToolAction::Write { .. } => Reply::Allow,
        _ => Reply::Deny,
    }
}

impl Setup {
    /// An agent that cannot ask refuses by itself whatever needs approval.
    fn can_ask(&self) -> bool {
        self.driver.provider().features().contains(Feature::InputRequests)
    }

    async fn host(&self, steps: Vec<Step>) -> View {
        let mut request = self.run(script(steps));
        if self.can_ask() {
            request = request.take_input();
        }
        let began = unix_milliseconds();
        let mut run = request.stream().await.unwrap();
        let mut view = View::default();
        let mut events = Vec::new();
        let verdict = loop {
            let event = match run.next().await.unwrap() {
                Progress::Event(event) => event,
                Progress::Done(verdict) => break verdict.unwrap(),
            };
            if let EventKind::InputRequest { request, .. } = &event.kind {
                let approval = request.approval().unwrap();
                let reply = judge(&approval.action);
                if reply == Reply::Deny {
                    view.refused.push(approval.clone());
                }
                run.session().answer(request.id, reply).await.unwrap();
            }
            view.note(&event);
            events.push(event);
        };
        assert!(verdict.is_success(), "{verdict:?}");
        let during_the_run = began..=unix_milliseconds();
        for event in crate::checked(events) {
            assert!(during_the_run.contains(&event.at.unwrap()), "{event:?}");
        }
        view
    }
}

async fn the_host_follows_commands(setup: &Setup) {
    let ModelTools { command, command_that_needs_approval, .. } = setup.tools;
    let steps = vec![command("echo 'a b'"), command("echo oops; exit 3"), command_that_needs_approval("touch made")];
    let view = setup.host(steps).await;

    let succeeded = view.result_of(&running("echo 'a b'"));
    assert_eq!(succeeded.status, ToolStatus::Completed);
    assert_eq!(succeeded.output().trim_end(), "a b");

    let failed = view.result_of(&running("echo oops; exit 3"));
    assert_eq!(failed.status, ToolStatus::Failed);
    assert_eq!(failed.exit_code, Some(3));
    assert_eq!(failed.output().trim_end(), "oops");

    let denied = view.result_of(&running("touch made"));
    assert_eq!(denied.status, ToolStatus::Denied);
    assert!(!setup.bed.project().join("made").exists());
    let asked_about = view.refused.first().map(|approval| approval.tool_use_id.as_ref());
    assert_eq!(asked_about, setup.can_ask().then_some(Some(&denied.tool_use_id)));
}

async fn the_host_follows_a_planned_edit(setup: &Setup, tells: Tells) {
    let file = setup.bed.project().join("notes.txt");
    fs::write(&file, "old\nsame\n").unwrap();
    let mut steps = vec![(setup.tools.plan)("Edit the notes")];
    steps.extend((setup.tools.edit)(&file));
    steps.push(Step::say("Edited.").input_tokens(700));
    let view = setup.host(steps).await;
    assert_eq!(view.plan, [PlanItem::new("Edit the notes", PlanStatus::Pending)]);

    let edit = view.result_of(&ToolAction::Write { paths: vec![file.clone()] });
    let [diff] = &edit.diffs[..] else { panic!("{edit:?}") };
    assert_eq!(diff.path, file);
    assert_eq!(diff.change, FileChange::Modified);
    assert_eq!(diff.diff, if tells.hunks { "@@ -1,2 +1,2 @@\n-old\n+new\n same\n" } else { "" });

    let end = &view.ends[0];
    assert_eq!(end.changed_files, [file]);
    assert_eq!(end.answer.as_deref(), Some("Edited."));
    // An agent may or may not count its last reply.
    let is_about_right = end.context.map(|context| (700..=700 + Step::OUTPUT_TOKENS).contains(&context.used));
    assert_eq!(is_about_right, tells.context.then_some(true), "{:?}", end.context);
}

async fn the_host_follows_a_subagent(setup: &Setup, tells: Tells) {
    let work = script([(setup.tools.command)("echo helped")]);
    let view = setup.host(vec![(setup.tools.delegate)(&work)]).await;
    assert_eq!(view.result_of(&ToolAction::Subagent).status, ToolStatus::Completed);
    assert_eq!(view.calls.len(), 1, "a subagent's call is not the turn's own");

    let action = view.subagents_calls.first().map(|call| call.action.clone());
    assert_eq!(action, tells.subagents_work.then(|| running("echo helped")));
    let output = view.subagents_results.first().map(|result| result.output().trim_end());
    assert_eq!(output, tells.subagents_work.then_some("helped"));
}

async fn one_host_follows_everything(setup: Setup, tells: Tells) {
    for delay in [Duration::ZERO, Duration::from_millis(250)] {
        setup.bed.model().set_delay(delay);
        the_host_follows_commands(&setup).await;
        the_host_follows_a_planned_edit(&setup, tells).await;
        the_host_follows_a_subagent(&setup, tells).await;
    }
}

#[tokio::test]
async fn claude_headless() {
    one_host_follows_everything(Setup::claude(Claude::on_path()), EVERYTHING).await;
}

#[tokio::test]
async fn claude_tui() {
    one_host_follows_everything(Setup::claude(Claude::on_path().tui()), EVERYTHING).await;
}

#[tokio::test]
async fn codex_app_server() {
    one_host_follows_everything(Setup::codex(Codex::on_path()), EVERYTHING).await;
}

#[tokio::test]
async fn codex_exec() {
    let tells = Tells { hunks: false, subagents_work: false, context: false };
    one_host_follows_everything(Setup::codex(Codex::on_path().exec()), tells).await;
}
