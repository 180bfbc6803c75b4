//! The two ways to the network: HTTP, and the user's `npm`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use ureq::{
    Agent,
    http::Uri,
    tls::{RootCerts, TlsConfig},
};

use super::{InstallError, download::Download, error::At, proxy, transfer::Stream};
use crate::env::Environment;

/// A slow download may take as long as it needs, but a silent one must not hold the lock for ever.
const SILENCE: Option<Duration> = Some(Duration::from_secs(60));

/// Starts a download, with the system's certificates and the environment's proxy.
pub(super) fn get(url: &str) -> Result<Stream<'static>, InstallError> {
    let uri = url.parse::<Uri>().map_err(|error| InstallError::unreadable("the URL", error))?;
    let origin = without_credentials(&uri)
        .ok_or_else(|| InstallError::unreadable("the URL", "it must start with https:// or http://"))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly with only a C compiler")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy::for_url(&uri, &Environment::ambient())?)
        .http_status_as_error(false)
        .timeout_connect(SILENCE)
        .timeout_per_read(SILENCE);
    let download =
        Download::start(config.build().new_agent(), uri).map_err(|error| InstallError::unreadable(&origin, error))?;
    Ok(Stream { origin, length: download.length(), reader: Box::new(download) })
}

/// A mirror's URL may hold a password or a token, which belongs in no error or record.
fn without_credentials(uri: &Uri) -> Option<String> {
    let scheme = uri.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
    let host_and_port = uri.authority()?.as_str().rsplit('@').next()?;
    Some(format!("{scheme}://{host_and_port}{}", uri.path()))
}

/// Fetches a package's tarball into an empty folder. Returns the command and the file.
pub(super) fn npm_pack(spec: &str, folder: &Path) -> Result<(String, PathBuf), InstallError> {
    let origin = format!("npm pack {spec}");
    let failure = |reason: &str| InstallError::unreadable(&origin, reason);
    let output = Command::new("npm")
        .args(["pack", "--ignore-scripts", "--loglevel=error", "--pack-destination=.", spec])
        .current_dir(folder)
        .output()
        .map_err(|error| failure(&format!("npm does not start ({error}); install it, or give a URL")))?;
    if !output.status.success() {
        return Err(failure(&format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim())));
    }
    let mut files = fs::read_dir(folder).at(folder)?.flatten().map(|entry| entry.path());
    let tarball = files.find(|path| path.extension().is_some_and(|extension| extension == "tgz"));
    let tarball = tarball.ok_or_else(|| failure("it wrote no tarball"))?;
    Ok((origin, tarball))
}
