//! Cuts a byte stream into whole lines, with a limit on their length.

use std::io::{self, Read};

use crate::messages::{Notice, NoticeKind};

/// The longest line that an agent may write. Edits of large files make lines of many megabytes.
pub(crate) const MAX_AGENT_LINE: usize = 128 << 20;
/// The size of one read, which is also what a pipe holds.
pub(crate) const READ_SIZE: usize = 64 << 10;

pub(crate) fn too_long() -> Notice {
    let text = format!("a line of over {} MiB from the agent was dropped", MAX_AGENT_LINE >> 20);
    Notice { kind: NoticeKind::OversizedLine, text }
}

/// What a stream yields.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// Whole lines, still joined, so that a busy stream costs one allocation for each read.
    Lines(Vec<u8>),
    /// A line passed the limit. The rest of it is dropped as it comes.
    TooLong,
}

#[derive(Debug)]
pub(crate) struct Framer {
    partial: Vec<u8>,
    limit: usize,
    skipping: bool,
}

impl Framer {
    pub(crate) fn new(limit: usize) -> Self {
        Self { partial: Vec::new(), limit, skipping: false }
    }

    /// Takes one read. A read must not be longer than the limit.
    pub(crate) fn push(&mut self, mut bytes: &[u8], mut yield_frame: impl FnMut(Frame)) {
        let first_end = memchr::memchr(b'\n', bytes);
        if !self.skipping && self.partial.len() + first_end.unwrap_or(bytes.len()) > self.limit {
            self.partial = Vec::new();
            self.skipping = true;
            yield_frame(Frame::TooLong);
        }
        if self.skipping {
            let Some(end) = first_end else {
                return;
            };
            bytes = &bytes[end + 1..];
            self.skipping = false;
        }
        if let Some(last_end) = memchr::memrchr(b'\n', bytes) {
            self.partial.extend_from_slice(&bytes[..=last_end]);
            yield_frame(Frame::Lines(std::mem::take(&mut self.partial)));
            bytes = &bytes[last_end + 1..];
        }
        self.partial.extend_from_slice(bytes);
    }

    /// The last line, if the stream ended without a newline.
    pub(crate) fn finish(&mut self) -> Option<Frame> {
        (!self.partial.is_empty()).then(|| Frame::Lines(std::mem::take(&mut self.partial)))
    }
}

/// The non-blank lines of a [`Frame::Lines`].
pub(crate) fn split(lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = lines.strip_prefix("\u{feff}".as_bytes()).unwrap_or(lines);
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', lines).chain([lines.len()]);
    ends.map(move |end| lines[std::mem::replace(&mut start, end + 1)..end].trim_ascii()).filter(|line| !line.is_empty())
}

/// One non-blank line of a file.
#[derive(Clone, Copy)]
pub(crate) enum Line<'a> {
    Whole(&'a [u8]),
    TooLong,
}

/// Gives `take` each line of a file that an agent has written, and holds only one read's lines at a time.
pub(crate) fn read_each(mut file: impl Read, mut take: impl FnMut(Line<'_>) -> io::Result<()>) -> io::Result<()> {
    let mut framer = Framer::new(MAX_AGENT_LINE);
    let mut buffer = vec![0; READ_SIZE];
    loop {
        let size = file.read(&mut buffer)?;
        let mut frames = Vec::new();
        framer.push(&buffer[..size], |frame| frames.push(frame));
        if size == 0 {
            frames.extend(framer.finish());
        }
        for frame in frames {
            match frame {
                Frame::Lines(bytes) => split(&bytes).try_for_each(|line| take(Line::Whole(line)))?,
                Frame::TooLong => take(Line::TooLong)?,
            }
        }
        if size == 0 {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LIMIT: usize = 8;

    proptest! {
            #[test]
            fn chunk_boundaries_change_nothing(text in "[aé\r\n]{0,80}", sizes in prop::collection::vec(1..=LIMIT, 1..9)) {
                let mut seen = Vec::new();
                let mut record = |frame| match frame {
                    Frame::Lines(lines) => seen.extend(split(&lines).map(|line| Some(line.to_vec()))),
                    Frame::TooLong => seen.push(None),
                };
                let mut framer = Framer::new(LIMIT);
    let mut rest = text.as_bytes();
                for size in sizes.iter().cycle().take(text.len()) {
                    let (read, later) = rest.split_at(rest.len().min(*size));
                    framer.push(read, &mut record);
                    rest = later;
                }
                if let Some(frame) = framer.finish() {
    record(frame);
    }

                let lines = text.split('\n').map(|line| (line.len() <= LIMIT).then(|| line.trim().as_bytes().to_vec()));
                prop_assert_eq!(seen, lines.filter(|line| line != &Some(Vec::new())).collect::<Vec<_>>());
            }
        }
}
