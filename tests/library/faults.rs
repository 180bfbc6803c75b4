//! What a real CLI cannot be made to do, from a fake one in each dialect.

use std::time::Duration;

use serde_json::{Value, json};
use turnwise::{
    Claude, Codex, Driver, Event, EventKind, ForRun, Progress, Request, RunError, RunErrorKind, Verdict,
    messages::NoticeKind,
    testkit::{Act, FakeAgent, Testbed, Tui},
};

use crate::{concluded, kinds, pool::processes};

/// How to play a dialect.
struct Voice {
    driver: fn(&Testbed, &FakeAgent) -> Driver,
    /// Becomes ready, and begins on the first prompt.
    opening: fn() -> Vec<Act>,
    /// A line with a whole block of text.
    text: fn(&str) -> Value,
    /// Writes any text where its lines go, that many times.
    write: fn(String, usize) -> Act,
    end: fn() -> Act,
}

fn line(message: &Value) -> Act {
    Act::Stdout(format!("{message}\n"))
}

fn notification(method: &str, name: &str, value: &Value) -> Value {
    json!({"method": method, "params": {"threadId": "T", "turnId": "U", name: value}})
}

const CLAUDE_HEADLESS: Voice = Voice {
    driver: |bed, agent| bed.driver(Claude::at(agent.program())).unwrap(),
    opening: || {
        let ready = json!({"type": "control_response", "response": {"subtype": "success", "request_id": "initialize"}});
        vec![Act::AwaitLine, line(&ready), Act::AwaitLine, line(&json!({"type": "system", "subtype": "init"}))]
    },
    text: |text| json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}),
    write: Act::FloodStdout,
    end: || line(&json!({"type": "result", "subtype": "success"})),
};

const CLAUDE_TUI: Voice = Voice {
    driver: |bed, agent| bed.driver(Claude::at(agent.program()).tui()).unwrap(),
    opening: || [Tui::Start, Tui::ReadPrompt, Tui::AcceptPrompt].map(Act::Tui).to_vec(),
    write: |text, times| Tui::Raw(text, times).into(),
    end: || Tui::EndTurn.into(),
    ..CLAUDE_HEADLESS
};

const CODEX_APP_SERVER: Voice = Voice {
    driver: |bed, agent| bed.driver(Codex::at(agent.program())).unwrap(),
    opening: || {
        let turn = json!({"id": "U", "status": "inProgress"});
        vec![
            Act::Await("configRequirements/read".into()),
            line(&json!({"id": 1, "result": {}})),
            line(&json!({"id": 2, "result": {"config": {}}})),
            line(&json!({"id": 3, "result": {}})),
            Act::Await("thread/start".into()),
            line(&json!({"id": 4, "result": {"thread": {"id": "T"}, "model": "m"}})),
            Act::Await("turn/start".into()),
            line(&json!({"id": 5, "result": {"turn": turn}})),
            line(&notification("turn/started", "turn", &turn)),
        ]
    },
    text: |text| notification("item/completed", "item", &json!({"type": "agentMessage", "id": "m", "text": text})),
    write: Act::FloodStdout,
    end: || line(&notification("turn/completed", "turn", &json!({"id": "U", "status": "completed"}))),
};

const CODEX_EXEC: Voice = Voice {
    driver: |bed, agent| bed.driver(Codex::at(agent.program()).exec()).unwrap(),
    opening: || {
        let started = json!({"type": "thread.started", "thread_id": "T"});
        vec![Act::AwaitEof, line(&started), line(&json!({"type": "turn.started"}))]
    },
    text: |text| json!({"type": "item.completed", "item": {"type": "agent_message", "id": "m", "text": text}}),
    write: Act::FloodStdout,
    end: || line(&json!({"type": "turn.completed", "usage": {}})),
};

macro_rules! cases {
    ($module:ident, $voice:ident) => {
        cases!($module, $voice: no_end_marker, a_lingering_agent, a_held_pipe, a_bare_exit_code, big_and_odd_lines,
            a_line_past_the_limit, a_stuck_reader);
    };
    ($module:ident, $voice:ident: $($case:ident),*) => {
        mod $module {
            $(#[tokio::test]
            async fn $case() {
                super::$case(&super::$voice).await;
            })*
        }
    };
}

cases!(claude_headless, CLAUDE_HEADLESS);
cases!(claude_tui, CLAUDE_TUI);
cases!(codex_app_server, CODEX_APP_SERVER);
cases!(codex_exec, CODEX_EXEC);

struct Faked {
    bed: Testbed,
    request: Request<ForRun>,
    _agent: FakeAgent,
}

impl Voice {
    fn say(&self, text: &str) -> Act {
        (self.write)(format!("{}\n", (self.text)(text)), 1)
    }

    fn play(&self, acts: impl IntoIterator<Item = Act>) -> Faked {
        let (bed, agent) = (Testbed::new().unwrap(), FakeAgent::new((self.opening)().into_iter().chain(acts)).unwrap());
        Faked { request: (self.driver)(&bed, &agent).run("hi").cwd(bed.project()), bed, _agent: agent }
    }
}

impl Faked {
    /// Whatever happens, no process is left.
    async fn run(self) -> (Vec<Event>, Result<Verdict, RunError>) {
        let ran = concluded(Vec::new(), self.request.stream().await.unwrap()).await;
        assert_eq!(processes(&self.bed, ""), [0; 0]);
        ran
    }
}

fn notices(events: &[Event]) -> Vec<NoticeKind> {
    events
        .iter()
        .filter_map(|it| if let EventKind::Notice(notice) = &it.kind { Some(notice.kind) } else { None })
        .collect()
}

async fn no_end_marker(voice: &Voice) {
    let mut faked = voice.play([voice.say("all done"), Act::Hang]);
    faked.request =
        faked.request.timeouts(|it| (it.stall, it.interrupt) = (Duration::from_millis(500), Duration::ZERO));
    let (events, result) = faked.run().await;
    assert_eq!(result.unwrap_err().kind, RunErrorKind::Stalled);
    assert!(matches!(&events.last().unwrap().kind, EventKind::TurnEnd(end) if end.basis.0 == "fallback:stalled"));
}

async fn a_lingering_agent(voice: &Voice) {
    let faked = voice.play([Act::IgnoreTermination, voice.say("done"), (voice.end)(), Act::Hang]);
    assert_eq!(faked.run().await.1.unwrap().text, "done");
}

async fn a_held_pipe(voice: &Voice) {
    let faked = voice.play([Act::LeaveChild("sleep 600".into()), voice.say("done"), (voice.end)(), Act::Exit(0)]);
    assert_eq!(faked.run().await.1.unwrap().text, "done");
}

async fn a_bare_exit_code(voice: &Voice) {
    let last_words = Act::Stderr("key sk-abcdefgh1234 is bad".into());
    let faked = voice.play([Act::FloodStderr("noise ".repeat(100), 2000), last_words, Act::Exit(1)]);
    let RunError { kind, message, .. } = faked.run().await.1.unwrap_err();
    assert_eq!(kind, RunErrorKind::Session);
    assert!(message.contains("key [REDACTED] is bad") && message.len() < 3000, "{message}");
}

async fn big_and_odd_lines(voice: &Voice) {
    let big = "x".repeat(20_000_000);
    let odd = format!("not JSON\n{{\"type\":\"novel\",\"method\":\"novel\"}}\n{}\n", "[".repeat(100_000));
    let split = format!("{}\n", (voice.text)("done")).chars().map(|it| (voice.write)(it.into(), 1)).collect::<Vec<_>>();
    let acts = [voice.say(&big), (voice.write)(odd, 1)].into_iter().chain(split).chain([(voice.end)(), Act::Hang]);
    let (events, verdict) = voice.play(acts).run().await;
    assert!(events.iter().any(|event| matches!(&event.kind, EventKind::Text { text } if *text == big)));
    assert_eq!((verdict.unwrap().text.as_str(), notices(&events)), ("done", vec![NoticeKind::UnreadableLine; 2]));
}

async fn a_line_past_the_limit(voice: &Voice) {
    let rest = [(voice.write)("\n".into(), 1), voice.say("done"), (voice.end)(), Act::Hang];
    let (events, verdict) = voice.play([(voice.write)("x".repeat(1 << 16), 2100)].into_iter().chain(rest)).run().await;
    assert_eq!((verdict.unwrap().text.as_str(), notices(&events)), ("done", vec![NoticeKind::OversizedLine]));
}

async fn a_stuck_reader(voice: &Voice) {
    const BLOCKS: usize = 20_000;
    let blocks = format!("{}\n", (voice.text)(&"x".repeat(200))).repeat(100);
    let faked = voice.play([(voice.write)(blocks, BLOCKS / 100), (voice.end)(), Act::Hang]);
    let (mut stream, mut seen) = (faked.request.clone().stream().await.unwrap(), Vec::new());
    while !kinds(&seen).contains(&"text") {
        let Some(Progress::Event(event)) = stream.next().await else { panic!("no text in {seen:?}") };
        seen.push(event);
    }
    assert_eq!(stream.session().status().await.unwrap().turns.len(), 1, "the agent was not held back");
    let (events, verdict) = concluded(seen, stream).await;
    assert!(verdict.unwrap().is_success());
    assert_eq!(kinds(&events).iter().filter(|kind| **kind == "text").count(), BLOCKS);
}

#[tokio::test]
async fn running_totals_become_each_turns_own_cost() {
    let result = |total: f64| line(&json!({"type": "result", "subtype": "success", "total_cost_usd": total}));
    let voice = CLAUDE_HEADLESS;
    let later = [result(1.0), Act::AwaitLine, result(3.0), Act::AwaitLine, result(6.0), Act::Hang];
    let (bed, agent) = (Testbed::new().unwrap(), FakeAgent::new((voice.opening)().into_iter().chain(later)).unwrap());
    let (session, _) = (voice.driver)(&bed, &agent).session().open().await.unwrap();
    for cost in [1.0, 2.0, 3.0] {
        assert_eq!(session.submit("hi").await.unwrap().await.unwrap().usage.cost_usd, Some(cost));
    }
}

#[tokio::test]
async fn a_full_queue_refuses_the_next_prompt_and_keeps_the_rest() {
    let (driver, _agent) = crate::echo::driver([Act::Hang]);
    for (prompt, fitting) in [("x".to_owned(), 100_000), ("x".repeat(32 << 20), 8)] {
        let (session, _) = driver.session().open().await.unwrap();
        // One more is running.
        (0..=fitting).for_each(|_| drop(session.submit(&prompt)));
        assert!(session.submit(&prompt).await.unwrap_err().message.contains("the queue holds at most"));
        assert_eq!(session.status().await.unwrap().turns.len(), fitting + 1);
    }
}
