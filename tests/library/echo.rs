//! A third party's dialect, on the public traits alone: each line of stdout is text, and `END` ends the turn.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use turnwise::{
    Driver, Fault,
    dialects::{Dialect, Effects, Input, Launch, Options, Plan, Provider, Site},
    messages::{Action, Basis, Content, Ending, ErrorCode, Observation},
    testkit::{Act, FakeAgent},
};

pub fn driver(script: impl IntoIterator<Item = Act>) -> (Driver, FakeAgent) {
    let agent = FakeAgent::new(script).unwrap();
    (Driver::with_environment(Echo(agent.program()), [("PATH", "/usr/bin:/bin")].into_iter().collect()).unwrap(), agent)
}

struct Echo(PathBuf);

impl Provider for Echo {
    fn name(&self) -> &str {
        "echo"
    }

    fn program(&self) -> &Path {
        &self.0
    }

    fn install_hint(&self) -> &str {
        "write it"
    }

    fn plan(&self, _: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        Ok(Plan { launch: Launch { env: site.env, ..Launch::default() }, dialect: Box::new(Lines) })
    }
}

struct Lines;

impl Dialect for Lines {
    fn handle_input(&mut self, input: Input<'_>, _: Instant, effects: &mut Effects) {
        effects.observe(match input {
            Input::Started { .. } => Observation::Ready { session_id: "echo".to_owned(), project_trusted: false },
            Input::Line(b"END") => Observation::TurnEnded(Ending::success(Basis("marker:end"))),
            Input::Line(b"STOPPED") => Observation::TurnEnded(Ending::cancelled(Basis::INTERRUPTED)),
            Input::Line(b"PANIC") => panic!("as scripted"),
            Input::Line(text) => Observation::Content(Content::Text(String::from_utf8_lossy(text).into_owned())),
            Input::Exited(exit) => Observation::Failed(Fault::new(ErrorCode::AgentExited, &exit.stderr)),
            _ => Observation::Activity,
        });
    }

    fn handle_action(&mut self, action: Action, _: Instant, effects: &mut Effects) {
        match action {
            Action::Deliver(ticket, prompt) => {
                effects.write(prompt.text + "\n");
                effects.observe(Observation::PromptAccepted(ticket));
            }
            Action::Interrupt { .. } => effects.write("STOP\n"),
            _ => {}
        }
    }
}
