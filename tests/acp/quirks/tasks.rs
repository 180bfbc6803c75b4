//! Work in the background, of which the protocol tells nothing.

use std::fs;

use serde_json::{Value, json};
use turnwise::{
    Acp, Event, EventKind, Outcome, Reply, ToolAction, ToolStatus, Wrapper,
    messages::{TaskEnd, TaskStatus, TurnKind},
    testkit::{Cli, Step, script},
};

use super::{put, start};
use crate::support::{client::Client, patiently};

const WAITING: &str = "until test -e go; do sleep 0.05; done; exit 3";

fn warns_of_missed_work(event: &Event) -> bool {
    matches!(&event.kind, EventKind::Notice(notice) if notice.text.contains("no list of its tasks"))
}

/// Starts [`WAITING`] in the background and lets it end after the turn. It gives the task's end, and that of any woken turn.
async fn run_in_background(cli: Cli, agent: Acp, tool: &str, mut input: Value) -> (TaskEnd, Option<Event>) {
    let (bed, driver) = start(cli, agent);
    input["command"] = WAITING.into();
    input["description"] = "Wait".into();
    patiently(async {
        let mut client = Client::open(driver.session().bypass_permissions()).await;
        client.succeed([Step::tool(tool, input)]).await;
        let EventKind::TaskStart(start) = client.until("task_start").await.kind else { unreachable!() };
        assert_eq!(start.action, Some(ToolAction::Run { command: WAITING.to_owned() }));
        assert_eq!(client.until("turn_end").await.outstanding.background, 1);

        put(bed.project().join("go"), "");
        let Event { kind: EventKind::TaskEnd(end), outstanding, .. } = client.until("task_end").await else {
            unreachable!()
        };
        // A turn that the task wakes is counted by now, so the counts do not touch zero in between.
        let woken = if outstanding.is_idle() { None } else { Some(client.until("turn_end").await) };
        assert!(!client.finish().await.0.iter().any(warns_of_missed_work));
        (end, woken)
    })
    .await
}

fn assert_woken((end, woken): (TaskEnd, Option<Event>), exit_code: Option<i32>) {
    assert_eq!((end.status, end.exit_code), (TaskStatus::Failed, exit_code));
    let Some(Event { kind: EventKind::TurnEnd(woken), turn, .. }) = woken else { panic!("nothing was woken") };
    assert_eq!(turn.unwrap().kind, TurnKind::Unowned);
    assert_eq!((woken.outcome, woken.answer.as_deref()), (Outcome::Success, Some("OK")));
}

#[tokio::test]
async fn qwens_command_is_counted_until_the_turn_that_it_wakes() {
    let events = run_in_background(Cli::Qwen, Acp::qwen(), "run_shell_command", json!({"is_background": true}));
    assert_woken(events.await, None);
}

#[tokio::test]
async fn kimis_command_is_counted_until_the_turn_that_it_wakes() {
    assert_woken(run_in_background(Cli::Kimi, Acp::kimi(), "Bash", json!({"run_in_background": true})).await, Some(3));
}

#[tokio::test]
async fn a_notice_says_when_kimis_log_is_out_of_reach() {
    let (bed, driver) = start(Cli::Kimi, Acp::kimi());
    let elsewhere = bed.home().join("elsewhere");
    put(elsewhere.join("config.toml"), fs::read_to_string(bed.home().join(".kimi-code/config.toml")).unwrap());
    let moved_home = format!("KIMI_CODE_HOME={}", elsewhere.display());
    let driver = driver.launcher(move |_| Ok(Wrapper::new("env").arg(&moved_home)));
    patiently(async {
        let mut client = Client::open(driver.session().bypass_permissions()).await;
        let input = json!({"command": WAITING, "description": "Wait", "run_in_background": true});
        client.succeed([Step::tool("Bash", input)]).await;
        let notice = client.until("notice").await;
        assert!(warns_of_missed_work(&notice), "{notice:?}");
        client.session.close().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn geminis_command_is_counted_while_its_shell_lives() {
    let events = run_in_background(Cli::Gemini, Acp::gemini(), "run_shell_command", json!({"is_background": true}));
    assert_eq!(events.await.0.status, TaskStatus::Unknown);
}

#[tokio::test]
async fn copilots_detached_command_is_counted_while_its_shell_lives() {
    let events = run_in_background(Cli::Copilot, Acp::copilot(), "bash", json!({"mode": "async", "detach": true}));
    assert_eq!(events.await.0.status, TaskStatus::Unknown);
}

/// Runs one call, and lets its work end only after the prompt's turn. The run must last until the woken turn's end.
async fn a_run_waits_for(cli: Cli, agent: Acp, call: Step) -> Vec<EventKind> {
    let (bed, driver) = start(cli, agent);
    patiently(async {
        let run = driver.run(script([call, Step::say("It has begun.")])).bypass_permissions();
        let mut run = run.stream().await.unwrap();
        let mut kinds = Vec::new();
        loop {
            match run.next().await.unwrap() {
                turnwise::Progress::Event(event) => kinds.push(event.kind.clone()),
                turnwise::Progress::Done(verdict) => {
                    let verdict = verdict.unwrap();
                    assert_eq!((verdict.text.as_str(), verdict.stopped_tasks.len()), ("OK", 0), "{kinds:#?}");
                    return kinds;
                }
            }
            if matches!(kinds.last(), Some(EventKind::TurnEnd(_))) {
                bed.model().release("subagent");
                put(bed.project().join("go"), "");
            }
        }
    })
    .await
}

#[tokio::test]
async fn a_run_waits_for_qwens_subagent_which_is_in_the_background_by_default() {
    let prompt = script([Step::say("Found.").held("subagent")]);
    let input = json!({"description": "Look", "prompt": prompt, "subagent_type": "general-purpose"});
    a_run_waits_for(Cli::Qwen, Acp::qwen(), Step::tool("agent", input)).await;
}

#[tokio::test]
async fn a_run_waits_for_a_command_that_outlasts_kimis_timeout() {
    let call = Step::tool("Bash", json!({"command": WAITING, "timeout": 1}));
    let kinds = a_run_waits_for(Cli::Kimi, Acp::kimi(), call).await;
    assert!(kinds.iter().any(|kind| matches!(kind, EventKind::ToolResult(it) if it.status == ToolStatus::Completed)));
}

#[tokio::test]
async fn the_request_of_kimis_subagent_outlasts_the_turn_that_launched_it() {
    let (bed, driver) = start(Cli::Kimi, Acp::kimi());
    let prompt = script([Step::tool("Bash", json!({"command": "touch made"}))]);
    let launch = Step::tool("Agent", json!({"description": "Make", "prompt": prompt, "run_in_background": true}));
    patiently(async {
        let mut client = Client::open(driver.session().take_input()).await;
        client.submit([launch, Step::say("It has begun.").held("reply")]).await;
        let request = client.next_request().await;
        bed.model().release("reply");
        let counts = client.until("turn_end").await.outstanding;
        assert_eq!((counts.agent, counts.input), (1, Some(1)));

        client.session.answer(request.id, Reply::Allow).await.unwrap();
        client.until("turn_end").await;
        assert!(bed.project().join("made").exists());
        assert_eq!(client.finish().await.count("turn_end"), 2);
    })
    .await;
}
