//! Changes of settings. Each reaches the agent between two turns, and the next prompt waits until the agent has made it.

use std::time::Instant;

use super::{Tracker, presence::Presence};
use crate::messages::{
    Ack, Action, Basis, CommandKind, Configuration, Ending, ErrorCode, EventKind, Failure, Fault, Feature, Permissions,
    TurnKind,
};

#[derive(Debug, Default)]
pub(super) struct Changes {
    /// All that agents have made. The next agent starts with it.
    pub(super) made: Configuration,
    pub(super) wanted: Configuration,
    pub(super) sent: Option<SentChange>,
    refusal: Option<Refusal>,
    /// The permissions that a stored session's stream states, until this tracker's first agent is ready.
    pub(super) stated_before_move: Option<Permissions>,
}

/// Settings that the agent has refused, and that no later change has made up for.
#[derive(Debug)]
struct Refusal {
    change: Configuration,
    fault: Fault,
}

#[derive(Debug)]
pub(super) struct SentChange {
    change: Configuration,
    pub(super) at: Instant,
}

impl Changes {
    /// All that has been asked for, and that no agent has made yet. A successor asks for what was refused again, since
    /// it must not run a prompt on the old settings either.
    pub(super) fn unconfirmed(&self) -> Configuration {
        let mut unconfirmed = self.refusal.as_ref().map(|refusal| refusal.change.clone()).unwrap_or_default();
        unconfirmed.update(self.sent.as_ref().map(|sent| sent.change.clone()).unwrap_or_default());
        unconfirmed.update(self.wanted.clone());
        unconfirmed
    }

    pub(super) fn are_settled(&self) -> bool {
        self.wanted.is_empty() && self.sent.is_none()
    }

    /// Why a prompt may not run, if it would run on settings that the client has asked to leave.
    pub(super) fn objection(&self) -> Option<String> {
        let Refusal { change, fault } = self.refusal.as_ref()?;
        let mut objection = format!("the prompt was not run on the old settings: {fault}");
        if change.has_permissions() {
            objection += "; no prompt runs until a `configure` has set the permissions";
        }
        Some(objection)
    }

    /// Every waiting prompt has ended with the objection. Refused permissions stay, since the old ones may be looser
    /// and more prompts may be on their way.
    pub(super) fn objection_heard(&mut self) {
        if let Some(refusal) = &mut self.refusal {
            refusal.change.model = None;
            refusal.change.effort = None;
        }
        self.refusal.take_if(|refusal| refusal.change.is_empty());
    }

    fn note_made(&mut self, change: Configuration) {
        if let Some(refusal) = &mut self.refusal {
            refusal.change.leave_out(&change);
        }
        self.refusal.take_if(|refusal| refusal.change.is_empty());
        self.made.update(change);
    }

    fn note_refused(&mut self, change: Configuration, fault: Fault) {
        let mut refused = self.refusal.take().map(|earlier| earlier.change).unwrap_or_default();
        refused.update(change);
        self.refusal = Some(Refusal { change: refused, fault });
    }
}

impl Tracker {
    /// The settings that have been changed since the opening.
    pub(crate) fn configuration(&self) -> &Configuration {
        &self.changes.made
    }

    pub(super) fn configure(&mut self, change: Configuration) -> Result<(), Fault> {
        self.require(Feature::Configure)?;
        if change.is_empty() {
            let message = "configure needs a 'model', an 'effort', a 'permission_mode' or a 'sandbox'";
            return Err(Fault::new(ErrorCode::BadCommand, message));
        }
        self.changes.wanted.update(change);
        self.out.emit(None, Ack::of(CommandKind::Configure).into());
        Ok(())
    }

    /// It does not wait for a steer that has missed its turn, since the agent may run that one by itself.
    pub(super) fn send_wanted_change(&mut self) {
        if !self.changes.wanted.is_empty()
            && self.changes.sent.is_none()
            && self.agent.presence == Presence::Up
            && self.turns.running.is_none()
            && self.turns.sent.is_none()
        {
            let change = std::mem::take(&mut self.changes.wanted);
            self.out.actions.push(Action::Configure(change.clone()));
            self.changes.sent = Some(SentChange { change, at: self.now });
        }
    }

    pub(super) fn configured(&mut self, result: Result<Option<Permissions>, Fault>) {
        let Some(SentChange { change, .. }) = self.changes.sent.take() else {
            return;
        };
        match result {
            Ok(permissions) => {
                if change.permission_mode.is_some() {
                    self.agent.permission_mode = None;
                }
                if let Some(permissions) = permissions {
                    self.config.permissions = permissions;
                }
                self.changes.note_made(change.clone());
                let permissions = Box::new(self.config.permissions.clone());
                self.out.emit(None, EventKind::Configured { change: Box::new(change), permissions });
            }
            Err(fault) => {
                self.emit_passing_error(fault.clone());
                self.changes.note_refused(change, fault);
                self.halt_on_old_permissions();
            }
        }
    }

    /// Corrects the stream if this worker's set-up gives other permissions than the last one's.
    pub(super) fn restate_permissions(&mut self) {
        if self.changes.stated_before_move.take().is_some_and(|stated| stated != self.config.permissions) {
            let permissions = Box::new(self.config.permissions.clone());
            self.out.emit(None, EventKind::Configured { change: Box::default(), permissions });
        }
    }

    /// Stops a turn that the agent has made of a steer, if it has refused the permissions for that turn.
    pub(super) fn halt_on_old_permissions(&mut self) {
        let is_users = self.turns.running_ref().is_some_and(|turn| turn.kind == TurnKind::User);
        if let Some(refusal) = self.changes.refusal.as_ref().filter(|it| is_users && it.change.has_permissions()) {
            let why = format!("the turn was stopped, since it had the old permissions: {}", refusal.fault);
            self.give_up_on_running(Ending::failed(Basis::ERROR, Failure::Halted, why));
        }
    }
}
