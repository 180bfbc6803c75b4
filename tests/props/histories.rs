//! Histories that a healthy agent could have, played against the tracker's own actions.

use proptest::{collection::vec, prelude::*};
use turnwise::{
    EventKind, Outcome, Shutdown,
    messages::{Action, Basis, Command, Content, Ending, Observation, Reply, Resolution, TaskId, TaskKind, TurnKind},
};

use crate::{
    chaos::{asked, task_ended, task_kind, task_started},
    session::{Session, Step},
};

/// What the agent does with one prompt.
#[derive(Clone, Debug)]
struct Plan {
    asks: bool,
    is_cancelled: bool,
    /// A task, and whether it ends within the turn. If not, it wakes the agent afterwards.
    task: Option<(TaskKind, bool)>,
}

fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let plan = (any::<(bool, bool)>(), proptest::option::of((task_kind(), any::<bool>())));
    vec(plan.prop_map(|((asks, is_cancelled), task)| Plan { asks, is_cancelled, task }), 1..8)
}

/// Plays the plans. `copies` says how often each of the agent's lines is heard: 0 drops it, 2 repeats it.
fn play(plans: &[Plan], mut copies: impl FnMut() -> usize) -> Session {
    let mut session = Session::new(true);
    session.step(Session::ready());
    plans.iter().for_each(|_| session.step(Step::Command(Command::Submit("hi".into()))));
    let mut say = |session: &mut Session, line: Vec<Observation>| session.read(&vec![line; copies()]);
    let done = || Observation::TurnEnded(Ending::success(Basis("marker:done")));

    for (number, plan) in plans.iter().enumerate() {
        let mut tickets = session.actions.iter().filter_map(|action| match action {
            Action::Deliver(ticket, _) => Some(*ticket),
            _ => None,
        });
        let Some(ticket) = tickets.nth(number) else { break };
        let task = TaskId(format!("task{number}"));
        say(&mut session, vec![Observation::PromptAccepted(ticket)]);
        say(&mut session, vec![Observation::Content(Content::Text("hello".into()))]);
        if let Some((kind, ends_within)) = plan.task {
            say(&mut session, vec![task_started(task.clone(), kind)]);
            if ends_within {
                say(&mut session, vec![task_ended(task.clone(), true)]);
                say(&mut session, vec![task_ended(task.clone(), false)]);
            }
        }
        if plan.asks {
            let key = format!("key{number}");
            say(&mut session, vec![asked(key.clone(), true, true, None)]);
            if let Some(request) = session.last_request().filter(|_| !plan.is_cancelled) {
                session.step(Step::Command(Command::Answer { request, reply: Reply::Allow }));
                say(&mut session, vec![Observation::InputClosed { key, reason: Resolution::Answered }]);
            }
        }
        if plan.is_cancelled {
            session.step(Step::Command(Command::Cancel { turn: turnwise::messages::TurnId(ticket.0) }));
            say(&mut session, vec![Observation::TurnEnded(Ending::cancelled(Basis::INTERRUPTED))]);
        } else {
            say(&mut session, vec![done()]);
        }
        if let Some((_, false)) = plan.task {
            say(&mut session, vec![task_ended(task.clone(), true)]);
            say(&mut session, vec![task_ended(task.clone(), false), Observation::TurnOpened { caused_by: Some(task) }]);
            say(&mut session, vec![done()]);
        }
    }
    session
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_well_formed_history_drains_without_an_exit_and_only_at_its_end(plans in plans()) {
        let mut session = play(&plans, || 1);
        session.assert_invariants();
        prop_assert_eq!(session.tracker.deadline(), None);
        let idle: Vec<_> = session.events.iter().filter(|event| event.outstanding.is_idle()).map(|event| event.seq).collect();
        prop_assert_eq!(idle, [1, session.events.len() as u64]);

        let expected = plans.iter().map(|plan| if plan.is_cancelled { Outcome::Cancelled } else { Outcome::Success });
        prop_assert_eq!(session.outcomes(TurnKind::User), expected.collect::<Vec<_>>());
        let woken = session.events.iter().filter(|event| matches!(event.kind, EventKind::TurnStart { caused_by: Some(_) }));
        prop_assert_eq!(woken.count(), plans.iter().filter(|plan| matches!(plan.task, Some((_, false)))).count());

        let events = session.events.len();
        session.step(Step::Shutdown(Shutdown::Finish));
        session.step(Step::Facts(vec![Observation::Gone]));
        prop_assert_eq!((session.events.len(), session.tracker.closed()), (events, Some(&Ok(()))));
    }

    #[test]
    fn with_lines_dropped_and_repeated_each_prompt_still_ends_once(plans in plans(), copies in vec(0..3_usize, 1..30)) {
        let mut copies = copies.into_iter().cycle();
        let mut session = play(&plans, || copies.next().unwrap());
        session.step(Step::Shutdown(Shutdown::Finish));
        while session.wait_for_deadline() {}
        prop_assert!(session.tracker.is_stopping());
        session.step(Step::Facts(vec![Observation::Gone]));
        session.assert_invariants();
        prop_assert_eq!(session.outcomes(TurnKind::User).len(), plans.len());
    }
}
