//! Holds the lock of a credential that serves one process at a time, for as long as a session of that process wants it.

use std::{collections::HashSet, fs::File, io, path::PathBuf};

use actix::prelude::*;

use crate::{
    actors::message,
    messages::{ErrorCode, Fault},
    sys::lock::{self, Attempt},
};

struct Want(Recipient<PermitUpdate>, bool);
#[derive(Clone)]
pub(crate) enum PermitUpdate {
    Held(bool),
    Waiting,
    Failed(Fault),
}
message!(Want, PermitUpdate);

/// One session's side of a permit. Dropping it gives the permit up.
pub(crate) struct Claim {
    permit: Addr<Permit>,
    session: Recipient<PermitUpdate>,
    pub(crate) is_wanted: bool,
}

impl Claim {
    pub(crate) fn new(permit: Addr<Permit>, session: Recipient<PermitUpdate>) -> Self {
        Self { permit, session, is_wanted: false }
    }

    pub(crate) fn want(&mut self, is_wanted: bool) {
        if std::mem::replace(&mut self.is_wanted, is_wanted) != is_wanted {
            self.permit.do_send(Want(self.session.clone(), is_wanted));
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.want(false);
    }
}

pub(crate) struct Permit {
    path: PathBuf,
    held: Option<File>,
    /// Kept when the permit is no longer wanted, so that there are never two threads waiting.
    is_waiting: bool,
    wanting: HashSet<Recipient<PermitUpdate>>,
}

impl Permit {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, held: None, is_waiting: false, wanting: HashSet::new() }
    }

    fn acquired(&mut self, lock: io::Result<File>) {
        let news = match lock {
            _ if self.wanting.is_empty() => return,
            Ok(lock) => {
                self.held = Some(lock);
                PermitUpdate::Held(true)
            }
            Err(error) => {
                let message = format!("cannot lock {}: {error}", self.path.display());
                PermitUpdate::Failed(Fault::new(ErrorCode::Internal, message).with_source(error))
            }
        };
        for session in &self.wanting {
            session.do_send(news.clone());
        }
    }
}

impl Actor for Permit {
    type Context = Context<Self>;
}

impl Handler<Want> for Permit {
    type Result = ();

    fn handle(&mut self, Want(session, is_wanted): Want, ctx: &mut Context<Self>) {
        if !is_wanted {
            self.wanting.remove(&session);
            self.held.take_if(|_| self.wanting.is_empty());
            return session.do_send(PermitUpdate::Held(false));
        }
        self.wanting.insert(session.clone());
        if self.held.is_some() {
            return session.do_send(PermitUpdate::Held(true));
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
        session.do_send(PermitUpdate::Waiting);
    }
}
