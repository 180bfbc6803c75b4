//! The agents that the page offers.

use std::{env, error::Error};

use serde::Serialize;
use turnwise::{Claude, Codex, Driver, ForSession, Request, messages::ErrorCode};

#[derive(Clone, Serialize)]
pub struct Agent {
    pub name: &'static str,
    /// The ready prompts, if its model is scripted.
    pub scripted: Option<Vec<ReadyPrompt>>,
    /// Marks its sessions in the store. It names the folder, so that no conversation goes on in another project.
    #[serde(skip)]
    pub profile: String,
    /// What each of its sessions is opened with.
    #[serde(skip)]
    pub request: Request<ForSession>,
}

#[derive(Clone, Serialize)]
pub struct ReadyPrompt {
    pub label: &'static str,
    /// What a person would have typed.
    pub prompt: &'static str,
    /// The model's replies, which are sent after the prompt and not shown.
    pub script: String,
}

impl Agent {
    pub fn new(name: &'static str, place: &str, request: Request<ForSession>) -> Self {
        Self {
            name,
            scripted: None,
            profile: format!("web: {name} in {place}"),
            request: request.deltas().take_input(),
        }
    }
}

/// Those on the `PATH`, with the user's own logins.
pub fn installed() -> Result<Vec<Agent>, Box<dyn Error>> {
    let folder = env::current_dir()?.display().to_string();
    let mut agents = Vec::new();
    for (name, driver) in [("Claude", Driver::new(Claude::on_path())), ("Codex", Driver::new(Codex::on_path()))] {
        match driver {
            Ok(driver) => agents.push(Agent::new(name, &folder, driver.session())),
            Err(fault) if fault.code == ErrorCode::NotInstalled => {}
            Err(fault) => return Err(fault.into()),
        }
    }
    if agents.is_empty() {
        return Err("neither claude nor codex is on the PATH; try --scripted".into());
    }
    Ok(agents)
}
