//! The login of the app-server: giving it one, and checking the kind that it has.

use serde::Deserialize;

use super::outgoing::LoginSecret;
use crate::{
    dialects::codex::profile,
    env::Credential,
    messages::{ErrorCode, Fault},
};

/// The reply to either request about the login.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LoginStatus {
    account: Option<AccountKind>,
    auth_method: Option<String>,
    requires_openai_auth: bool,
}

#[derive(Deserialize)]
struct AccountKind {
    #[serde(rename = "type")]
    kind: String,
}

impl LoginStatus {
    pub(super) fn require_chatgpt(self) -> Result<(), Fault> {
        let found = match self.account.map(|account| account.kind).or(self.auth_method).as_deref() {
            _ if !self.requires_openai_auth => return Ok(()),
            Some("chatgpt" | "chatgptAuthTokens") => return Ok(()),
            Some(kind) => format!("its login is of type '{kind}'"),
            None => "it is not logged in".to_owned(),
        };
        Err(Fault::new(ErrorCode::Startup, format!("codex needs a ChatGPT login here, but {found}; run `codex login`")))
    }
}

pub(super) fn secret(credential: &Credential) -> Result<LoginSecret, Fault> {
    let text = credential.expose().to_owned();
    if let Credential::ApiKey(_) = credential {
        return Ok(LoginSecret::ApiKey { api_key: text });
    }
    let claims = profile::claims(&text).unwrap_or_default();
    match claims["https://api.openai.com/auth"]["chatgpt_account_id"].as_str() {
        Some(account) => {
            Ok(LoginSecret::ChatgptAuthTokens { access_token: text, chatgpt_account_id: account.to_owned() })
        }
        None => Err(Fault::new(
            ErrorCode::BadOptions,
            "Codex needs an OAuth token to be a JWT that names a ChatGPT account",
        )),
    }
}
