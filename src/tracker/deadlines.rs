//! The safety nets. Deadlines are derived from the state, so none can outlive what it guards.

use std::time::{Duration, Instant};

use super::{Phase, Tracker, presence::Presence};
use crate::messages::{
    Basis, Ending, ErrorCode, Failure, Fault, HostCallId, RequestId, RequestState, Resolution, unix_milliseconds,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    SessionLimit,
    TurnLimit,
    Startup,
    Expiry(RequestId),
    Call(HostCallId),
    Confirmation,
    Configuration,
    /// The agent has not said what became of a steer whose turn has ended.
    Steer,
    Wake,
    Unmatched,
    /// The agent is alive, and has held a prompt for too long without beginning on it.
    Unstarted,
    Stall,
    Interrupt,
    Cancel,
}

/// A wait that counts only while the agent can be heard.
#[derive(Clone, Copy, Debug)]
struct Silence {
    since: Instant,
    wait: Duration,
    due: Due,
}

impl Tracker {
    /// When [`Tracker::handle_timeout`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.next_due().map(|(at, _)| at)
    }

    /// Acts on every deadline that has passed. Calling it early or twice is harmless.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.now = now;
        while let Some((_, due)) = self.next_due().filter(|(at, _)| *at <= now) {
            self.act_on(due);
            self.settle();
        }
    }

    /// Says that the agent could not be heard until then, because the client was not reading.
    pub(crate) fn excuse_silence(&mut self, until: Instant) {
        self.excused_until = self.excused_until.max(until);
    }

    /// Says that the host did not run for this long, until `now`. No silence timer counts that time.
    pub fn excuse_pause(&mut self, pause: Duration, now: Instant) {
        let latest = self.silences().map(|silence| silence.since).max();
        if let Some(since) = latest.and_then(|since| since.checked_add(pause)) {
            self.excuse_silence(since.min(now));
        }
    }

    /// Whether a silence timer runs, so that a pause of the host matters.
    pub fn is_timing_silence(&self) -> bool {
        self.silences().next().is_some()
    }

    /// Now, in milliseconds since the Unix epoch.
    pub(super) fn unix_time(&self) -> u64 {
        let (then, date) = self.wall_clock;
        unix_milliseconds(date.checked_add(self.now.saturating_duration_since(then)).unwrap_or(date))
    }

    /// The date that lies this far ahead, as the wire spells it.
    pub(super) fn date_in(&self, wait: Duration) -> String {
        let (then, date) = self.wall_clock;
        let date = date.checked_add(self.now.saturating_duration_since(then).saturating_add(wait));
        let date = date.and_then(|date| jiff::Timestamp::try_from(date).ok()).unwrap_or(jiff::Timestamp::MAX);
        format!("{:.6}", date.display_with_offset(jiff::tz::Offset::UTC))
    }

    pub(super) fn time_waits_for_people(&mut self) {
        let (waited, since) = self.waited;
        let waited = waited + since.map_or(Duration::ZERO, |since| self.now.saturating_duration_since(since));
        self.waited = (waited, self.requests.hold_up(self.turns.running_ref()).then_some(self.now));
    }

    fn next_due(&self) -> Option<(Instant, Due)> {
        let silences = self.silences().filter_map(|Silence { since, wait, due }| Some((since.checked_add(wait)?, due)));
        silences.chain(self.next_limit()).min()
    }

    /// The next deadline that goes by the clock, whatever the agent and the host do.
    fn next_limit(&self) -> Option<(Instant, Due)> {
        if !matches!(self.phase, Phase::Open | Phase::Finishing) {
            return None;
        }
        let timeouts = &self.config.timeouts;
        let limit = |began: Instant, waited_before: Duration, limit: Option<Duration>, due| {
            let (waited, None) = self.waited else { return None };
            Some((began.checked_add(limit?)?.checked_add(waited.saturating_sub(waited_before))?, due))
        };
        let session_limit = limit(self.began, Duration::ZERO, timeouts.session, Due::SessionLimit);
        if self.agent.presence != Presence::Up {
            return session_limit;
        }
        let running = self.turns.running.as_ref().filter(|running| running.given_up.is_none());
        let turn_limit =
            running.and_then(|running| limit(running.began.0, running.began.1, timeouts.turn, Due::TurnLimit));
        let expiry = self.requests.next_due(RequestState::Pending).map(|(at, id)| (at, Due::Expiry(id)));
        let call = self.calls.next_due().map(|(at, id)| (at, Due::Call(id)));
        [expiry, call, turn_limit, session_limit].into_iter().flatten().min()
    }

    fn silences(&self) -> impl Iterator<Item = Silence> {
        let is_open = matches!(self.phase, Phase::Open | Phase::Finishing);
        let timers = match self.agent.presence {
            Presence::Starting if is_open => [Some(self.startup_timer()), None, None, None],
            Presence::Up if is_open => {
                [self.turn_timer(), self.unstarted_timer(), self.confirmation_timer(), self.handover_timer()]
            }
            _ => [None; 4],
        };
        timers.into_iter().flatten().map(|timer| Silence { since: timer.since.max(self.excused_until), ..timer })
    }

    /// An agent that says it is working gets as long as a silent turn.
    fn unless_busy(&self, wait: Duration) -> Duration {
        if self.agent.is_busy { wait.max(self.config.timeouts.stall) } else { wait }
    }

    fn last_life_since(&self, since: Instant) -> Instant {
        self.agent.heard_at.map_or(since, |heard_at| heard_at.max(since))
    }

    fn idle_since(&self, since: Instant) -> Instant {
        self.turns.idle_since.map_or(since, |idle_since| idle_since.max(since))
    }

    fn startup_timer(&self) -> Silence {
        let wait = self.unless_busy(self.config.timeouts.startup);
        Silence { since: self.last_life_since(self.excused_until), wait, due: Due::Startup }
    }

    /// The wait for the running turn to go on, or for the next to begin.
    fn turn_timer(&self) -> Option<Silence> {
        let timeouts = &self.config.timeouts;
        let timer = |since, wait, due| Some(Silence { since, wait, due });
        let awaits_person = self.requests.hold_up(self.turns.running_ref());
        match &self.turns.running {
            Some(running) => match &running.given_up {
                Some((_, at)) => timer(*at, timeouts.interrupt, Due::Interrupt),
                None if awaits_person => None,
                None if running.interrupted => timer(running.heard_at, timeouts.confirmation, Due::Cancel),
                None if !running.open_tools.is_empty() || !self.calls.is_empty() => None,
                None => timer(running.heard_at, timeouts.stall, Due::Stall),
            },
            None if self.tasks.wake_expected() => {
                let held_at = self.idle_since(self.tasks.last_held_at?);
                // A subagent's signs of life say nothing of the wake, and it keeps the counts above zero by itself.
                let since = if self.tasks.has_running_agent() { held_at } else { self.last_life_since(held_at) };
                timer(since, self.unless_busy(timeouts.wake), Due::Wake)
            }
            None if awaits_person => None,
            None => {
                let sent = self.turns.sent.as_ref()?;
                let sent_at = self.idle_since(sent.at);
                if sent.cancelled {
                    return timer(sent_at, timeouts.unmatched, Due::Unmatched);
                }
                let since = self.last_life_since(sent_at);
                timer(since, timeouts.unmatched, Due::Unmatched).filter(|_| !self.agent.is_busy)
            }
        }
    }

    /// Signs of life put off [`Due::Unmatched`], so this bounds the wait for a prompt's turn.
    fn unstarted_timer(&self) -> Option<Silence> {
        let sent = self.turns.sent.as_ref()?;
        let is_excused = self.turns.running.is_some() || self.requests.hold_up(None);
        (!is_excused).then(|| Silence {
            since: self.idle_since(sent.at),
            wait: self.unstarted_limit(),
            due: Due::Unstarted,
        })
    }

    fn unstarted_limit(&self) -> Duration {
        let timeouts = &self.config.timeouts;
        timeouts.turn.unwrap_or(timeouts.stall).max(timeouts.unmatched)
    }

    fn confirmation_timer(&self) -> Option<Silence> {
        let wait = self.config.timeouts.confirmation;
        let (deadline, _) = self.requests.next_due(RequestState::Answering)?;
        Some(Silence { since: deadline.checked_sub(wait)?, wait, due: Due::Confirmation })
    }

    /// The wait, between two turns, for the agent's word on a change of settings or on a steer.
    fn handover_timer(&self) -> Option<Silence> {
        let timeouts = &self.config.timeouts;
        if let Some(change) = &self.changes.sent {
            return Some(Silence { since: change.at, wait: timeouts.confirmation, due: Due::Configuration });
        }
        let sent_at = self.turns.steers.last_sent_at().filter(|_| self.turns.running.is_none())?;
        let since = self.last_life_since(self.idle_since(sent_at));
        Some(Silence { since, wait: self.unless_busy(timeouts.unmatched), due: Due::Steer })
    }

    fn act_on(&mut self, due: Due) {
        let timeouts = self.config.timeouts;
        let passed = |limit: Option<Duration>| format!("the time limit of {:?} has passed", limit.unwrap_or_default());
        match due {
            Due::SessionLimit => self.fail(Fault::new(ErrorCode::Timeout, passed(timeouts.session))),
            Due::TurnLimit => {
                self.give_up_on_running(Ending::failed(Basis::TIMEOUT, Failure::Timeout, passed(timeouts.turn)))
            }
            Due::Startup => {
                let agent = &self.config.agent;
                let wait = self.unless_busy(timeouts.startup);
                let message = format!("{agent} was not ready after {wait:?}; run it by hand in this folder to see why");
                self.fail(Fault::new(ErrorCode::Startup, message));
            }
            Due::Expiry(id) => self.deny_request(id, Resolution::Expired),
            Due::Confirmation => {
                let message = format!("the agent did not confirm an answer within {:?}", timeouts.confirmation);
                self.fail(Fault::new(ErrorCode::Unresponsive, message));
            }
            Due::Call(id) => self.call_expired(id),
            Due::Configuration => {
                let message =
                    format!("the agent did not confirm a change of settings within {:?}", timeouts.confirmation);
                self.fail(Fault::new(ErrorCode::Unresponsive, message));
            }
            Due::Steer => {
                self.fail(Fault::new(ErrorCode::Unresponsive, "the agent neither took a steer nor gave it back"))
            }
            Due::Wake => self.release_held_tasks(),
            // Only a cancelled prompt is due while the agent is busy. The agent may have it, so it is not undelivered.
            Due::Unmatched if self.agent.is_busy => self.give_up_on_sent(Ending::cancelled(Basis::WITHDRAWN)),
            Due::Unstarted => {
                let message = format!(
                    "the agent was working, but had not begun on the prompt after {:?}",
                    self.unstarted_limit()
                );
                self.give_up_on_sent(match timeouts.turn {
                    Some(_) => Ending::failed(Basis::TIMEOUT, Failure::Timeout, message),
                    None => Ending::failed(Basis::STALLED, Failure::Stalled, message),
                });
            }
            Due::Unmatched => {
                let message = format!("the agent did not take the prompt within {:?}", timeouts.unmatched);
                self.give_up_on_sent(Ending::failed(Basis::UNMATCHED, Failure::Undelivered, message));
            }
            Due::Stall => {
                let message = format!("the agent was silent for {:?}", timeouts.stall);
                self.give_up_on_running(Ending::failed(Basis::STALLED, Failure::Stalled, message));
            }
            Due::Interrupt | Due::Cancel => {
                let wait = if due == Due::Cancel { timeouts.confirmation } else { timeouts.interrupt };
                let message = format!("the agent did not stop within {wait:?} of an interrupt");
                self.fail(Fault::new(ErrorCode::Unresponsive, message));
            }
        }
    }
}
