//! Supervises an agent that runs inside a launcher's wrapper.
//!
//! ```text
//! host -> outer keeper -> wrapper -> inner keeper -> agent
//! ```
//!
//! The inner keeper shares the agent's namespaces, so it adopts the orphans, signals the agent and lends its program to
//! the helpers, whatever the wrapper hides. The outer keeper sees to it that nothing is left. The agent may be able to
//! tamper with the inner one, so the host never signals a process on that keeper's word.

use std::{collections::BTreeMap, os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use actix::prelude::*;

use super::{
    dialect::FromAgent,
    keeper_socket::KeeperSocket,
    supervisor::{KEEPER_PATIENCE, Supervisor},
};
use crate::{
    messages::{ErrorCode, Fault, Observation, OrphanEnd, OrphanStatus, Process},
    sys::keeper::{Order, Report, SHORT_GRACE},
};

pub(super) struct WrappedSupervisor {
    inner: KeeperSocket,
    /// It tells this actor what it would tell a dialect.
    outer: Addr<Supervisor>,
    program: String,
    has_started: bool,
    orphans: BTreeMap<u32, Process>,
    /// The inner keeper's last word.
    verdict: Option<Result<ExitStatus, Fault>>,
    has_read_all_reports: bool,
    /// The outer keeper's last word.
    wrapper_exit: Option<Result<ExitStatus, Fault>>,
    dialect: Recipient<FromAgent>,
}

impl WrappedSupervisor {
    pub(super) fn new(
        inner: KeeperSocket,
        outer: Addr<Supervisor>,
        program: String,
        dialect: Recipient<FromAgent>,
    ) -> Self {
        Self {
            inner,
            outer,
            program,
            has_started: false,
            orphans: BTreeMap::new(),
            verdict: None,
            has_read_all_reports: false,
            wrapper_exit: None,
            dialect,
        }
    }

    fn stop_wrapper_after(&self, wait: Duration, ctx: &mut Context<Self>) {
        ctx.run_later(wait, |this, _| this.outer.do_send(Order::Stop { grace: SHORT_GRACE, keep_orphans: false }));
    }

    /// Reports the agent's exit, once the wrapper and all inside it are gone.
    fn report_exit(&mut self) {
        let Some(wrapper_exit) = self.wrapper_exit.take() else {
            return;
        };
        for process in std::mem::take(&mut self.orphans).into_values() {
            let end = OrphanEnd::new(process, OrphanStatus::Killed);
            self.dialect.do_send(FromAgent::Fact(Observation::OrphanEnded(end)));
        }
        let exit = wrapper_exit.and_then(|status| self.verdict.take().unwrap_or_else(|| Err(self.early_end(status))));
        self.dialect.do_send(FromAgent::Exited(exit));
    }

    fn early_end(&self, status: ExitStatus) -> Fault {
        if self.has_started {
            Fault::new(ErrorCode::AgentExited, format!("the launcher's wrapper ended ({status}) while the agent ran"))
        } else {
            Fault::new(ErrorCode::Startup, format!("the launcher's wrapper ended ({status}) before the agent started"))
        }
    }
}

impl Actor for WrappedSupervisor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.inner.serve(ctx);
    }
}

/// What the inner keeper says.
impl StreamHandler<Report> for WrappedSupervisor {
    fn handle(&mut self, report: Report, ctx: &mut Context<Self>) {
        match report {
            Report::Started { pid } => {
                self.has_started = true;
                self.dialect.do_send(FromAgent::Started { pid });
            }
            Report::Identified(_) => {}
            Report::OrphanStarted(process) => {
                self.orphans.insert(process.pid, process.clone());
                self.dialect.do_send(FromAgent::Fact(Observation::OrphanStarted(process)));
            }
            Report::OrphanEnded(end) => {
                self.orphans.remove(&end.process.pid);
                self.dialect.do_send(FromAgent::Fact(Observation::OrphanEnded(end)));
            }
            Report::Scanned => self.dialect.do_send(FromAgent::Scanned),
            Report::Found(found) => self.dialect.do_send(FromAgent::Processes(found)),
            Report::FileEnd(text) => self.dialect.do_send(FromAgent::TaskOutput(text)),
            Report::NotStarted { error } => {
                let message = format!("cannot run {} inside the launcher's wrapper: {error}", self.program);
                self.verdict = Some(Err(Fault::new(ErrorCode::Startup, message)));
                self.stop_wrapper_after(KEEPER_PATIENCE, ctx);
            }
            Report::Finished { wait_status } => {
                self.verdict = Some(Ok(ExitStatus::from_raw(wait_status)));
                self.stop_wrapper_after(KEEPER_PATIENCE, ctx);
            }
        }
    }

    fn finished(&mut self, ctx: &mut Context<Self>) {
        self.has_read_all_reports = true;
        self.stop_wrapper_after(KEEPER_PATIENCE, ctx);
        self.report_exit();
    }
}

/// What the outer keeper says. The wrapper's own processes are no orphans of the agent's.
impl Handler<FromAgent> for WrappedSupervisor {
    type Result = ();

    fn handle(&mut self, message: FromAgent, ctx: &mut Context<Self>) {
        let FromAgent::Exited(exit) = message else {
            return;
        };
        self.wrapper_exit = Some(exit);
        if self.has_read_all_reports {
            self.report_exit();
        } else {
            // The reports end at once, unless the wrapper has handed the socket to a process outside its tree.
            ctx.run_later(KEEPER_PATIENCE, |this, _| this.report_exit());
        }
    }
}

impl Handler<Order> for WrappedSupervisor {
    type Result = ();

    fn handle(&mut self, order: Order, ctx: &mut Context<Self>) {
        self.inner.send(&order);
        if let Order::Stop { grace, .. } = order {
            let wait = if self.has_started { grace + KEEPER_PATIENCE } else { Duration::ZERO };
            self.stop_wrapper_after(wait, ctx);
        }
    }
}
