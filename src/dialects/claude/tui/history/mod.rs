//! Claude's saved conversations. It has no request for them, so its transcripts are read. Both interfaces write those.

mod deletion;
mod listing;
mod tree;

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

use self::tree::Tree;
use super::{recorded::Player, transcript::Transcript};
use crate::{
    dialects::{
        AgentProgram, Conversation, ConversationLock, HistoryReader, Site,
        claude::{
            Claude,
            profile::{Profile, is_session_id},
        },
        history::{undeletable, unknown_conversation, unreadable},
    },
    messages::{Event, Fault},
    sys::{fence, lines},
};

const AGENT: &str = "claude";

impl HistoryReader for Claude {
    fn list(&self, site: &Site<'_>, program: &dyn AgentProgram) -> Result<Vec<Conversation>, Fault> {
        listing::conversations(&self.profile_at(site, program)?, site.cwd).map_err(|error| unreadable(AGENT, error))
    }

    fn read(
        &self,
        id: &str,
        site: &Site<'_>,
        program: &dyn AgentProgram,
        emit: &mut dyn FnMut(Vec<Event>) -> io::Result<()>,
    ) -> Result<(), Fault> {
        let profile = self.profile_at(site, program)?;
        // The id becomes part of a path, so only a UUID is looked for.
        let path = is_session_id(id).then(|| profile.existing_transcript(id)).flatten();
        let path = path.ok_or_else(|| unknown_conversation(AGENT, id))?;
        play(id, &path, &profile, emit).map_err(|error| unreadable(AGENT, error))
    }

    fn delete(&self, id: &str, site: &Site<'_>, program: &dyn AgentProgram) -> Result<(), Fault> {
        let profile = self.locate_profile(site)?;
        if !is_session_id(id) || !profile.directory.exists() {
            return Err(unknown_conversation(AGENT, id));
        }
        fence::add_folder(&profile.directory);
        program.lock(ConversationLock::new(profile.directory.clone(), Some(id.to_owned())))?;
        let has_removed = deletion::delete(id, &profile).map_err(|error| undeletable(AGENT, error))?;
        has_removed.then_some(()).ok_or_else(|| unknown_conversation(AGENT, id))
    }
}

impl Claude {
    fn profile_at(&self, site: &Site<'_>, program: &dyn AgentProgram) -> Result<Profile, Fault> {
        if program.is_wrapped() {
            let what = "reading its history under a launcher, since its files would be read outside the wrapper";
            return Err(Fault::unsupported(AGENT, what));
        }
        self.locate_profile(site)
    }

    fn locate_profile(&self, site: &Site<'_>) -> Result<Profile, Fault> {
        let mut env = site.env.clone();
        if let Some(directory) = &self.config_dir {
            env.set("CLAUDE_CONFIG_DIR", std::path::absolute(directory).map_err(|error| unreadable(AGENT, error))?);
        }
        Ok(Profile::locate(&env, site.cwd))
    }
}

/// Reads the file twice: to learn which lines still belong to the conversation, and to play those.
fn play(id: &str, path: &Path, profile: &Profile, emit: impl FnMut(Vec<Event>) -> io::Result<()>) -> io::Result<()> {
    let mut file = File::open(path)?;
    // Claude may be appending, and both readings must see the same lines.
    let length = file.metadata()?.len();
    let tree = Tree::read((&file).take(length))?;
    file.rewind()?;

    let mut transcript = Transcript::default();
    transcript.subagents.look_beside(path);
    transcript.tools.folders.home.clone_from(&profile.home);
    let mut player = Player::new(id, transcript, emit);
    player.playback.set_time(tree.began_at());
    let mut marks = tree.into_marks();
    lines::read_each(file.take(length), |line| match marks.next() {
        Some(mark) if mark.is_kept => player.play_dated_line(line, mark.written_at),
        _ => Ok(()),
    })?;
    player.playback.finish().map(drop)
}
