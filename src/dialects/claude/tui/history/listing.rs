//! Describes a folder's transcripts by their heads and tails, since one can hold gigabytes.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use serde::Deserialize;

use crate::{
    dialects::{
        Conversation,
        claude::{profile::Profile, tui::recorded::typed_prompt},
    },
    messages::{json, unix_milliseconds},
    sys::stdio::end_of_file,
};

/// The search for a first prompt ends there at the latest. Claude writes a prompt twice, and it can be large.
const LONGEST_HEAD: u64 = 64 << 20;
/// Claude repeats the titles so that they stay near the end of the file.
const TAIL: u64 = 128 << 10;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Titles {
    custom_title: Option<String>,
    ai_title: Option<String>,
}

impl Titles {
    /// A later title replaces an earlier one.
    fn note(&mut self, line: &[u8]) {
        if memchr::memmem::find(line, b"-title\"").is_some()
            && let Ok(newer) = json::parse::<Self>(line)
        {
            self.custom_title = newer.custom_title.or(self.custom_title.take());
            self.ai_title = newer.ai_title.or(self.ai_title.take());
        }
    }
}

pub(super) fn conversations(profile: &Profile, cwd: &Path) -> io::Result<Vec<Conversation>> {
    let mut conversations = Vec::new();
    for session in profile.sessions_held_in(cwd)? {
        let transcript = profile.new_transcript(&session.id);
        match describe(session.id, &transcript, unix_milliseconds(session.modified)) {
            Ok(conversation) => conversations.push(conversation),
            // Claude deletes old transcripts as it starts.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(conversations)
}

fn describe(id: String, transcript: &Path, updated_at: u64) -> io::Result<Conversation> {
    let mut titles = Titles::default();
    let mut first_prompt = None;
    for line in BufReader::new(File::open(transcript)?.take(LONGEST_HEAD)).split(b'\n') {
        let line = line?;
        titles.note(&line);
        first_prompt = typed_prompt(&line);
        if first_prompt.is_some() {
            break;
        }
    }
    for line in end_of_file(transcript, TAIL)?.lines() {
        titles.note(line.as_bytes());
    }
    let title = titles.custom_title.or(titles.ai_title);
    Ok(Conversation::new(id, title.as_deref(), first_prompt.as_deref(), updated_at))
}
