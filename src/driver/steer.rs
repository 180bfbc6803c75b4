//! Steering a turn, and waiting for what became of the steer.

use futures::future::BoxFuture;
use tokio::sync::oneshot;

use super::{Session, Turn};
use crate::{
    journal::{Interest, Watcher},
    messages::{Command, EventKind, Fault, SteerState, Steered, TurnEnd, TurnId},
};

/// What became of a steer.
#[derive(Debug)]
#[allow(clippy::exhaustive_enums, reason = "a steer ends in one of these three ways")]
pub enum SteerOutcome {
    /// The agent took it into its turn's conversation.
    Joined,
    /// It missed its turn, and is the prompt of this one.
    Requeued(Turn),
    /// Its turn was cancelled or the session ended, before the agent was seen to take it.
    Dropped,
}

impl Session {
    /// Sends a message into a turn that is under way. The agent takes it in at its next step.
    ///
    /// The future gives the steer's ending. A steer that comes too late becomes the next turn, unless its turn was cancelled.
    ///
    /// ```no_run
    /// # async fn example(session: turnwise::Session) -> Result<(), turnwise::Fault> {
    /// let turn = session.submit("Fix the tests.").await?;
    /// if let turnwise::SteerOutcome::Requeued(later) = session.steer(turn.id(), "Leave the docs alone.").await? {
    ///     later.await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub fn steer(&self, turn: TurnId, text: impl Into<String>) -> BoxFuture<'static, Result<SteerOutcome, Fault>> {
        let session = self.clone();
        let (report_steer, steered) = oneshot::channel();
        let (report_end, end) = oneshot::channel();
        let interest = Interest { turn_end: None, watcher: Some(follow(report_steer, report_end)) };
        let accepted = self.command(Command::Steer { turn, text: text.into() }.into(), interest);
        Box::pin(async move {
            accepted.await?;
            let waiver = session.credits().waive();
            let steered = steered.await.map_err(|_| session.why_ended())?;
            drop(waiver);
            Ok(match (steered.state, steered.as_turn) {
                (SteerState::Joined, _) => SteerOutcome::Joined,
                (_, Some(id)) => SteerOutcome::Requeued(Turn { id, end, session }),
                (_, None) => SteerOutcome::Dropped,
            })
        })
    }
}

/// Reports the steer's ending, which is the first event that it sees, and then that of the turn which the steer became.
fn follow(report_steer: oneshot::Sender<Steered>, report_end: oneshot::Sender<Result<TurnEnd, Fault>>) -> Watcher {
    let mut report_steer = Some(report_steer);
    let mut report_end = Some(report_end);
    let mut as_turn = None;
    Box::new(move |event| {
        if let (EventKind::Steered(steered), Some(report)) = (&event.kind, report_steer.take()) {
            as_turn = steered.as_turn;
            _ = report.send(*steered);
        }
        if let EventKind::TurnEnd(end) = &event.kind
            && let Some(report) = report_end.take_if(|_| event.turn.map(|turn| turn.id) == as_turn)
        {
            _ = report.send(Ok(TurnEnd::clone(end)));
        }
        as_turn.is_none() || report_end.is_none()
    })
}
