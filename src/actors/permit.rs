//! Holds the lock of a credential that serves one process at a time, for as long as a session of that process wants it.

use std::{collections::HashSet, fs::File, io, path::PathBuf};

use actix::prelude::*;

use super::message;
use crate::{
    messages::{ErrorCode, Fault},
    sys::lock::{self, Attempt},
};

struct Want(Recipient<PermitNews>, bool);
#[derive(Clone)]
pub(super) enum PermitNews {
    Held(bool),
    Waiting,
    Failed(Fault),
}
message!(Want, PermitNews);

/// One session's side of a permit. Dropping it gives the permit up.
pub(super) struct Claim {
    permit: Addr<Permit>,
    session: Recipient<PermitNews>,
    pub(super) is_wanted: bool,
}

impl Claim {
    pub(super) fn new(permit: Addr<Permit>, session: Recipient<PermitNews>) -> Self {
        Self { permit, session, is_wanted: false }
    }

    pub(super) fn want(&mut self, is_wanted: bool) {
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

pub(super) struct Permit {
    path: PathBuf,
    held: Option<File>,
    /// Kept when the permit is no longer wanted, so that there are never two threads waiting.
    is_waiting: bool,
    wanting: HashSet<Recipient<PermitNews>>,
}

impl Permit {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, held: None, is_waiting: false, wanting: HashSet::new() }
    }

    fn acquired(&mut self, lock: io::Result<File>) {
        let news = match lock {
            _ if self.wanting.is_empty() => return,
            Ok(lock) => {
                self.held = Some(lock);
                PermitNews::Held(true)
            }
            Err(error) => {
                let message = format!("cannot lock {}: {error}", self.path.display());
                PermitNews::Failed(Fault::new(ErrorCode::Internal, message))
            }
        };
        self.wanting.iter().for_each(|session| session.do_send(news.clone()));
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
            return session.do_send(PermitNews::Held(false));
        }
        self.wanting.insert(session.clone());
        if self.held.is_some() {
            return session.do_send(PermitNews::Held(true));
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
        session.do_send(PermitNews::Waiting);
    }
}
