//! A session that streams its text and allows only `cargo test`: `cargo run --example session -- "PROMPT"...`.

use turnwise::{Claude, Driver, EventKind, Reply};

#[tokio::main]
async fn main() -> Result<(), turnwise::Fault> {
    let (session, mut events) = Driver::new(Claude::on_path())?.session().take_input().deltas().open().await?;
    for prompt in std::env::args().skip(1) {
        session.submit(prompt).await?;
        while let Some(event) = events.next().await {
            match event.kind {
                EventKind::TextDelta { text } => print!("{text}"),
                EventKind::InputRequest { request, .. } => {
                    let is_allowed = request.approval().is_some_and(|approval| approval.operation == "cargo test");
                    session.answer(request.id, if is_allowed { Reply::Allow } else { Reply::Dismiss }).await?;
                }
                EventKind::TurnEnd(end) if event.outstanding.user == 0 => {
                    println!("\n[{:?}]", end.outcome);
                    break;
                }
                _ => {}
            }
        }
    }
    session.finish().await
}
