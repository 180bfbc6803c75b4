//! Supervises an agent's processes, by talking to its keeper.

use std::{io, os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use actix::prelude::*;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::UnixStream,
};

use super::{
    dialect::Heard,
    message,
    writer::{Write, Writer},
};
use crate::{
    messages::{ErrorCode, Fault, Observation},
    sys::keeper::{self, Keeper, Order, Report},
};

/// How long past the agent's grace a keeper may take before it is taken for stuck.
const KEEPER_PATIENCE: Duration = Duration::from_secs(2);
/// An agent whose keeper died has had SIGTERM from the kernel. This is its time to stop its tools.
const GRACE_WITHOUT_KEEPER: Duration = Duration::from_millis(300);

message!(Order);

pub(super) struct Supervisor {
    keeper: Keeper,
    reports: Option<UnixStream>,
    orders: Addr<Writer>,
    program: String,
    agent: Option<u32>,
    /// The keeper's last word.
    verdict: Option<Result<ExitStatus, Fault>>,
    dialect: Recipient<Heard>,
}

impl Supervisor {
    pub(super) fn new(
        keeper: Keeper,
        reports: std::os::unix::net::UnixStream,
        orders: Addr<Writer>,
        program: String,
        dialect: Recipient<Heard>,
    ) -> io::Result<Self> {
        let reports = Some(UnixStream::from_std(reports)?);
        Ok(Self { keeper, reports, orders, program, agent: None, verdict: None, dialect })
    }
}

impl Actor for Supervisor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        if let Some(reports) = self.reports.take() {
            ctx.add_stream(futures::stream::unfold(
                BufReader::with_capacity(512, reports).lines(),
                async |mut lines| {
                    let report: Report = serde_json::from_str(&lines.next_line().await.ok()??).ok()?;
                    Some((report, lines))
                },
            ));
        }
    }
}

impl StreamHandler<Report> for Supervisor {
    fn handle(&mut self, report: Report, _: &mut Context<Self>) {
        match report {
            Report::Started { pid } => {
                self.agent = Some(pid);
                self.dialect.do_send(Heard::Started { pid });
            }
            Report::OrphanStarted(process) => self.dialect.do_send(Heard::Fact(Observation::OrphanStarted(process))),
            Report::OrphanEnded(end) => self.dialect.do_send(Heard::Fact(Observation::OrphanEnded(end))),
            Report::Scanned => self.dialect.do_send(Heard::Scanned),
            Report::NotStarted { error } => {
                let message = format!("cannot run {}: {error}; check that it is a working install", self.program);
                self.verdict = Some(Err(Fault::new(ErrorCode::NotInstalled, message)));
            }
            Report::Finished { wait_status } => self.verdict = Some(Ok(ExitStatus::from_raw(wait_status))),
        }
    }

    fn finished(&mut self, ctx: &mut Context<Self>) {
        self.keeper.reap();
        if let Some(verdict) = self.verdict.take() {
            return self.dialect.do_send(Heard::Exited(verdict));
        }
        let fault = Fault::new(ErrorCode::Internal, "the keeper process died");
        self.dialect.do_send(Heard::Fact(Observation::Failed(fault.clone())));
        ctx.run_later(GRACE_WITHOUT_KEEPER, |this, _| {
            this.agent.into_iter().for_each(keeper::kill_group);
            this.dialect.do_send(Heard::Exited(Err(fault)));
        });
    }
}

impl Handler<Order> for Supervisor {
    type Result = ();

    fn handle(&mut self, order: Order, ctx: &mut Context<Self>) {
        self.orders.do_send(Write::Bytes(order.line()));
        self.keeper.wake();
        if let Order::Stop { grace, .. } = order {
            ctx.run_later(grace + KEEPER_PATIENCE, |this, _| this.keeper.reap());
        }
    }
}
