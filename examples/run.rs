//! One prompt, with the answer as a Rust type: `cargo run --example run -- "Which languages does this repo use?"`.

use turnwise::{Claude, Driver};

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Answer {
    summary: String,
    files: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prompt = std::env::args().nth(1).ok_or("give a prompt")?;
    let verdict = Driver::new(Claude::on_path())?.run(prompt).typed::<Answer>().await?;
    let answer = verdict.structured.ok_or(verdict.error.unwrap_or_default())?;
    println!("{}\n{}", answer.summary, answer.files.join("\n"));
    Ok(())
}
