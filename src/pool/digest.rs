//! Names for credentials and servers that hold no secret.

use std::{ffi::OsStr, path::Path};

use sha2::{Digest as _, Sha256};

use crate::{actors::agent::process::ProcessSpec, dialects::Connection, driver::Driver};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Digest(pub(super) [u8; 32]);

impl Digest {
    /// The given credential, or else whatever decides which login the agent finds.
    pub(super) fn of_credential(driver: &Driver, process: &ProcessSpec) -> Self {
        let provider = driver.provider();
        let variables = provider.credential_variables();
        let ambient = variables.iter().chain(&["HOME"]).map(|name| process.launch.env.get(name).unwrap_or_default());
        let parts = secret(driver).map_or_else(|| ambient.collect(), |secret| vec![secret]);
        Self::of(parts.into_iter().chain([provider.name().as_ref()]))
    }

    /// The binary, its arguments, its environment, which names its profile, the credential and its lock.
    pub(super) fn of_server(
        driver: &Driver,
        ProcessSpec { program, launch, .. }: &ProcessSpec,
        lock: Option<&Path>,
    ) -> Self {
        let lock = lock.map(Path::as_os_str).unwrap_or_default();
        let env = launch.env.iter().flat_map(|(name, value)| [name, value]);
        let parts = launch.args.iter().chain(env).map(AsRef::as_ref);
        Self::of(parts.chain([program.as_ref(), secret(driver).unwrap_or_default(), lock]))
    }

    /// All that a driver decides: the binary and its interface, the credential, the environment and the profile.
    pub(super) fn of_driver(driver: &Driver, ProcessSpec { program, launch, .. }: &ProcessSpec) -> Self {
        let interface = if launch.connection == Connection::Pipes { "pipes" } else { "terminal" };
        let profile = launch.conversation_lock.as_ref().map(|lock| lock.profile.as_os_str()).unwrap_or_default();
        let env = driver.environment().iter().flat_map(|(name, value)| [name.as_os_str(), value]);
        Self::of(env.chain([program.as_ref(), interface.as_ref(), secret(driver).unwrap_or_default(), profile]))
    }

    fn of<'a>(parts: impl Iterator<Item = &'a OsStr>) -> Self {
        let hash = parts.fold(Sha256::new(), |hash, part| hash.chain_update(part.as_encoded_bytes()).chain_update([0]));
        Self(hash.finalize().into())
    }
}

fn secret(driver: &Driver) -> Option<&OsStr> {
    Some(driver.credential()?.expose().as_ref())
}
