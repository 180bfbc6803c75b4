//! Runs one prompt many times at once, and prints each `turn_end` as a JSON line. Codex's runs share one server.

use std::{process::ExitCode, time::Duration};

use clap::Parser;
use futures::future::join_all;
use turnwise::{Claude, Codex, Driver, EventKind, Fault, Outcome, Pool, PoolOptions, Update};

#[derive(Parser)]
struct Args {
    #[arg(long, value_parser = ["claude", "codex"], default_value = "claude")]
    agent: String,
    #[arg(long, default_value_t = 4)]
    runs: usize,
    prompt: String,
}

/// Returns whether every turn succeeded.
async fn run(pool: &Pool, driver: &Driver, prompt: &str) -> Result<bool, Fault> {
    let session = pool.start(driver.session()).await?;
    let (mut updates, mut has_succeeded) = (session.subscribe(1), true);
    session.submit(prompt).await?;
    while let Some(Update::Event(event) | Update::Missed(event)) = updates.next().await {
        if let EventKind::TurnEnd(end) = &event.kind {
            println!("{}", serde_json::json!(*event));
            has_succeeded &= end.outcome == Outcome::Success;
        }
        let counts = event.outstanding;
        if event.seq > 1 && counts.user + counts.unowned + counts.agent == 0 {
            session.shutdown(turnwise::Shutdown::Finish);
        }
    }
    session.closed().await.map(|()| has_succeeded)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Fault> {
    let Args { agent, runs, prompt } = Args::parse();
    let driver = if agent == "codex" { Driver::new(Codex::on_path()) } else { Driver::new(Claude::on_path()) }?;
    let max_agents = runs.max(1);
    let pool = Pool::new(PoolOptions { max_agents, share_servers: true, ..PoolOptions::default() })?;
    let results = join_all((0..runs).map(|_| run(&pool, &driver, &prompt))).await;
    pool.shutdown(Duration::ZERO).await;
    results.iter().filter_map(|result| result.as_ref().err()).for_each(|fault| eprintln!("fleet: {fault}"));
    Ok(if results.iter().all(|result| *result == Ok(true)) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
