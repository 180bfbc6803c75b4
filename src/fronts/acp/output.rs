//! Messages to the editor. Those that are ready together go out in one write, from a thread that may block.

use std::{
    cell::{Cell, RefCell},
    io::{self, BufWriter, Write},
    rc::Rc,
    sync::mpsc,
    thread,
};

use rustix::stdio::stdout;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{mpsc::Sender, oneshot};

use super::input::Incoming;
use crate::{
    dialects::acp::protocol::{self, RpcError},
    journal::credits::{Credit, Credits},
    sys::{blocking::Blocking, lines::READ_SIZE, reader},
};

/// The writing end of the connection. Clones share it.
#[derive(Clone)]
pub(super) struct Output(Rc<Queue>);

struct Queue {
    batch: RefCell<Batch>,
    writer: mpsc::Sender<Batch>,
    /// Charged for each line until it is written.
    credits: Credits,
    last_request: Cell<u64>,
}

#[derive(Default)]
struct Batch {
    lines: Vec<Line>,
    /// It is dropped once the lines are written.
    written: Option<oneshot::Sender<()>>,
}

struct Line {
    bytes: Vec<u8>,
    _credit: Credit,
}

impl Output {
    /// The connection is told to end when stdout cannot be written, or its reader has gone.
    pub(super) fn start(connection: Sender<Incoming>) -> Self {
        let (writer, batches) = mpsc::channel();
        let on_failure = connection.clone();
        thread::spawn(move || {
            if write_batches(batches).is_err() {
                _ = on_failure.blocking_send(Incoming::End);
            }
        });
        thread::spawn(move || {
            reader::wait_until_gone(stdout());
            _ = connection.blocking_send(Incoming::End);
        });
        Self(Rc::new(Queue {
            batch: RefCell::default(),
            writer,
            credits: Credits::default(),
            last_request: Cell::new(0),
        }))
    }

    pub(super) fn credits(&self) -> Credits {
        self.0.credits.clone()
    }

    pub(super) fn has_lost_reader(&self) -> bool {
        reader::has_gone(stdout())
    }

    /// Waits while the editor is far behind. A session takes no event meanwhile, which in turn slows its agent.
    pub(super) async fn room(&self) {
        self.0.credits.room().await;
    }

    pub(super) fn respond(&self, id: &Value, outcome: Result<impl Serialize, RpcError>) {
        match outcome {
            Ok(result) => self.send(protocol::result_line(id, &result)),
            Err(error) => self.refuse(id, &error),
        }
    }

    pub(super) fn refuse(&self, id: &Value, error: &RpcError) {
        self.send(protocol::error_line(id, error));
    }

    pub(super) fn notify(&self, method: &str, params: &impl Serialize) {
        self.send(protocol::notification_line(method, params));
    }

    /// Gives the request's id.
    pub(super) fn request(&self, method: &str, params: &impl Serialize) -> u64 {
        let id = self.0.last_request.get() + 1;
        self.0.last_request.set(id);
        self.send(protocol::request_line(id, method, params));
        id
    }

    /// Waits until all that was sent has been written, or never can be.
    pub(super) async fn drain(&self) {
        let (written, done) = oneshot::channel();
        self.0.batch.borrow_mut().written = Some(written);
        self.hand_over();
        _ = done.await;
    }

    fn send(&self, bytes: Vec<u8>) {
        let mut batch = self.0.batch.borrow_mut();
        if batch.lines.is_empty() {
            // This runs once the sender has nothing more to say.
            let output = self.clone();
            actix::spawn(async move { output.hand_over() });
        }
        batch.lines.push(Line { _credit: self.0.credits.charge(bytes.len()), bytes });
    }

    fn hand_over(&self) {
        _ = self.0.writer.send(self.0.batch.take());
    }
}

fn write_batches(batches: mpsc::Receiver<Batch>) -> io::Result<()> {
    let mut stdout = BufWriter::with_capacity(READ_SIZE, Blocking(stdout()));
    for batch in batches {
        for line in batch.lines {
            stdout.write_all(&line.bytes)?;
        }
        stdout.flush()?;
    }
    Ok(())
}
