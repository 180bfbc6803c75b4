//! A third party's dialect, on the public traits alone: each line of stdout is text, and `END` ends the turn.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use turnwise::{
    Driver, Fault, Feature, Features, Prompt,
    dialects::{Dialect, Effects, History, Input, Launch, Options, Plan, PromptFilter, Provider, Site},
    messages::{Action, Basis, Content, Ending, ErrorCode, Observation},
    testkit::{Act, FakeAgent, Testbed},
};

pub fn driver(script: impl IntoIterator<Item = Act>) -> (Driver, FakeAgent) {
    let agent = FakeAgent::new(script).unwrap();
    let echo = Echo { program: agent.program(), can_resume: false };
    (Driver::with_environment(echo, [("PATH", "/usr/bin:/bin")].into_iter().collect()).unwrap(), agent)
}

/// An agent that can be parked, and that says each prompt back. With `HOLD` it goes on until it is interrupted,
/// and with `FLOOD n` it says that many lines.
pub fn parrot(bed: &Testbed) -> Driver {
    let body = r#"while read -r word rest; do
  case $word in
    HOLD) held=yes ;;
    STOP) [ "$held" ] && echo STOPPED; held= ;;
    FLOOD) seq "$rest"; echo END ;;
    *) echo "$word"; echo END ;;
  esac
done"#;
    _ = bed.add_script("parrot", body);
    bed.driver(Echo { program: bed.bin().join("parrot"), can_resume: true }).unwrap()
}

struct Echo {
    program: PathBuf,
    can_resume: bool,
}

impl Provider for Echo {
    fn name(&self) -> &str {
        "echo"
    }

    fn program(&self) -> &Path {
        &self.program
    }

    fn install_hint(&self) -> &str {
        "write it"
    }

    fn plan(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault> {
        let id = match &options.history {
            History::Resume(id) => id.clone(),
            _ if self.can_resume => uuid::Uuid::new_v4().to_string(),
            _ => "echo".to_owned(),
        };
        Ok(Plan { launch: Launch { env: site.env, ..Launch::default() }, dialect: Box::new(Lines(id)) })
    }

    fn features(&self) -> Features {
        let features = Features::from([Feature::Model, Feature::Deltas]);
        features.with(self.can_resume.then_some(Feature::Resume))
    }

    fn prompt_filter(&self) -> Option<&dyn PromptFilter> {
        Some(self)
    }
}

impl PromptFilter for Echo {
    fn filter(&self, prompt: Prompt) -> Result<Prompt, Fault> {
        assert_ne!(prompt.text, "PANIC", "as scripted");
        Ok(prompt)
    }
}

struct Lines(String);

impl Dialect for Lines {
    fn handle_input(&mut self, input: Input<'_>, _: Instant, effects: &mut Effects) {
        effects.observe(match input {
            Input::Started { .. } => Observation::Ready { session_id: self.0.clone(), project_trusted: false },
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
