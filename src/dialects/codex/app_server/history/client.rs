//! An app-server that is only asked about saved threads, one request at a time.

use std::io;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::AGENT;
use crate::{
    dialects::{
        AgentProgram, ConversationLock, LineExchange, Options, Site,
        codex::{
            Codex,
            app_server::{SUBCOMMAND, incoming::RpcMessage, outgoing::ClientRequest},
            launch::{self, config_override},
            profile::{ACCESS_TOKEN, API_KEY, HOME, Profile},
        },
        history::unreadable,
    },
    messages::{Fault, json},
};

pub(super) struct Client {
    server: Box<dyn LineExchange>,
    last_id: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    data: Vec<T>,
    next_cursor: Option<String>,
}

impl Client {
    /// Gives `None` if Codex has never run in this profile.
    pub(super) fn start(codex: &Codex, site: &Site<'_>, program: &dyn AgentProgram) -> Result<Option<Self>, Fault> {
        let profile = Profile::locate(codex, site)?;
        if matches!(profile.directory.try_exists(), Ok(false)) {
            return Ok(None);
        }
        let mut launch = launch::begin(SUBCOMMAND, codex, &Options::default(), site)?;
        launch.env.set(HOME, &profile.directory).remove(API_KEY).remove(ACCESS_TOKEN);
        // A server that read the saved login might refresh it, and break a session that holds its lock.
        launch.args(config_override("cli_auth_credentials_store", &json!("ephemeral")));
        // With plugins on, the server fetches their catalogue as it starts.
        launch.args(config_override("features.plugins", &json!(false)));
        // A launcher learns from this where the profile is. No lock is taken.
        launch.conversation_lock = Some(ConversationLock::new(profile.directory, None));
        let mut client = Self { server: program.start(launch)?, last_id: 0 };
        client.initialize().map_err(|error| unreadable(AGENT, error))?;
        Ok(Some(client))
    }

    fn initialize(&mut self) -> io::Result<()> {
        self.ask::<Value>("initialize", &serde_json::to_value(ClientRequest::initialize())?["params"])?;
        self.server.send(br#"{"method":"initialized"}"#)
    }

    /// A refusal becomes an error with Codex's own words.
    pub(super) fn ask<T: DeserializeOwned>(&mut self, method: &str, params: &Value) -> io::Result<T> {
        self.last_id += 1;
        self.server.send(&serde_json::to_vec(&json!({ "id": self.last_id, "method": method, "params": params }))?)?;
        loop {
            let line = self.server.receive()?;
            // A wrapper script may print lines of its own.
            if line.starts_with(b"{")
                && let Some(answer) = json::read(&line, |line| self.answer_in(line))?
            {
                return answer;
            }
        }
    }

    /// Gives `None` for any line but the response to the last request.
    fn answer_in<T: DeserializeOwned>(&self, line: &[u8]) -> serde_json::Result<Option<io::Result<T>>> {
        let message: RpcMessage<'_> = serde_json::from_slice(line)?;
        if message.method.is_some() || message.id != Some(self.last_id.into()) {
            return Ok(None);
        }
        match &message.error {
            Some(refusal) => Ok(Some(Err(io::Error::other(refusal.message.clone())))),
            None => Ok(Some(Ok(message.body()?))),
        }
    }

    /// Asks for one page, and leaves in `params` the request for the next. Gives `None` after the last.
    pub(super) fn next_page<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: &mut Option<Value>,
    ) -> io::Result<Option<Vec<T>>> {
        let Some(mut asked) = params.take() else {
            return Ok(None);
        };
        let page: Page<T> = self.ask(method, &asked)?;
        if let Some(cursor) = page.next_cursor.filter(|cursor| asked["cursor"] != *cursor) {
            asked["cursor"] = cursor.into();
            *params = Some(asked);
        }
        Ok(Some(page.data))
    }
}
