//! Supervises an agent's processes, by talking to its keeper.

use std::{collections::BTreeMap, io, os::unix::process::ExitStatusExt, process::ExitStatus, thread, time::Duration};

use super::{dialect::FromAgent, keeper_socket::KeeperSocket};
use crate::{
    actors::message,
    messages::{ErrorCode, Fault, Observation, OrphanEnd, OrphanStatus, Process},
    sys::keeper::{Descendants, Keeper, Order, Report},
};
use actix::prelude::*;

/// How long past the agent's grace a keeper may take before it is taken for stuck.
pub(super) const KEEPER_PATIENCE: Duration = Duration::from_secs(2);
/// Between SIGTERM and SIGKILL for the processes of a keeper that has died.
const GRACE_WITHOUT_KEEPER: Duration = Duration::from_millis(300);

message!(Order);

pub(crate) struct Supervisor {
    keeper: Keeper,
    socket: KeeperSocket,
    program: String,
    /// What to stop if the keeper dies.
    descendants: Descendants,
    orphans: BTreeMap<u32, Process>,
    /// The keeper's last word.
    verdict: Option<Result<ExitStatus, Fault>>,
    dialect: Recipient<FromAgent>,
}

impl Supervisor {
    pub(crate) fn new(
        keeper: Keeper,
        socket: std::os::unix::net::UnixStream,
        descendants: Descendants,
        program: String,
        dialect: Recipient<FromAgent>,
    ) -> io::Result<Self> {
        let socket = KeeperSocket::new(socket)?;
        Ok(Self { keeper, socket, program, descendants, orphans: BTreeMap::new(), verdict: None, dialect })
    }

    fn stop_without_keeper(&self) {
        let fault = Fault::new(ErrorCode::Internal, "the keeper process died");
        self.dialect.do_send(FromAgent::Fact(Observation::Failed(fault.clone())));
        let descendants = self.descendants.clone();
        let orphans = self.orphans.clone();
        let dialect = self.dialect.clone();
        let stop = move || {
            let survivors = descendants.stop(GRACE_WITHOUT_KEEPER);
            for process in orphans.into_values().filter(|orphan| !survivors.contains(&orphan.pid)) {
                let end = OrphanEnd { process, status: OrphanStatus::Killed, exit_code: None, signal: None };
                dialect.do_send(FromAgent::Fact(Observation::OrphanEnded(end)));
            }
            dialect.do_send(FromAgent::Exited(Err(fault)));
        };
        // It blocks, so other sessions wait for it only if no thread can be had.
        if thread::Builder::new().name("turnwise-stop".to_owned()).spawn(stop.clone()).is_err() {
            stop();
        }
    }
}

impl Actor for Supervisor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.socket.serve(ctx);
    }
}

impl StreamHandler<Report> for Supervisor {
    fn handle(&mut self, report: Report, _: &mut Context<Self>) {
        match report {
            Report::Started { pid } => self.dialect.do_send(FromAgent::Started { pid }),
            Report::Identified(process) => self.descendants.add(process),
            Report::OrphanStarted(process) => {
                self.orphans.insert(process.pid, process.clone());
                self.dialect.do_send(FromAgent::Fact(Observation::OrphanStarted(process)));
            }
            Report::OrphanEnded(end) => {
                self.descendants.forget(end.process.pid);
                self.orphans.remove(&end.process.pid);
                self.dialect.do_send(FromAgent::Fact(Observation::OrphanEnded(end)));
            }
            Report::Scanned => self.dialect.do_send(FromAgent::Scanned),
            Report::Found(found) => self.dialect.do_send(FromAgent::Processes(found)),
            Report::FileEnd(text) => self.dialect.do_send(FromAgent::TaskOutput(text)),
            Report::NotStarted { error } => {
                let message = format!("cannot run {}: {error}; check that it is a working install", self.program);
                self.verdict = Some(Err(Fault::new(ErrorCode::NotInstalled, message)));
            }
            Report::Finished { wait_status } => self.verdict = Some(Ok(ExitStatus::from_raw(wait_status))),
        }
    }

    fn finished(&mut self, _: &mut Context<Self>) {
        self.keeper.reap();
        if let Some(verdict) = self.verdict.take() {
            return self.dialect.do_send(FromAgent::Exited(verdict));
        }
        self.stop_without_keeper();
    }
}

impl Handler<Order> for Supervisor {
    type Result = ();

    fn handle(&mut self, order: Order, ctx: &mut Context<Self>) {
        self.socket.send(&order);
        self.keeper.wake();
        match order {
            Order::Stop { grace, .. } => _ = ctx.run_later(grace + KEEPER_PATIENCE, |this, _| this.keeper.reap()),
            Order::Mark(marker) => self.descendants.add_marker(marker),
            Order::Start(_)
            | Order::Scan
            | Order::Find(_)
            | Order::ReadEnd { .. }
            | Order::AwaitChildren
            | Order::RemovePlaceholders { .. }
            | Order::AddGuestFolder { .. } => {}
        }
    }
}
