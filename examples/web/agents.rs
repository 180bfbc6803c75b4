//! The agents that the page offers.

use serde::Serialize;
use turnwise::{Claude, Codex, Driver, Fault, ForSession, Request, messages::ErrorCode};

#[derive(Serialize)]
pub struct Agent {
    pub name: &'static str,
    /// The ready prompts, if its model is scripted.
    pub scripted: Option<Vec<ReadyPrompt>>,
    /// What each of its sessions is opened with.
    #[serde(skip)]
    pub request: Request<ForSession>,
}

#[derive(Serialize)]
pub struct ReadyPrompt {
    pub label: &'static str,
    /// What a person would have typed.
    pub prompt: &'static str,
    /// The model's replies, which are sent after the prompt and not shown.
    pub script: String,
}

impl Agent {
    pub fn new(name: &'static str, request: Request<ForSession>) -> Self {
        Self { name, scripted: None, request: request.deltas().take_input() }
    }
}

/// Those on the `PATH`, with the user's own logins.
pub fn installed() -> Result<Vec<Agent>, Fault> {
    let mut agents = Vec::new();
    for (name, driver) in [("Claude", Driver::new(Claude::on_path())), ("Codex", Driver::new(Codex::on_path()))] {
        match driver {
            Ok(driver) => agents.push(Agent::new(name, driver.session())),
            Err(fault) if fault.code == ErrorCode::NotInstalled => {}
            Err(fault) => return Err(fault),
        }
    }
    if agents.is_empty() {
        return Err(Fault::new(ErrorCode::NotInstalled, "neither claude nor codex is on the PATH; try --scripted"));
    }
    Ok(agents)
}
