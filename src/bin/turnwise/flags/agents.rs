//! Shares the flags out among the agents of a list such as `--agent claude,codex`.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
};

use turnwise::{ErrorCode, Fault, Options};

use super::{AgentInterface, Flags};

impl Flags {
    /// The flags as they would be for each agent alone, in the order of the list.
    pub fn for_each_agent(&self) -> Result<Vec<Self>, Fault> {
        if self.agent.interfaces.len() == 1 {
            return Ok(vec![self.clone()]);
        }
        self.refuse_what_cannot_be_shared()?;
        let agents = (0..self.agent.interfaces.len()).map(|position| self.for_agent_at(position));
        let agents = agents.collect::<Result<Vec<_>, _>>()?;
        keep_keys_apart(&agents)?;
        Ok(agents)
    }

    /// One agent's options, given the list's. The files are read only once, since one may be a pipe.
    pub fn own_options(&self, mut shared: Options) -> Options {
        shared.model = self.agent.model.clone();
        shared.allowed_tools = self.permissions.allow.clone();
        shared.permission_mode = self.permissions.permission_mode.clone();
        shared.sandbox = self.permissions.sandbox;
        shared
    }

    fn refuse_what_cannot_be_shared(&self) -> Result<(), Fault> {
        let history = &self.history;
        if history.resume.is_some() || history.resume_latest || history.session_id.is_some() {
            return Err(refusal(
                "--resume, --continue and --session-id name one agent's conversation; give one --agent",
            ));
        }
        if !self.agent.agent_arg.is_empty() {
            return Err(refusal("--agent-arg is for one agent's command line; give one --agent"));
        }
        Ok(())
    }

    fn for_agent_at(&self, position: usize) -> Result<Self, Fault> {
        let interfaces = &self.agent.interfaces;
        let share = |flag, list: Option<&OsStr>| entry_of(flag, list, position, interfaces.len());
        let mut own = self.clone();
        own.agent.interfaces = vec![interfaces[position]];
        let model = share("--model", self.agent.model.as_deref().map(OsStr::new))?;
        own.agent.model = model.map(|model| model.to_string_lossy().into_owned());
        own.agent.bin = share("--bin", self.agent.bin.as_deref().map(AsRef::as_ref))?.map(Into::into);
        let config_dir = share("--config-dir", self.agent.config_dir.as_deref().map(AsRef::as_ref))?;
        own.agent.config_dir = config_dir.map(Into::into);
        own.credentials.api_key_env = share("--api-key-env", self.credentials.api_key_env.as_deref())?;
        own.credentials.oauth_token_env = share("--oauth-token-env", self.credentials.oauth_token_env.as_deref())?;
        if self.credentials.variable().is_some() && own.credentials.variable().is_none() {
            // An agent that is not isolated inherits every variable, and so the other agent's key.
            return Err(refusal("if one agent of a list is isolated, each needs a credential of its own"));
        }

        // Otherwise the agent that lacks such a flag refuses it. So does Codex with --deny, which would not hold there.
        if self.states_permissions_of_both_vendors() {
            if interfaces[position].is_claude() {
                own.permissions.sandbox = None;
            } else if interfaces[position].is_codex() {
                own.permissions.allow.clear();
                own.permissions.permission_mode = None;
            }
        }
        Ok(own)
    }

    fn states_permissions_of_both_vendors(&self) -> bool {
        let Self { agent, permissions, .. } = self;
        let has_both =
            agent.interfaces.iter().any(|it| it.is_claude()) && agent.interfaces.iter().any(|it| it.is_codex());
        let states_claudes = !permissions.allow.is_empty() || permissions.permission_mode.is_some();
        has_both && states_claudes && permissions.sandbox.is_some()
    }
}

impl AgentInterface {
    fn is_claude(self) -> bool {
        matches!(self, Self::Claude | Self::ClaudeTui)
    }

    fn is_codex(self) -> bool {
        matches!(self, Self::Codex | Self::CodexExec)
    }
}

/// One agent's entry in a flag's list. An empty entry stands for the default. The error quotes nothing, as it may be a key.
fn entry_of(flag: &str, list: Option<&OsStr>, position: usize, agents: usize) -> Result<Option<OsString>, Fault> {
    let Some(list) = list else {
        return Ok(None);
    };
    let entries = Vec::from_iter(list.as_bytes().split(|byte| *byte == b',').map(OsStr::from_bytes));
    if entries.len() != agents {
        let rule = "one value for each, in the same order and with commas between";
        return Err(refusal(format!("with {agents} agents, {flag} takes {rule}, and it has {}", entries.len())));
    }
    Ok(Some(entries[position].to_owned()).filter(|entry| !entry.is_empty()))
}

/// Compares values and not names, since two variables can hold one key.
fn keep_keys_apart(agents: &[Flags]) -> Result<(), Fault> {
    for owner in agents {
        let Some(key) = owner.credentials.variable().and_then(std::env::var_os) else {
            continue;
        };
        let is_other_vendor =
            |other: &&Flags| other.agent.interfaces[0].is_claude() != owner.agent.interfaces[0].is_claude();
        for other in agents.iter().filter(is_other_vendor) {
            let mut given = other.credentials.variable().into_iter().chain(&other.credentials.pass_env);
            if given.any(|name| std::env::var_os(name).as_ref() == Some(&key)) {
                return Err(refusal("one vendor's credential would reach the other vendor's agent; give each its own"));
            }
        }
    }
    Ok(())
}

fn refusal(message: impl Into<String>) -> Fault {
    Fault::new(ErrorCode::BadOptions, message)
}
