//! `turnwise sessions`: lists, shows and deletes stored sessions.

use std::io;

use futures::executor::block_on;
use turnwise::{
    Claude, Codex, Driver, ErrorCode, EventKind, Fault,
    store::{SessionInfo, Store},
};

use super::StoreFlag;
use crate::{
    exit::Exit,
    terminal::{Printer, one_line, say},
};

const PAGE: u32 = 1000;

/// List, show and delete stored sessions
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    store: StoreFlag,
    /// Print JSON lines: sessions for a list, and events for one session
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the sessions, with their usage. This is the default
    List,
    /// Show one session's conversation
    Show { key: String },
    /// Delete sessions with all that is stored of them, and stop their agents
    Delete {
        #[arg(required = true)]
        keys: Vec<String>,
    },
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Store(#[from] Fault),
    #[error("cannot write to stdout: {0}")]
    Stdout(#[from] io::Error),
}

pub fn main(args: &Args) -> Exit {
    let Err(error) = act(args) else {
        return Exit::Success;
    };
    let exit = match &error {
        Error::Stdout(error) if error.kind() == io::ErrorKind::BrokenPipe => return Exit::Success,
        Error::Store(Fault { code: ErrorCode::BadOptions | ErrorCode::NotOpen, .. }) => Exit::Refused,
        _ => Exit::Outage,
    };
    say(error);
    exit
}

fn act(Args { store, json, action }: &Args) -> Result<(), Error> {
    let store = store.connect_to_existing()?;
    let mut printer = Printer::new(*json);
    match action {
        None | Some(Action::List) => list(&store, *json, &mut printer)?,
        Some(Action::Show { key }) => show(&store, key, &mut printer)?,
        Some(Action::Delete { keys }) => delete(&store, keys)?,
    }
    Ok(printer.flush()?)
}

fn list(store: &Store, as_json: bool, printer: &mut Printer) -> Result<(), Error> {
    if !as_json {
        printer.line("ACTIVE                STATE   TURNS   TOKENS IN  TOKENS OUT  PROFILE       KEY")?;
    }
    let mut last_key = String::new();
    loop {
        let mut page = block_on(store.list(&last_key, PAGE))?;
        for session in &page {
            if as_json { printer.json(session)? } else { printer.line(&row(session))? }
        }
        match page.pop() {
            Some(last) => last_key = last.key,
            None => return Ok(()),
        }
    }
}

fn row(SessionInfo { key, profile, is_served, active_at, turns, usage, .. }: &SessionInfo) -> String {
    let active = jiff::Timestamp::from_second(*active_at as i64 / 1000).unwrap_or_default().to_string();
    let state = if *is_served { "served" } else { "stored" };
    let tokens_in = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens;
    let profile = one_line(profile.as_deref().unwrap_or("-"));
    format!(
        "{active:<20}  {state:<6}  {turns:>5}  {tokens_in:>10}  {:>10}  {profile:<12}  {}",
        usage.output_tokens,
        key.escape_debug()
    )
}

fn show(store: &Store, key: &str, printer: &mut Printer) -> Result<(), Error> {
    let mut events = block_on(store.read(key, 1))?;
    while let Some(event) = block_on(events.next()).transpose()? {
        printer.event(&event)?;
    }
    Ok(())
}

/// A key that is unknown does not keep the others from being deleted.
fn delete(store: &Store, keys: &[String]) -> Result<(), Fault> {
    let mut unknown = Vec::new();
    for key in keys {
        let own_conversations = own_conversations(store, key)?;
        if !block_on(store.delete(key))? {
            unknown.push(format!("{key:?}"));
        }
        for conversation in own_conversations {
            conversation.delete()?;
        }
    }
    match unknown.is_empty() {
        true => Ok(()),
        false => Err(Fault::new(
            ErrorCode::NotOpen,
            format!("the store has no session with the key {}", unknown.join(" or ")),
        )),
    }
}

/// A conversation of a session that has served itself. No worker will remove it from the user's profile.
struct OwnConversation {
    agent: String,
    id: String,
}

fn own_conversations(store: &Store, key: &str) -> Result<Vec<OwnConversation>, Fault> {
    let mut conversations = Vec::new();
    let Some(session) = block_on(store.info(key))?.filter(|session| session.profile.is_none()) else {
        return Ok(conversations);
    };
    let mut agent = String::new();
    let mut events = block_on(store.read(key, 1))?;
    while let Some(event) = block_on(events.next()).transpose()? {
        // Of a later conversation, it is not known whether it was resumed.
        if event.seq > session.last_seq {
            break;
        }
        let id = match event.kind {
            EventKind::Ready(ready) => {
                agent = ready.agent;
                ready.session_id
            }
            EventKind::Session { session_id } => session_id,
            _ => continue,
        };
        if !session.resumed_conversations.contains(&id) {
            conversations.push(OwnConversation { agent: agent.clone(), id });
        }
    }
    Ok(conversations)
}

impl OwnConversation {
    fn delete(self) -> Result<(), Fault> {
        let driver = match self.agent.as_str() {
            "codex" => Driver::new(Codex::on_path()),
            "claude" => Driver::new(Claude::on_path()),
            agent => {
                say(format_args!("{agent} keeps its own copy of the conversation {}; delete that in {agent}", self.id));
                return Ok(());
            }
        };
        // A machine without the agent has none of its conversations.
        let Ok(driver) = driver else {
            return Ok(());
        };
        match block_on(driver.delete_conversation(self.id)) {
            Err(fault) if fault.code != ErrorCode::UnknownConversation => Err(fault),
            _ => Ok(()),
        }
    }
}
