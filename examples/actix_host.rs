//! An actor that talks to an agent in messages, on the host's own arbiter. Each argument is a prompt.

use actix::prelude::*;
use turnwise::{Claude, Driver, Event, EventKind, Fault, Runtime, Shutdown, messages::Command};

/// Submits the next prompt whenever the agent has nothing left to do.
struct Interviewer {
    prompts: std::vec::IntoIter<String>,
    agent: Recipient<Command>,
    session: turnwise::Session,
}

impl Actor for Interviewer {
    type Context = Context<Self>;
}

impl Handler<Event> for Interviewer {
    type Result = ();

    fn handle(&mut self, event: Event, _: &mut Context<Self>) {
        match event.kind {
            EventKind::Text { text } => println!("{text}"),
            EventKind::Error(fault) => {
                eprintln!("{fault}");
                self.session.shutdown(Shutdown::Finish);
            }
            EventKind::Ready(_) | EventKind::TurnEnd(_) if event.outstanding.user == 0 => match self.prompts.next() {
                Some(prompt) => self.agent.do_send(Command::Submit(prompt.into())),
                None => self.session.shutdown(Shutdown::Finish),
            },
            _ => {}
        }
    }
}

#[actix::main]
async fn main() -> Result<(), Fault> {
    let claude = Driver::new(Claude::on_path())?.runtime(Runtime::on(Arbiter::current()));
    let (session, events) = claude.session().open().await?;
    let prompts = Vec::from_iter(std::env::args().skip(1)).into_iter();
    let interviewer = Interviewer { prompts, agent: session.recipient(), session: session.clone() }.start();
    actix::spawn(events.forward_to(interviewer.recipient()));
    session.closed().await
}
