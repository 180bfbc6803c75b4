//! The capability to read and delete an agent's saved conversations, with no model call.

use std::io;

use serde::{Deserialize, Serialize};

use super::{ConversationLock, Launch, Site};
use crate::messages::{ErrorCode, Event, Fault};

/// How many characters of a title or a prompt a listing keeps.
const LONGEST_LABEL: usize = 200;

/// The agent saves its conversations, and they can be read while another process writes to them.
///
/// The methods run on a thread of their own, and may block. None may run anything of the site's folder.
pub trait HistoryReader {
    /// The conversations that were held in the site's folder, in any order.
    fn list(&self, site: &Site<'_>, program: &dyn AgentProgram) -> Result<Vec<Conversation>, Fault>;

    /// Gives `emit` a conversation as one session's events, from `ready` on. It stops when `emit` fails.
    ///
    /// The id is the caller's text. One that names no conversation is an [`ErrorCode::UnknownConversation`].
    fn read(
        &self,
        id: &str,
        site: &Site<'_>,
        program: &dyn AgentProgram,
        emit: &mut dyn FnMut(Vec<Event>) -> io::Result<()>,
    ) -> Result<(), Fault>;

    /// Removes a conversation from the agent's profile. An unknown id is an [`ErrorCode::UnknownConversation`].
    fn delete(&self, id: &str, site: &Site<'_>, program: &dyn AgentProgram) -> Result<(), Fault>;
}

/// Starts the agent's program, for a [`HistoryReader`] that has to ask it.
pub trait AgentProgram {
    /// Runs it on pipes in an empty folder, with the launch's arguments and environment, inside any launcher's wrapper.
    ///
    /// Dropping the result stops all its processes.
    fn start(&self, launch: Launch) -> Result<Box<dyn LineExchange>, Fault>;

    /// Keeps every session from writing to this conversation until the reader returns. It waits a little for one that is ending.
    fn lock(&self, conversation: ConversationLock) -> Result<(), Fault>;

    /// Whether a launcher confines the agent. Its files must then not be read from outside, where a link leads further.
    fn is_wrapped(&self) -> bool;
}

/// A running program that takes lines and answers in lines.
pub trait LineExchange {
    /// Writes one line, which has no line break of its own.
    fn send(&mut self, line: &[u8]) -> io::Result<()>;

    /// Waits for the next line. It is an error if the program exits or stays silent for long.
    fn receive(&mut self) -> io::Result<Vec<u8>>;
}

/// A saved conversation, as a listing shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conversation {
    /// The id to read or resume it by.
    pub id: String,
    /// The first 200 characters of the name that the user or the agent has given it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The first 200 characters of its first prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_prompt: Option<String>,
    /// When it last changed, in milliseconds since the Unix epoch.
    pub updated_at: u64,
}

impl Conversation {
    /// A listing's entry. The title and the prompt are cut short, and count as absent if they are blank.
    pub fn new(id: String, title: Option<&str>, first_prompt: Option<&str>, updated_at: u64) -> Self {
        Self { id, title: title.and_then(label), first_prompt: first_prompt.and_then(label), updated_at }
    }

    /// What to show for it: its title, or else its first prompt.
    pub fn label(&self) -> &str {
        self.title.as_deref().or(self.first_prompt.as_deref()).unwrap_or_default()
    }
}

fn label(text: &str) -> Option<String> {
    let start = String::from_iter(text.trim().chars().take(LONGEST_LABEL));
    (!start.is_empty()).then_some(start)
}

pub(super) fn unknown_conversation(agent: &str, id: &str) -> Fault {
    Fault::new(ErrorCode::UnknownConversation, format!("{agent} has no conversation with the id {id:?}"))
}

pub(super) fn unreadable(agent: &str, error: io::Error) -> Fault {
    Fault::new(ErrorCode::Internal, format!("cannot read the history of {agent}: {error}")).with_source(error)
}

pub(super) fn undeletable(agent: &str, error: io::Error) -> Fault {
    Fault::new(ErrorCode::Internal, format!("cannot delete a conversation of {agent}: {error}")).with_source(error)
}
