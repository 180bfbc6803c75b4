//! A host for the benchmark, on the public API with its default settings: `bench_host MODE CLI PROMPT COUNT`.
//!
//! Every host allows the Bash tool and prints one JSON line. This one drives Codex if the CLI is named `codex`.
//!
//! | Mode | It does | It prints |
//! |---|---|---|
//! | `once` | One run | `events`, `result_ms` (until its result, not its exit), `cpu_ms`, `error` |
//! | `run` | The same with deltas, then waits for the end of stdin | The same |
//! | `cancel` | One run, cancelled on SIGUSR2, and stays alive | The same |
//! | `turns` | Opens a session, idles for 1 s, and runs COUNT turns | `turn_ms`, `cpu_ms` |
//! | `tools` | The same with the host tool `echo`, which returns its `text` | The same, and `calls` of the tool |
//! | `policy` | The same with a policy that allows every call | The same, and `calls` of the policy |
//! | `trusted-policy` | The same with the folder's own settings loaded, as the TypeScript SDK does by default | The same |
//! | `streams` | Opens COUNT sessions, and runs a turn in all at once. Each delta holds the time of its writing | `cpu_ms`, `delay_ms` |
//! | `sessions` | Opens COUNT sessions with a turn each, then waits for the end of stdin | `open` |

use std::{
    error::Error,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant, SystemTime},
};

use rustix::time::{ClockId, clock_gettime};
use serde_json::json;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use turnwise::{
    Claude, Codex, Driver, EventKind, Events, ForRun, Outcome, PolicyDecision, Progress, Request, Session, Trust,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// How often the host's tool or policy has been called.
static CALLS: AtomicUsize = AtomicUsize::new(0);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    text: String,
}

async fn counted<T>(answer: T) -> T {
    CALLS.fetch_add(1, Ordering::Relaxed);
    answer
}

fn ms_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

fn cpu_ms() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}

fn wait_for_end_of_stdin() {
    _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
}

/// One run, counting its events. SIGUSR2 cancels it.
async fn run(request: Request<ForRun>) -> Result<()> {
    let mut cancel = signal(SignalKind::user_defined2())?;
    let (start, cpu, mut events, mut result_ms) = (Instant::now(), cpu_ms(), 0, None);
    let mut stream = request.stream().await?;
    let session = stream.session().clone();
    tokio::spawn(async move {
        cancel.recv().await;
        session.close().await
    });
    while let Some(progress) = stream.next().await {
        match progress {
            Progress::Event(event) => {
                events += 1;
                if let EventKind::TurnEnd(end) = event.kind {
                    result_ms = (end.outcome == Outcome::Success).then(|| ms_since(start));
                }
            }
            Progress::Done(result) => {
                let error = result.map_or_else(|outage| Some(outage.message), |verdict| verdict.error);
                println!(
                    "{}",
                    json!({"events": events, "result_ms": result_ms, "cpu_ms": cpu_ms() - cpu, "error": error})
                );
            }
        }
    }
    Ok(())
}

async fn turn(session: &Session, prompt: &str) -> Result<f64> {
    let start = Instant::now();
    let end = session.submit(prompt).await?.await?;
    if end.outcome == Outcome::Success { Ok(ms_since(start)) } else { Err(format!("{end:?}").into()) }
}

/// Runs one turn, and gives the delay of each of its deltas.
async fn delays_of_a_turn(session: Session, mut events: Events, prompt: String) -> Option<Vec<f64>> {
    session.submit(prompt).await.ok()?;
    let mut delays = Vec::new();
    loop {
        match events.next().await?.kind {
            EventKind::TextDelta { text } => {
                let written = SystemTime::UNIX_EPOCH + Duration::from_micros(text.parse().ok()?);
                delays.push(written.elapsed().ok()?.as_secs_f64() * 1e3);
            }
            EventKind::TurnEnd(_) => return Some(delays),
            _ => {}
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [mode, cli, prompt, count] = args.as_slice() else {
        return Err("usage: bench_host MODE CLI PROMPT COUNT".into());
    };
    let (is_codex, count) = (cli.ends_with("/codex"), count.parse::<usize>()?);
    let driver = if is_codex { Driver::new(Codex::at(cli)) } else { Driver::new(Claude::at(cli)) }?;
    let (mut one_run, mut a_session) = (driver.run(prompt), driver.session());
    if !is_codex {
        (one_run, a_session) = (one_run.allow("Bash"), a_session.allow("Bash"));
    }
    match mode.as_str() {
        "once" => run(one_run).await?,
        "run" => {
            run(one_run.deltas()).await?;
            wait_for_end_of_stdin();
        }
        "cancel" => {
            run(one_run).await?;
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
        "turns" | "tools" | "policy" | "trusted-policy" => {
            let request = match mode.as_str() {
                "tools" => a_session.tool("echo", "Returns its text.", |echo: Echo| counted(echo.text)),
                "policy" => a_session.policy(|_| counted(PolicyDecision::Allow)),
                "trusted-policy" => a_session.trust(Trust::Yes).policy(|_| counted(PolicyDecision::Allow)),
                _ => a_session,
            };
            let (session, _) = request.open().await?;
            tokio::time::sleep(Duration::from_secs(1)).await;
            let (cpu, mut turn_ms) = (cpu_ms(), Vec::new());
            for _ in 0..count {
                turn_ms.push(turn(&session, prompt).await?);
            }
            println!(
                "{}",
                json!({"turn_ms": turn_ms, "cpu_ms": cpu_ms() - cpu, "calls": CALLS.load(Ordering::Relaxed)})
            );
            session.finish().await?;
        }
        "streams" => {
            let mut sessions = Vec::new();
            let mut turns = Vec::new();
            for _ in 0..count {
                let (session, events) = a_session.clone().deltas().open().await?;
                turns.push(delays_of_a_turn(session.clone(), events, prompt.clone()));
                sessions.push(session);
            }
            let cpu = cpu_ms();
            let delays = JoinSet::from_iter(turns).join_all().await;
            let cpu = cpu_ms() - cpu;
            let delays = delays.into_iter().collect::<Option<Vec<_>>>().ok_or("a turn has failed")?;
            println!("{}", json!({"cpu_ms": cpu, "delay_ms": delays.concat()}));
            futures::future::try_join_all(sessions.iter().map(Session::finish)).await?;
        }
        "sessions" => {
            let mut sessions = Vec::new();
            for _ in 0..count {
                let (session, _) = a_session.clone().open().await?;
                turn(&session, prompt).await?;
                sessions.push(session);
            }
            println!("{}", json!({"open": sessions.len()}));
            wait_for_end_of_stdin();
            futures::future::try_join_all(sessions.iter().map(Session::finish)).await?;
        }
        _ => return Err(format!("unknown mode {mode}").into()),
    }
    Ok(())
}
