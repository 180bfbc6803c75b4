//! The prompt of a run: its argument, stdin and images.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
};
use turnwise::{ErrorCode, Fault, Image, Prompt};

use super::Args;
use crate::{
    terminal,
    text::{Text, TextError},
};

const PIPE_PATIENCE_SECONDS: i64 = 3;

pub fn read(args: &Args) -> Result<Prompt, Fault> {
    let images = args.image.iter().map(|path| image(path)).collect::<Result<Vec<_>, _>>()?;
    let text = match args.prompt.as_deref() {
        None | Some("-") if args.no_stdin => String::new(),
        None | Some("-") => {
            if io::stdin().is_terminal() {
                terminal::say("type the prompt, then Ctrl-D on a line of its own");
            }
            Text::stdin()?.content
        }
        Some(text) if args.no_stdin => text.to_owned(),
        Some(text) => match piped_text()? {
            Some(piped) => format!("{text}\n{piped}"),
            None => text.to_owned(),
        },
    };
    if text.trim().is_empty() {
        return Err(Fault::new(ErrorCode::BadPrompt, "the prompt is empty; give it as an argument or on stdin"));
    }
    Ok(images.into_iter().fold(text.into(), Prompt::image))
}

fn image(path: &Path) -> Result<Image, Fault> {
    let image = Image::read(path)?;
    if image.is_animated() {
        terminal::say(format_args!("{} is animated, and the model sees only its first frame", path.display()));
    }
    Ok(image)
}

/// The text on a pipe or in a file that stdin is redirected from.
fn piped_text() -> Result<Option<String>, TextError> {
    let stdin = io::stdin();
    if stdin.is_terminal() {
        return Ok(None);
    }
    // A parent can leave a pipe open that it never means to write to.
    let patience = Timespec { tv_sec: PIPE_PATIENCE_SECONDS, tv_nsec: 0 };
    if retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&patience))) == Ok(0) {
        terminal::say(format_args!(
            "nothing came on stdin in {PIPE_PATIENCE_SECONDS} s, so the run goes on without it; give --no-stdin to \
             skip this wait, or put a slow command's output in a file first"
        ));
        return Ok(None);
    }
    Ok(Some(Text::stdin()?.content).filter(|text| !text.is_empty()))
}
