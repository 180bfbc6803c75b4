//! Does what a dialect has asked for, since a dialect does no I/O of its own.

use std::{fs::File, io, path::PathBuf};

use actix::prelude::*;

use super::{DialectActor, FromAgent, Wiring};
use crate::{
    actors::agent::{
        calls::Reply,
        tailer::{Follow, Seek, Tailer, Unfollow},
        writer::Write,
    },
    dialects::{Effect, Lookup},
    sys::{
        fence::Escape,
        keeper::{Marker, Order},
        lines, stdio,
    },
};

/// What [`Effect::ReadEnd`] gives.
const FILE_END_BYTES: u64 = 4 << 20;

/// The tailer of a file from [`Effect::FollowAlso`]. A group's actors end together, so an idle one is used again.
pub(super) struct ExtraTailer {
    file: Option<PathBuf>,
    pub(super) tailer: Addr<Tailer>,
}

impl DialectActor {
    /// Gives the dialect a part of a file, which is empty if the file cannot be read.
    fn read_part(&self, path: PathBuf, part_of: fn(File) -> io::Result<Vec<u8>>, ctx: &Context<Self>) {
        let address = ctx.address();
        let fence = self.wiring.fence.clone();
        tokio::task::spawn_blocking(move || {
            let part = fence.open(&path).and_then(part_of);
            match Escape::behind(&part) {
                Some(escape) => address.do_send(FromAgent::from(escape)),
                None => address.do_send(FromAgent::Snapshot(part.unwrap_or_default())),
            }
        });
    }

    pub(super) fn perform(&mut self, effect: Effect, ctx: &mut Context<Self>) {
        let Wiring { group, credits, link, fence, .. } = &self.wiring;
        match effect {
            Effect::Write(bytes) => link.write(Write::Bytes(bytes)),
            Effect::Conceal(secret) => self.redactor.conceal(secret),
            Effect::AwaitEnding => self.awaits_ending = true,
            Effect::Mark { name, value } => link.order(Order::Mark(Marker { name, value })),
            Effect::AwaitChildren => link.order(Order::AwaitChildren),
            Effect::RemovePlaceholders { registry, paths } => {
                let paths = paths.into_iter().map(|(name, path)| (name.into(), path.into())).collect();
                link.order(Order::RemovePlaceholders { registry: registry.into(), paths });
            }
            Effect::CloseInput => link.write(Write::Close),
            Effect::Follow(path, from) => {
                let start = || group.start("tailer", Tailer::lines(credits.clone(), fence.clone(), ctx.address()));
                self.transcript.get_or_insert_with(start).do_send(Follow(path, from));
            }
            Effect::FollowAlso(path) => {
                let tailer = match self.extra_tailers.iter().position(|extra| extra.file.is_none()) {
                    Some(idle) => self.extra_tailers.swap_remove(idle).tailer,
                    None => group.start("tailer", Tailer::lines(credits.clone(), fence.clone(), ctx.address())),
                };
                tailer.do_send(Follow(path.clone(), 0));
                self.extra_tailers.push(ExtraTailer { file: Some(path), tailer });
            }
            Effect::Unfollow(path) => {
                if let Some(extra) = self.extra_tailers.iter_mut().find(|extra| extra.file.as_ref() == Some(&path)) {
                    extra.file = None;
                    extra.tailer.do_send(Unfollow);
                }
            }
            Effect::Watch(path) => {
                let start = || group.start("tailer", Tailer::snapshots(fence.clone(), ctx.address()));
                self.status_file.get_or_insert_with(start).do_send(Follow(path, 0));
            }
            Effect::WatchHolding(text) => {
                if let Some(tailer) = &self.status_file {
                    tailer.do_send(Seek(text));
                }
            }
            Effect::ReadEnd(path) => {
                self.read_part(path, |file| stdio::end_of(file, FILE_END_BYTES).map(String::into_bytes), ctx);
            }
            Effect::ReadFirstLine(path) => {
                self.read_part(path, |file| stdio::first_line(file, lines::MAX_AGENT_LINE as u64), ctx);
            }
            Effect::LookUp(Lookup(look)) => {
                let address = ctx.address();
                let mut fence = fence.clone();
                tokio::task::spawn_blocking(move || {
                    address.do_send(fence.during(|| look()).map_or_else(FromAgent::from, FromAgent::Found));
                });
            }
            Effect::FindProcesses(text) => link.order(Order::Find(text)),
            Effect::Reply(id, reply) => link.reply(Reply(id, reply)),
        }
    }
}
