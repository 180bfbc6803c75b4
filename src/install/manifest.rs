//! A publisher's signed list of the builds of one release.

use std::collections::BTreeMap;

use pgp::{
    composed::{Deserializable, DetachedSignature, SignedPublicKey},
    crypto::hash::HashAlgorithm::{Sha256, Sha384, Sha512},
    types::KeyDetails,
};
use serde::Deserialize;

use super::{InstallError, Platform, Publisher, Version, fetch};

const LARGEST: u64 = 1 << 20;

#[derive(Deserialize)]
struct Manifest {
    version: String,
    platforms: BTreeMap<String, Build>,
}

#[derive(Deserialize)]
struct Build {
    binary: String,
    checksum: String,
    size: u64,
}

/// A program that the publisher vouches for.
pub(super) struct SignedProgram {
    pub(super) url: String,
    pub(super) sha256: String,
    pub(super) size: u64,
}

/// Nothing in the manifest is read before its signature has been checked.
pub(super) fn signed_program(
    publisher: &Publisher,
    site: &str,
    version: &Version,
) -> Result<SignedProgram, InstallError> {
    let platform = Platform::current()?.to_string();
    let release = format!("{}/{version}", site.trim_end_matches('/'));
    let document = fetch::get(&format!("{release}/manifest.json"))?.into_bytes(LARGEST)?;
    let signature = fetch::get(&format!("{release}/manifest.json.sig"))?.into_bytes(LARGEST)?;
    check_signature(publisher, &document, &signature)
        .map_err(|reason| InstallError::Signature { signer: publisher.signer.clone(), reason: reason.to_string() })?;

    let mut manifest: Manifest =
        serde_json::from_slice(&document).map_err(|error| InstallError::Manifest(error.to_string()))?;
    // An old manifest has a good signature too.
    if manifest.version != version.to_string() {
        return Err(InstallError::WrongVersion { wanted: version.clone(), found: manifest.version });
    }
    let build = manifest.platforms.remove(&platform).ok_or_else(|| InstallError::Platform(platform.clone()))?;
    let url = format!("{release}/{platform}/{}", build.binary);
    Ok(SignedProgram { url, sha256: build.checksum.to_ascii_lowercase(), size: build.size })
}

fn check_signature(publisher: &Publisher, document: &[u8], signature: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
    let key = SignedPublicKey::from_string(&publisher.key)?.0.primary_key;
    if !hex::encode(key.fingerprint().as_bytes()).eq_ignore_ascii_case(&publisher.signer.fingerprint) {
        return Err("the embedded key has another fingerprint".into());
    }
    let (detached, _) =
        DetachedSignature::from_reader_single(signature).map_err(|_| "the signature file is not OpenPGP")?;
    if !matches!(detached.signature.hash_alg(), Some(Sha256 | Sha384 | Sha512)) {
        return Err("the signature's hash is not SHA-256, SHA-384 or SHA-512".into());
    }
    Ok(detached.verify(&key, document).map_err(|_| "another key made the signature, or the manifest has changed")?)
}
