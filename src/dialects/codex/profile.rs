//! Codex's own directory, which we only read: its settings, its login and its history.

use std::{
    collections::HashMap,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{Codex, outcome::Tokens};
use crate::{
    dialects::Site,
    env::Environment,
    messages::{ErrorCode, Fault},
    sys::fence,
};

pub(super) const HOME: &str = "CODEX_HOME";
pub(super) const API_KEY: &str = "CODEX_API_KEY";
pub(super) const ACCESS_TOKEN: &str = "CODEX_ACCESS_TOKEN";

/// Codex refreshes a token that has five minutes left. One more covers the time that it takes to start.
const REFRESH_MARGIN_SECONDS: i64 = 6 * 60;
/// When it refreshes a token that states no expiry.
const OPAQUE_TOKEN_SECONDS: i64 = 8 * 24 * 60 * 60;

pub(super) struct Profile {
    pub(super) directory: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    model_provider: Option<String>,
    model_providers: HashMap<String, ModelProvider>,
    cli_auth_credentials_store: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelProvider {
    requires_openai_auth: bool,
    env_key: Option<String>,
}

impl Settings {
    /// The chosen model provider, if it does without an OpenAI login.
    pub(super) fn provider_without_login(&self) -> Option<&str> {
        let name = self.model_provider.as_deref().filter(|name| *name != "openai")?;
        let provider = self.model_providers.get(name);
        let takes_login = provider.is_some_and(|provider| provider.requires_openai_auth && provider.env_key.is_none());
        (!takes_login).then_some(name)
    }
}

/// A saved login that may have a single-use refresh token.
pub(super) enum RefreshableLogin {
    File(SavedLogin),
    /// We do not read the system's keyring, so its login is taken for a ChatGPT one.
    Keyring,
}

impl RefreshableLogin {
    pub(super) fn may_be_due_for_refresh(&self) -> bool {
        match self {
            Self::File(login) => login.is_due_for_refresh(),
            Self::Keyring => true,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct SavedLogin {
    auth_mode: Option<String>,
    #[serde(rename = "OPENAI_API_KEY")]
    api_key: Option<String>,
    tokens: LoginTokens,
    last_refresh: Option<String>,
}

#[derive(Deserialize)]
struct LoginTokens {
    access_token: String,
    refresh_token: String,
}

impl SavedLogin {
    /// Whether Codex would refresh it as it starts.
    fn is_due_for_refresh(&self) -> bool {
        let by_age = || Some(self.last_refresh.as_ref()?.parse::<Timestamp>().ok()?.as_second() + OPAQUE_TOKEN_SECONDS);
        let expiry = claims(&self.tokens.access_token).and_then(|claims| claims["exp"].as_i64()).or_else(by_age);
        expiry.is_none_or(|expiry| expiry <= Timestamp::now().as_second() + REFRESH_MARGIN_SECONDS)
    }
}

/// What a JWT says, unverified.
pub(super) fn claims(token: &str) -> Option<Value> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

impl Profile {
    pub(super) fn locate(codex: &Codex, site: &Site<'_>) -> Result<Self, Fault> {
        Self::locate_from(codex, &site.env, site.cwd)
    }

    /// `cwd` matters only if the environment names the directory by a relative path.
    pub(super) fn locate_from(codex: &Codex, env: &Environment, cwd: &Path) -> Result<Self, Fault> {
        let directory = match &codex.config_dir {
            Some(named) => named.canonicalize().map_err(|error| {
                Fault::new(ErrorCode::BadOptions, format!("cannot use {} for Codex: {error}", named.display()))
                    .with_source(error)
            })?,
            None => {
                let default = || Some(env.path("HOME").or_else(std::env::home_dir)?.join(".codex"));
                cwd.join(env.path(HOME).or_else(default).unwrap_or_default())
            }
        };
        fence::add_folder(codex.config_dir.as_ref().unwrap_or(&directory));
        Ok(Self { directory })
    }

    /// Settings that cannot be read count as none. Codex itself says what is wrong with them.
    pub(super) fn settings(&self) -> Settings {
        let text = fence::read_to_string(&self.directory.join("config.toml"));
        text.ok().and_then(|text| toml::from_str(&text).ok()).unwrap_or_default()
    }

    /// The saved login, if it is in use and may be a ChatGPT one with a refresh token.
    pub(super) fn refreshable_login(&self) -> Option<RefreshableLogin> {
        let settings = Some(self.settings()).filter(|settings| settings.provider_without_login().is_none())?;
        let file = self.directory.join("auth.json");
        match settings.cli_auth_credentials_store.as_deref() {
            Some("ephemeral") => return None,
            Some("keyring") => return Some(RefreshableLogin::Keyring),
            // Codex removes the file once it has saved the login in a keyring.
            Some("auto") if !file.exists() => return Some(RefreshableLogin::Keyring),
            _ => {}
        }
        let login: SavedLogin = serde_json::from_slice(&fence::read(&file).ok()?).ok()?;
        let is_chatgpt = login.auth_mode.as_ref().map_or(login.api_key.is_none(), |mode| mode == "chatgpt");
        (is_chatgpt && !login.tokens.refresh_token.is_empty()).then_some(RefreshableLogin::File(login))
    }

    /// What a thread has used so far, if its history says.
    pub(super) fn tokens_used_by(&self, thread: &str) -> Option<Tokens> {
        const YEAR_MONTH_DAY: u8 = 3;
        let suffix = format!("{}.jsonl", uuid::Uuid::try_parse(thread).ok()?);
        let history = fence::open(&find(&self.directory.join("sessions"), YEAR_MONTH_DAY, &suffix)?).ok()?;
        let lines = BufReader::new(history).lines().map_while(Result::ok);
        let totals = lines.filter(|line| line.contains("total_token_usage")).filter_map(|line| {
            Tokens::deserialize(serde_json::from_str::<Value>(&line).ok()?.pointer("/payload/info/total_token_usage")?)
                .ok()
        });
        totals.last()
    }
}

fn find(folder: &Path, depth: u8, suffix: &str) -> Option<PathBuf> {
    let mut entries = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    match depth.checked_sub(1) {
        Some(rest) => entries.find_map(|entry| find(&entry, rest, suffix)),
        None => entries.find(|entry| entry.to_string_lossy().ends_with(suffix)),
    }
}
