//! Events as JSON lines on stdout.

use std::io::{self, Write};

use futures::{FutureExt, Stream, StreamExt, executor::block_on};

use super::{Stdout, trace};
use crate::{messages::Event, sys::lines::READ_SIZE};

/// Prints each event. Stdout is flushed whenever no further event is waiting.
pub(super) fn write_events(mut events: impl Stream<Item = Event> + Unpin) -> io::Result<()> {
    let mut pending = Vec::new();
    loop {
        let next = match events.next().now_or_never() {
            Some(next) => next,
            None => {
                flush(&mut pending)?;
                block_on(events.next())
            }
        };
        let Some(event) = next else {
            return flush(&mut pending);
        };
        let start = pending.len();
        serde_json::to_writer(&mut pending, &event)?;
        trace::event(&event, &pending[start..]);
        pending.push(b'\n');
        if pending.len() >= READ_SIZE {
            flush(&mut pending)?;
        }
    }
}

fn flush(pending: &mut Vec<u8>) -> io::Result<()> {
    Stdout.write_all(pending)?;
    pending.clear();
    pending.shrink_to(2 * READ_SIZE);
    Ok(())
}
