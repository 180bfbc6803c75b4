//! A made-up agent, its publisher and an empty root.

use std::{
    fs,
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use pgp::{
    composed::{DetachedSignature, KeyType, SecretKeyParamsBuilder, SignedPublicKey, SignedSecretKey},
    crypto::hash::HashAlgorithm,
    types::{KeyDetails, Password},
};
use serde_json::json;
use sha2::{Digest as _, Sha256};
use tar::{EntryType, Header};
use tempfile::TempDir;
use turnwise::install::{
    Digest, InstallError, Installed, Package, Pinner, Platform, Publisher, Release, Signer, Source, Vendored, Version,
};

use crate::mirror::{Answer, Mirror};

pub const PIN: &str = "1.2.0";
pub const PROGRAM: &[u8] = b"#!/bin/sh\necho made up\n";

pub struct Key(SignedSecretKey);

impl Key {
    pub fn generate() -> Self {
        let mut params = SecretKeyParamsBuilder::default();
        params.key_type(KeyType::Ed25519).can_sign(true).primary_user_id("Maker".into());
        Self(params.build().unwrap().generate(rand::thread_rng()).unwrap())
    }

    pub fn sign(&self, data: &[u8]) -> Vec<u8> {
        let (random, key) = (rand::thread_rng(), &self.0.primary_key);
        let signature =
            DetachedSignature::sign_binary_data(random, key, &Password::empty(), HashAlgorithm::Sha512, data);
        signature.unwrap().to_armored_bytes(None.into()).unwrap()
    }

    pub fn publisher(&self, site: &str) -> Publisher {
        let signer = Signer { name: "Maker".into(), fingerprint: hex::encode_upper(self.0.fingerprint().as_bytes()) };
        Publisher::new(signer, SignedPublicKey::from(self.0.clone()).to_armored_string(None.into()).unwrap(), site)
    }
}

pub struct World {
    pub mirror: Mirror,
    pub key: Key,
    pub root: PathBuf,
    pub release: Release,
    _folder: TempDir,
}

impl World {
    /// The pin is published.
    pub fn new() -> Self {
        let (mirror, key, folder) = (Mirror::start(), Key::generate(), tempfile::tempdir().unwrap());
        let mut release = unsigned_release();
        release.publisher = Some(key.publisher(&mirror.url));
        let world = Self { mirror, key, root: folder.path().join("root"), release, _folder: folder };
        world.publish(PIN, PIN);
        world.mirror.serve("/agent.tgz", Answer::Whole(good_tarball()));
        world
    }

    /// Serves, as `version`, a signed release whose manifest says `stated`.
    pub fn publish(&self, version: &str, stated: &str) {
        let build = json!({ "binary": "agent", "checksum": sha256(PROGRAM).to_uppercase(), "size": PROGRAM.len() });
        let manifest = json!({ "version": stated, "platforms": { Platform::current().unwrap().to_string(): build } });
        let manifest = manifest.to_string().into_bytes();
        self.mirror.serve(&format!("/{version}/manifest.json.sig"), Answer::Whole(self.key.sign(&manifest)));
        self.mirror.serve(&format!("/{version}/manifest.json"), Answer::Whole(manifest));
        self.mirror.serve(&program_path(version), Answer::Whole(PROGRAM.into()));
    }

    pub fn at(&self, version: &str) -> Vendored {
        Vendored::new(self.release.clone(), &self.root, version.parse().unwrap())
    }

    pub fn install_signed(&self, version: &str) -> Result<Installed, InstallError> {
        self.at(version).installer().unwrap().install_signed(None, &mut |_| {})
    }

    pub fn tarball_url(&self) -> String {
        format!("{}/agent.tgz", self.mirror.url)
    }

    pub fn install_unsigned(&self) -> Result<Installed, InstallError> {
        self.at(PIN).install(&Source::Tarball(self.tarball_url()), &mut |_| {})
    }

    /// What is in the agent's folder, hidden entries included.
    pub fn contents(&self) -> Vec<String> {
        names_in(&self.root.join("agent"))
    }

    /// The error of an install that must also have left nothing behind.
    pub fn refused(&self, result: Result<Installed, InstallError>) -> InstallError {
        let error = result.unwrap_err();
        assert_eq!(self.contents(), [""; 0], "after {error}");
        error
    }
}

pub fn unsigned_release() -> Release {
    let packages = |_| vec![package(Digest::Program(sha256(PROGRAM)))];
    Release::new("agent", PIN.parse().unwrap(), "agent", packages)
}

pub fn package(digest: Digest) -> Package {
    Package::new(Version::parse(PIN).unwrap(), "made-up", "package", digest)
}

pub fn program_path(version: &str) -> String {
    format!("/{version}/{}/agent", Platform::current().unwrap())
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let mut names =
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The name is written raw, since the `tar` crate refuses a bad one.
pub fn header(name: &str, kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_cksum();
    header
}

pub fn file<'a>(name: &str, mode: u32, bytes: &'a [u8]) -> (Header, &'a [u8]) {
    (header(name, EntryType::Regular, mode, bytes.len() as u64), bytes)
}

pub fn tarball(entries: &[(Header, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for (header, bytes) in entries {
        archive.append(header, *bytes).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

pub fn good_tarball() -> Vec<u8> {
    tarball(&[
        file("package/agent", 0o755, PROGRAM),
        file("package/tools/helper", 0o4777, b"helper"),
        file("package/notes", 0o666, b"notes"),
        file("elsewhere/other", 0o644, b"other"),
    ])
}
