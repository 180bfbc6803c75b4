//! One agent's try at the prompt. A list of agents makes one for each.

use std::io::{self, IsTerminal};

use futures::executor::block_on;
use turnwise::{Driver, ErrorCode, Event, EventKind, Fault, ForRun, Options, Prompt, Request};

use super::{Args, prompt};
use crate::{flags::Flags, terminal::Person};

/// It holds no driver, so that a temporary home exists only while its agent runs.
pub struct Attempt {
    pub flags: Flags,
    options: Options,
    prompt: Prompt,
}

impl Attempt {
    /// Reads all input once, and refuses now whatever an agent that has to take over would refuse.
    pub fn for_each_agent(args: &Args) -> Result<Vec<Self>, Fault> {
        let agents = args.flags.for_each_agent()?;
        let mut shared = args.flags.options()?;
        shared.timeouts.session = args.flags.limits.timeout;
        let drivers = agents.iter().map(Flags::driver).collect::<Result<Vec<_>, _>>()?;
        // Stdin is last, so that nobody types a prompt only to hear of a missing file.
        let prompt = prompt::read(args)?;
        let attempt = |flags: Flags| Self { options: flags.own_options(shared.clone()), prompt: prompt.clone(), flags };
        let attempts = Vec::from_iter(agents.into_iter().map(attempt));
        // The first is checked as it starts.
        for (attempt, driver) in attempts.iter().zip(&drivers).skip(1) {
            block_on(attempt.request(driver, attempt.person(driver).as_ref())?.check())?;
        }
        Ok(attempts)
    }

    /// Who answers this agent's questions and approvals.
    pub fn person(&self, driver: &Driver) -> Option<Person> {
        (io::stderr().is_terminal() && self.flags.may_ask(driver)).then(Person::at_terminal).flatten()
    }

    pub fn request(&self, driver: &Driver, person: Option<&Person>) -> Result<Request<ForRun>, Fault> {
        if self.flags.permissions.ask_all && self.flags.may_ask(driver) && person.is_none() {
            let message = "--ask-all needs a terminal to ask at; a program can answer through `turnwise session`";
            return Err(Fault::new(ErrorCode::BadOptions, message));
        }
        let mut options = self.options.clone();
        options.takes_input = person.is_some();
        Ok(driver.run(self.prompt.clone()).options(options))
    }
}

/// Whether a tool may have run. Another agent would then do part of the work twice.
pub fn shows_work(event: &Event) -> bool {
    matches!(
        event.kind,
        EventKind::ToolUse(_) | EventKind::InputRequest { .. } | EventKind::TaskStart(_) | EventKind::TaskEvent(_)
    )
}

/// Whether the model has begun to reply, so that it was not blocked from the start.
pub fn shows_reply(event: &Event) -> bool {
    event.kind.is_delta() || matches!(event.kind, EventKind::Text { .. } | EventKind::Thinking { .. })
}
