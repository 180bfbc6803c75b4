//! Notices time in which the host did not run, as under SIGSTOP, a debugger or a frozen container.
//!
//! Silence in that time says nothing about the agent: it may have spoken unheard, or been frozen too. The system's
//! clock runs on through a pause, so a pause shows only as an alarm that rings late.

use std::time::{Duration, Instant};

/// How often an actor looks at the clock while it times a silence. A shorter pause can go unnoticed.
const TICK: Duration = Duration::from_millis(500);
/// How late an alarm may ring on a host that is running.
const SLACK: Duration = Duration::from_millis(250);

/// Finds the pauses for one actor. It asks for no alarm unless a silence is being timed.
#[derive(Debug, Default)]
pub(crate) struct Pauses {
    watch: Option<Watch>,
    total: Duration,
}

#[derive(Debug)]
struct Watch {
    last_look: Instant,
    next_look: Instant,
}

impl Pauses {
    /// Gives the time at which to set the alarm for this deadline.
    pub(super) fn watch(&mut self, now: Instant, deadline: Instant) -> Instant {
        let next_look = deadline.clamp(now, now + TICK);
        self.watch = Some(Watch { last_look: now, next_look });
        next_look
    }

    /// Call this when no silence is being timed.
    pub(super) fn stop_watching(&mut self) {
        self.watch = None;
    }

    /// The length of the pause that has just ended, if one has. It is taken to have begun at the last look.
    pub(super) fn look(&mut self, now: Instant) -> Option<Duration> {
        let missed = self.watch.take_if(|watch| now > watch.next_look + SLACK)?;
        let pause = now - missed.last_look;
        self.total += pause;
        Some(pause)
    }

    /// The time on a clock that stands still during pauses.
    pub(super) fn running_time(&mut self, now: Instant) -> Instant {
        self.look(now);
        now - self.total
    }

    /// Like [`Pauses::watch`], for a deadline on the clock of [`Pauses::running_time`].
    pub(super) fn watch_running_time(&mut self, now: Instant, deadline: Instant) -> Instant {
        let wait = deadline.saturating_duration_since(self.running_time(now));
        self.watch(now, now + wait.min(TICK))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_stands_still_through_a_pause_that_ends_before_the_deadline() {
        let start = Instant::now();
        let deadline = start + Duration::from_secs(60);
        let mut pauses = Pauses::default();
        let first_ring = pauses.watch_running_time(start, deadline);
        assert_eq!(pauses.running_time(first_ring), first_ring);

        pauses.watch_running_time(first_ring, deadline);
        let resumed = start + Duration::from_secs(59);
        assert_eq!(pauses.running_time(resumed), first_ring);
        assert_eq!(pauses.running_time(resumed + TICK), first_ring + TICK);
    }

    #[test]
    fn an_idle_time_is_no_pause() {
        let start = Instant::now();
        let mut pauses = Pauses::default();
        pauses.watch(start, start + TICK);
        pauses.stop_watching();
        assert_eq!(pauses.look(start + Duration::from_secs(3600)), None);
    }
}
