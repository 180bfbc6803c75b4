//! Asks Claude, and Codex if Claude's credential is blocked: `cargo run --example fallback -- "PROMPT"`.
//!
//! Only a block justifies that. After any other failure the first agent may have done part of the work.

use turnwise::{Claude, Codex, Driver};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prompt = std::env::args().nth(1).ok_or("give a prompt")?;
    let mut verdict = Driver::new(Claude::on_path())?.run(&prompt).await?;
    if verdict.is_blocked() {
        eprintln!("Claude is blocked, so Codex is asked: {}", verdict.error.unwrap_or_default());
        verdict = Driver::new(Codex::on_path())?.run(&prompt).await?;
    }
    println!("{}", verdict.text);
    verdict.error.map_or(Ok(()), |error| Err(error.into()))
}
