//! What an error from the model's API means: above all, whether the account is blocked.

use strum::EnumString;

use crate::messages::{Basis, Ending, Failure};

/// An API error, as far as Claude has described it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ApiError<'a> {
    pub(super) status: Option<u16>,
    /// Claude's `error`: one of [`Kind`].
    pub(super) kind: Option<&'a str>,
    /// Claude's `api_error`, which is finer and often absent: one of [`Cause`].
    pub(super) cause: Option<&'a str>,
    pub(super) text: &'a str,
    pub(super) resets_at: Option<u64>,
}

/// The SDK's `SDKAssistantMessageError`.
#[derive(Clone, Copy, Debug, EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Kind {
    AuthenticationFailed,
    OauthOrgNotAllowed,
    AccountOnHold,
    VerificationRequired,
    CloudCredentialError,
    BillingError,
    RateLimit,
    Overloaded,
    InvalidRequest,
    ModelNotFound,
    ServerError,
    MaxOutputTokens,
    Unknown,
}

/// The values of `api_error` that say something about the account. The others are about one request or the network.
#[derive(Clone, Copy, Debug, EnumString)]
#[strum(serialize_all = "snake_case")]
enum Cause {
    UsageLimitReached,
    ModelRequiresUsageCredits,
    LongContextCreditsRequired,
    ConsentUnanswered,
    NoAllowedFallback,
    NoCredential,
    TokenRevoked,
    ProviderCredentials,
    GatewaySigninRequired,
    GatewaySessionExpired,
    ApiKeyAuthDisabled,
    OrgDisabledCredential,
    InvalidCredentialHeader,
    StoredLoginRefused,
    OauthRefreshStoreRefused,
    NamedProfileUnusable,
    LoginReplacesOrganizationSignIn,
    ClientCertificate,
    RequestForbidden,
    NetworkEdgeBlocked,
    DlpRequestDenied,
    SafetyMonitorBlocked,
    FieldNotGranted,
    CheckRefusedOnRoute,
}

/// How Claude begins a message about a usage limit. They cover the SDK's `USAGE_LIMIT_ERROR_PREFIXES`.
const USAGE_LIMIT_PREFIXES: [&str; 9] = [
    "You've hit your",
    "You've reached your",
    "You're out of usage credits",
    "You're out of extra usage",
    "Your org is out of usage",
    "Your seat type doesn't include",
    "Your usage allocation has been disabled",
    "Your group's usage limit is set to",
    "Fable 5 requires usage credits",
];

/// Words for a blocked account that come with a type and a status that do not tell it.
const ACCOUNT_WORDS: [(&str, Failure); 4] = [
    ("This service is disabled for your org", Failure::Rejected),
    ("organization has been disabled", Failure::Rejected),
    ("reached your specified API usage limits", Failure::Exhausted),
    ("reached your specified workspace API usage limits", Failure::Exhausted),
];

/// A forked skill prints an API error as if it were its result. These are Claude's other words for one, and its kind.
const PRINTED_ERRORS: [(&str, &str); 9] = [
    ("API Error: Request rejected (429)", "rate_limit"),
    ("Credit balance is too low", "billing_error"),
    ("Failed to authenticate", "authentication_failed"),
    ("Not logged in", "authentication_failed"),
    ("Please run /login · ", "authentication_failed"),
    ("API Error", "unknown"),
    ("Prompt is too long", "invalid_request"),
    ("There's an issue with the selected model", "model_not_found"),
    ("Request timed out", "server_error"),
];

impl ApiError<'_> {
    pub(super) fn ending(self) -> Ending {
        let failure = self.failure();
        let text = if self.text.is_empty() { "the model's API failed" } else { self.text };
        Ending::failed(Basis("marker:api_error"), failure, text)
            .resets_at(self.resets_at.filter(|_| failure == Failure::Exhausted))
    }

    fn failure(self) -> Failure {
        let by_words = ACCOUNT_WORDS.iter().find(|(words, _)| self.text.contains(words)).map(|(_, failure)| *failure);
        by_words
            .or_else(|| self.by_cause())
            .or_else(|| self.by_kind())
            .or_else(|| self.by_status())
            .unwrap_or(if is_usage_limit(self.text) { Failure::Exhausted } else { Failure::Api })
    }

    fn by_cause(self) -> Option<Failure> {
        use Cause::*;
        Some(match self.cause?.parse().ok()? {
            UsageLimitReached
            | ModelRequiresUsageCredits
            | LongContextCreditsRequired
            | ConsentUnanswered
            | NoAllowedFallback => Failure::Exhausted,
            NoCredential
            | TokenRevoked
            | ProviderCredentials
            | GatewaySigninRequired
            | GatewaySessionExpired
            | ApiKeyAuthDisabled
            | OrgDisabledCredential
            | InvalidCredentialHeader
            | StoredLoginRefused
            | OauthRefreshStoreRefused
            | NamedProfileUnusable
            | LoginReplacesOrganizationSignIn
            | ClientCertificate => Failure::Rejected,
            // These can come as a failure to authenticate, though no other login would help.
            RequestForbidden | NetworkEdgeBlocked | DlpRequestDenied | SafetyMonitorBlocked | FieldNotGranted
            | CheckRefusedOnRoute => Failure::Api,
        })
    }

    fn by_kind(self) -> Option<Failure> {
        use Kind::*;
        match self.kind?.parse().ok()? {
            // Claude quotes a 403 bare when it is about the request, and speaks of the login when it is about that.
            AuthenticationFailed if self.text.starts_with("API Error: 403") => None,
            AuthenticationFailed | OauthOrgNotAllowed | AccountOnHold | VerificationRequired | CloudCredentialError => {
                Some(Failure::Rejected)
            }
            BillingError | RateLimit => Some(Failure::Exhausted),
            Overloaded | InvalidRequest | ModelNotFound | ServerError | MaxOutputTokens | Unknown => None,
        }
    }

    fn by_status(self) -> Option<Failure> {
        match self.status? {
            401 => Some(Failure::Rejected),
            402 | 429 => Some(Failure::Exhausted),
            _ => None,
        }
    }
}

pub(super) fn is_usage_limit(text: &str) -> bool {
    USAGE_LIMIT_PREFIXES.iter().any(|prefix| text.starts_with(prefix))
}

/// The ending for a forked skill's output, if that is an API error. `known_kind` is its kind where a hook has told it.
pub(super) fn api_failure_in(output: &str, known_kind: Option<&str>) -> Option<Ending> {
    let printed_kind = PRINTED_ERRORS.iter().find(|(words, _)| output.starts_with(words)).map(|(_, kind)| *kind);
    let kind = known_kind.or(printed_kind).or(is_usage_limit(output).then_some("rate_limit"))?;
    let status = output.split_once("API Error: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
    Some(ApiError { status, kind: Some(kind), text: output, ..ApiError::default() }.ending())
}
