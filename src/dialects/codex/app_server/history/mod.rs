//! Codex's saved threads. An app-server is asked for them, and loads none of them. Both interfaces save threads alike.

mod client;
mod player;

use std::io;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use self::{client::Client, player::Player};
use crate::{
    dialects::{
        AgentProgram, Conversation, ConversationLock, HistoryReader, Site,
        codex::{Codex, profile::Profile, project::unnameable},
        history::{undeletable, unknown_conversation, unreadable},
    },
    messages::{Event, Fault},
    sys::fence,
};

const AGENT: &str = "codex";
/// Every source but subagents. By default Codex leaves out the threads of `codex exec`.
const SOURCES: [&str; 5] = ["cli", "vscode", "exec", "appServer", "unknown"];
const THREADS_IN_A_PAGE: u32 = 100;
/// How Codex begins to say that it has no such thread.
const NO_SUCH_THREAD: [&str; 3] = ["thread not loaded", "thread not found", "no rollout found"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedThread {
    id: String,
    name: Option<String>,
    preview: Option<String>,
    /// In seconds since the Unix epoch.
    updated_at: u64,
}

#[derive(Deserialize)]
struct ThreadRead {
    thread: SavedThread,
}

impl HistoryReader for Codex {
    fn list(&self, site: &Site<'_>, program: &dyn AgentProgram) -> Result<Vec<Conversation>, Fault> {
        let cwd = site.cwd.to_str().ok_or_else(|| unnameable(site.cwd))?;
        match Client::start(self, site, program)? {
            Some(mut client) => list(&mut client, cwd).map_err(|error| unreadable(AGENT, error)),
            None => Ok(Vec::new()),
        }
    }

    fn read(
        &self,
        id: &str,
        site: &Site<'_>,
        program: &dyn AgentProgram,
        emit: &mut dyn FnMut(Vec<Event>) -> io::Result<()>,
    ) -> Result<(), Fault> {
        let unknown = || unknown_conversation(AGENT, id);
        uuid::Uuid::try_parse(id).map_err(|_| unknown())?;
        let mut client = Client::start(self, site, program)?.ok_or_else(unknown)?;
        let thread = match client.ask::<ThreadRead>("thread/read", &json!({ "threadId": id })) {
            Ok(read) => read.thread,
            Err(error) if is_about_no_thread(&error) => return Err(unknown()),
            Err(error) => return Err(unreadable(AGENT, error)),
        };
        Player::new(client, &thread.id, emit).play(&thread).map_err(|error| unreadable(AGENT, error))
    }

    fn delete(&self, id: &str, site: &Site<'_>, program: &dyn AgentProgram) -> Result<(), Fault> {
        let unknown = || unknown_conversation(AGENT, id);
        uuid::Uuid::try_parse(id).map_err(|_| unknown())?;
        let profile = Profile::locate(self, site)?.directory;
        fence::add_folder(&profile);
        let mut client = Client::start(self, site, program)?.ok_or_else(unknown)?;
        program.lock(ConversationLock::new(profile, Some(id.to_owned())))?;
        match client.ask::<IgnoredAny>("thread/delete", &json!({ "threadId": id })) {
            Ok(_) => Ok(()),
            Err(error) if is_about_no_thread(&error) => Err(unknown()),
            Err(error) => Err(undeletable(AGENT, error)),
        }
    }
}

fn is_about_no_thread(error: &io::Error) -> bool {
    NO_SUCH_THREAD.iter().any(|words| error.to_string().starts_with(words))
}

fn list(client: &mut Client, cwd: &str) -> io::Result<Vec<Conversation>> {
    // Without the empty list, the threads of other model providers than the current one are hidden.
    let mut params = Some(json!({
        "cwd": cwd, "modelProviders": [], "sourceKinds": SOURCES, "sortKey": "updated_at", "limit": THREADS_IN_A_PAGE,
    }));
    let mut conversations = Vec::new();
    while let Some(threads) = client.next_page::<SavedThread>("thread/list", &mut params)? {
        for SavedThread { id, name, preview, updated_at } in threads {
            conversations.push(Conversation::new(id, name.as_deref(), preview.as_deref(), milliseconds(updated_at)));
        }
    }
    Ok(conversations)
}

fn milliseconds(seconds: u64) -> u64 {
    seconds.saturating_mul(1000)
}
