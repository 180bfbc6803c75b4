//! Holds the lock of a credential that serves one process at a time, for as long as the tracker wants it.

use std::{fs::File, io, path::PathBuf};

use actix::prelude::*;

use super::{message, tracker::TrackerActor};
use crate::{
    messages::{ErrorCode, Fault},
    sys::lock::{self, Attempt},
};

pub(super) struct Want(pub(super) bool);
pub(super) enum PermitNews {
    Held(bool),
    Waiting,
    Failed(Fault),
}
message!(Want, PermitNews);

pub(super) struct Permit {
    path: PathBuf,
    held: Option<File>,
    /// Kept when the permit is no longer wanted, so that a session never has two threads waiting.
    is_waiting: bool,
    is_wanted: bool,
    tracker: Addr<TrackerActor>,
}

impl Permit {
    pub(super) fn new(path: PathBuf, tracker: Addr<TrackerActor>) -> Self {
        Self { path, held: None, is_waiting: false, is_wanted: false, tracker }
    }

    fn acquired(&mut self, lock: io::Result<File>) {
        match lock {
            _ if !self.is_wanted => {}
            Ok(lock) => {
                self.held = Some(lock);
                self.tracker.do_send(PermitNews::Held(true));
            }
            Err(error) => {
                let message = format!("cannot lock {}: {error}", self.path.display());
                self.tracker.do_send(PermitNews::Failed(Fault::new(ErrorCode::Internal, message)));
            }
        }
    }
}

impl Actor for Permit {
    type Context = Context<Self>;
}

impl Handler<Want> for Permit {
    type Result = ();

    fn handle(&mut self, Want(is_wanted): Want, ctx: &mut Context<Self>) {
        self.is_wanted = is_wanted;
        if !is_wanted {
            self.held = None;
            return self.tracker.do_send(PermitNews::Held(false));
        }
        match (!self.is_waiting).then(|| lock::acquire(&self.path)).transpose() {
            Ok(Some(Attempt::Held(lock))) => return self.acquired(Ok(lock)),
            Err(error) => return self.acquired(Err(error)),
            Ok(Some(Attempt::Waiting(lock))) => {
                self.is_waiting = true;
                ctx.spawn(lock.into_actor(self).map(|lock, this, _| {
                    this.is_waiting = false;
                    this.acquired(lock.map_err(io::Error::other).flatten());
                }));
            }
            Ok(None) => {}
        }
        self.tracker.do_send(PermitNews::Waiting);
    }
}
