//! A busy host hands the tracker several of the agent's lines at once. That must not change what the agent is told.

use turnwise::messages::{Action, Basis, Command, Configuration, Ending, Observation, Ticket, TurnId};

use crate::session::{Session, Step};

#[test]
fn a_change_is_sent_though_the_next_turn_begins_in_the_batch_that_ends_the_last() {
    let mut session = Session::new(false);
    let change = Configuration::default().permission_mode("manual");
    session.step(Session::ready());
    session.step(Step::Command(Command::Submit("first".into())));
    session.step(Step::Facts(vec![Observation::PromptAccepted(Ticket(1))]));
    session.step(Step::Command(Command::Steer { turn: TurnId(1), text: "second".to_owned() }));
    session.step(Step::Command(Command::Configure(change.clone())));
    assert!(!session.actions.contains(&Action::Configure(change.clone())));

    let ending = Ending::success(Basis("marker:result"));
    session.step(Step::Facts(vec![Observation::TurnEnded(ending), Observation::SteerTaken(Ticket(1))]));
    assert!(session.actions.contains(&Action::Configure(change)));
}
