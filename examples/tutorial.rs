//! The steps of `docs/tutorial.md`, on a signed-in `claude`: `cargo run --example tutorial -- run`.
//! The other steps are `session`, `approval`, `tool` and `restart`.

use turnwise::{Claude, Driver, EventKind, Reply, ToolAction};

type Error = Box<dyn std::error::Error>;

pub(crate) async fn run(claude: &Driver) -> Result<String, Error> {
    let verdict = claude.run("What does this repo do?").await?;
    match verdict.error {
        None => Ok(verdict.text),
        Some(reason) => Err(reason.into()),
    }
}

pub(crate) async fn session(claude: &Driver) -> Result<String, Error> {
    let (session, mut events) = claude.session().open().await?;
    session.submit("Name the largest source file.").await?;
    session.submit("What is that file for?").await?;

    let mut answers = Vec::new();
    while let Some(event) = events.next().await {
        match event.kind {
            EventKind::ToolUse(call) => println!("using {}", call.tool),
            EventKind::TurnEnd(end) => {
                if let Some(reason) = end.error {
                    return Err(reason.into());
                }
                answers.extend(end.answer);
                // This counts the prompts of ours that have not ended.
                if event.outstanding.user == 0 {
                    break;
                }
            }
            _ => {}
        }
    }
    session.finish().await?;
    Ok(answers.join("\n"))
}

pub(crate) async fn approval(claude: &Driver) -> Result<String, Error> {
    let (session, mut events) = claude.session().take_input().open().await?;
    let turn = session.submit("Run `touch hello.txt`, and then `rm hello.txt`.").await?;

    while let Some(event) = events.next().await {
        match event.kind {
            EventKind::InputRequest { request, .. } => {
                let reply = match request.approval().map(|approval| &approval.action) {
                    Some(ToolAction::Run { command }) if command == "touch hello.txt" => Reply::Allow,
                    Some(_) => Reply::DenyWith("Only `touch hello.txt` is allowed.".into()),
                    // This request is a question for a person.
                    None => Reply::Dismiss,
                };
                session.answer(request.id, reply).await?;
            }
            EventKind::TurnEnd(_) if event.outstanding.user == 0 => break,
            _ => {}
        }
    }
    let end = turn.await?;
    session.finish().await?;
    Ok(format!("{:?}, with these tools denied: {:?}", end.outcome, end.denied))
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    /// The order's number.
    id: u32,
}

async fn find_order(lookup: Lookup) -> String {
    format!("Order {} has shipped.", lookup.id)
}

pub(crate) async fn tool(claude: &Driver) -> Result<String, Error> {
    let verdict = claude.run("Where is order 7?").tool("order", "Finds an order.", find_order).await?;
    match verdict.error {
        None => Ok(verdict.text),
        Some(reason) => Err(reason.into()),
    }
}

pub(crate) async fn restart(claude: &Driver) -> Result<String, Error> {
    let (session, _) = claude.session().open().await?;
    let saved_id = session.ask("Remember the number 7.").await?.session_id;
    session.finish().await?;

    // The agent is gone. Your program could exit here too, if it has saved the id.
    let (session, _) = claude.session().resume(saved_id).open().await?;
    let verdict = session.ask("Which number was it?").await?;
    session.finish().await?;
    match verdict.error {
        None => Ok(verdict.text),
        Some(reason) => Err(reason.into()),
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let claude = Driver::new(Claude::on_path())?;
    let result = match std::env::args().nth(1).as_deref() {
        Some("run") => run(&claude).await?,
        Some("session") => session(&claude).await?,
        Some("approval") => approval(&claude).await?,
        Some("tool") => tool(&claude).await?,
        Some("restart") => restart(&claude).await?,
        _ => return Err("name a step: run, session, approval, tool or restart".into()),
    };
    println!("{result}");
    Ok(())
}
