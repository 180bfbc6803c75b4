//! Whose account an agent uses: the user's own login, or a given credential and nothing else.

use std::{ffi::OsString, io, path::PathBuf, sync::Arc};

use secrecy::{ExposeSecret, SecretString};

use super::Environment;
use crate::sys::temporary_home::TemporaryHome;

/// What an isolated agent inherits. No variable that names a credential, a host, a proxy or a profile is here.
const ALLOWED: [&str; 10] = ["PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TERM", "TMPDIR", "SHELL", "USER", "LOGNAME"];

/// A secret that signs an agent in. `Debug` does not show it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Credential {
    /// A vendor's API key.
    ApiKey(SecretString),
    /// An OAuth access token, such as `claude setup-token` prints.
    OAuthToken(SecretString),
}

impl Credential {
    /// The secret itself.
    pub fn expose(&self) -> &str {
        let (Self::ApiKey(secret) | Self::OAuthToken(secret)) = self;
        secret.expose_secret()
    }
}

/// An agent on one credential, in a built environment and a private home.
///
/// It keeps the host's logins, settings and secret variables away from the agent. It is not a sandbox: a tool can
/// still read whatever this user can.
///
/// ```no_run
/// use turnwise::{Claude, Driver, Isolated};
///
/// let key = Isolated::api_key(std::env::var("TENANT_KEY")?).home("tenants/acme");
/// let claude = Driver::new(Claude::on_path())?.isolated(key)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Isolated {
    pub(crate) credential: Credential,
    home: Option<PathBuf>,
    pub(crate) extra: Environment,
}

impl Isolated {
    /// With an API key.
    pub fn api_key(key: impl AsRef<str>) -> Self {
        Self::new(Credential::ApiKey(key.as_ref().trim().into()))
    }

    /// With an OAuth access token.
    pub fn oauth_token(token: impl AsRef<str>) -> Self {
        Self::new(Credential::OAuthToken(token.as_ref().trim().into()))
    }

    fn new(credential: Credential) -> Self {
        Self { credential, home: None, extra: Environment::default() }
    }

    /// Keeps the agent's history here. By default its home is temporary, and goes with the last clone of its
    /// driver and the last of its sessions.
    pub fn home(mut self, directory: impl Into<PathBuf>) -> Self {
        self.home = Some(directory.into());
        self
    }

    /// Adds a variable, such as a proxy or a gateway's address.
    pub fn variable(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.extra.set(name, value);
        self
    }

    /// The agent's environment, and the temporary home if one was made.
    pub(crate) fn environment(&self, host: &Environment) -> io::Result<(Environment, Option<Arc<TemporaryHome>>)> {
        use std::os::unix::fs::DirBuilderExt;

        let (home, temporary) = match &self.home {
            Some(named) => {
                std::fs::DirBuilder::new().recursive(true).mode(0o700).create(named)?;
                (named.canonicalize()?, None)
            }
            None => {
                let made = TemporaryHome::create()?;
                (made.path().to_owned(), Some(Arc::new(made)))
            }
        };
        let inherited = host.iter().filter(|(name, _)| ALLOWED.iter().any(|allowed| name == allowed));
        let mut env: Environment = inherited.chain(self.extra.iter()).collect();
        env.set("HOME", home);
        Ok((env, temporary))
    }
}
