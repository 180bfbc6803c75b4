//! Commands as JSON lines on stdin.

use std::{
    io::{self, Read},
    path::Path,
};

use futures::executor::block_on;
use serde_json::{Map, Value};

use super::trace;
use crate::{
    driver::Session,
    messages::{Command, Envelope, ErrorCode, Fault, Image, ImageSource, Prompt, ToolOutput},
    sys::{
        blocking::Blocking,
        lines::{self, Frame, Framer, READ_SIZE},
    },
};

const LONGEST_LINE: usize = 32 << 20;
/// A short line can name many large files, so its length does not bound them.
const MOST_IMAGE_BYTES: usize = 64 << 20;

/// Sends stdin's commands to the session, until its end.
pub(super) fn read_commands(session: &Session) {
    let mut stdin = Blocking(io::stdin());
    let mut buffer = vec![0; READ_SIZE];
    let mut framer = Framer::new(LONGEST_LINE);
    while let Ok(size @ 1..) = stdin.read(&mut buffer) {
        framer.push(&buffer[..size], |frame| send(frame, session));
    }
    if let Some(frame) = framer.finish() {
        send(frame, session);
    }
}

/// Waits for the last command of a read, so that a flood of them cannot outrun the session.
fn send(frame: Frame, session: &Session) {
    let Frame::Lines(bytes) = frame else {
        let message = format!("stdin line is longer than {} MiB", LONGEST_LINE >> 20);
        return wait_for(session.send(Fault::new(ErrorCode::TooLarge, message)), session);
    };
    let mut last_reply = None;
    for line in lines::split(&bytes) {
        let Some(envelope) = Envelope::parse_with(line, command_with_files) else {
            continue;
        };
        trace::command(&envelope.command, line);
        if outweighs_its_line(&envelope) {
            wait_for(session.send(envelope), session);
        } else {
            last_reply = Some(session.send(envelope));
        }
    }
    if let Some(reply) = last_reply {
        wait_for(reply, session);
    }
}

/// A `state`, or an image from a file, can be far larger than the line that asks for it.
fn outweighs_its_line(envelope: &Envelope) -> bool {
    match &envelope.command {
        Ok(Command::Status) => true,
        Ok(Command::Submit(prompt)) => !prompt.images.is_empty(),
        Ok(Command::ToolReply { output, .. }) => !output.images.is_empty(),
        _ => false,
    }
}

fn wait_for(reply: impl Future, session: &Session) {
    block_on(reply);
    block_on(session.credits().room_for_replies());
}

/// Also reads the images that a command names by path. The client started this process, so it may read what we can.
fn command_with_files(mut fields: Map<String, Value>) -> Result<Command, Fault> {
    let takes_images = fields.get("type").is_some_and(|kind| kind == "submit" || kind == "tool_reply");
    let named = if takes_images { fields.remove("images").filter(|images| !images.is_null()) } else { None };
    let mut command = Command::from_fields(fields)?;
    if let Some(named) = named
        && let Command::Submit(Prompt { text, images, .. })
        | Command::ToolReply { output: ToolOutput { text, images, .. }, .. } = &mut command
    {
        let mut size = text.len();
        for source in ImageSource::list(&named)? {
            let image = match source {
                ImageSource::Path { path } => read_image(&path)?,
                data => data.decode()?,
            };
            size += image.bytes().len();
            if size > MOST_IMAGE_BYTES {
                let message = format!("a text and its 'images' hold at most {} MiB", MOST_IMAGE_BYTES >> 20);
                return Err(Fault::new(ErrorCode::TooLarge, message));
            }
            images.push(image);
        }
    }
    Ok(command)
}

/// A pipe could block every later command, and `/dev/stdin` would swallow them.
fn read_image(path: &Path) -> Result<Image, Fault> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(Fault::new(ErrorCode::BadPrompt, format!("{}: not a regular file", path.display())));
    }
    Image::read(path)
}
