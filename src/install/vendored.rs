//! The one installer, for any agent and either guarantee.

use std::{
    fs,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use sha2::Sha512;

use super::{
    Digest, InstallError, Installed, Installer, Package, Pinner, Platform, Progress, Provenance, Publisher, Release,
    Signer, Source, Stage, Version, archive,
    error::At,
    fetch, manifest,
    store::{Locked, Store, create_private},
    transfer::Stream,
};

/// Several times any agent's size.
const LARGEST_DOWNLOAD: u64 = 1 << 30;

/// One version of one agent under a root folder. A provider returns it as its [`Pinner`].
#[derive(Clone, Debug)]
pub struct Vendored {
    release: Release,
    store: Store,
    version: Version,
    program: PathBuf,
    signed: Option<Box<Signed>>,
}

impl Vendored {
    /// Touches nothing on disk. A relative root is taken from the current directory, now.
    pub fn new(mut release: Release, root: &Path, version: Version) -> Self {
        let store = Store::new(root, release.name);
        let program = store.folder(&version).join(release.program);
        let publisher = release.publisher.take();
        let vendored = Self { release, store, version, program, signed: None };
        let signed = publisher.map(|publisher| Box::new(Signed { vendored: vendored.clone(), publisher }));
        Self { signed, ..vendored }
    }

    /// Present if the release has a publisher.
    pub fn installer(&self) -> Option<&dyn Installer> {
        Some(self.signed.as_deref()?)
    }

    /// The `turnwise` command line that installs it.
    pub(crate) fn command(&self) -> String {
        let root = self.store.root.to_string_lossy();
        let root = shlex::try_quote(&root).unwrap_or_default();
        format!("turnwise install {} --version {} --root {root}", self.release.name, self.version)
    }

    fn describe(&self, version: &Version, provenance: Provenance) -> Installed {
        let program = self.store.folder(version).join(self.release.program);
        Installed { version: version.clone(), program, provenance }
    }

    /// Runs `install` under the lock, unless what is there suffices before or after the wait for it.
    fn ensure(
        &self,
        suffices: impl Fn(&Provenance) -> bool,
        progress: &mut dyn FnMut(Progress),
        install: impl FnOnce(&Locked, &mut dyn FnMut(Progress)) -> Result<Provenance, InstallError>,
    ) -> Result<Installed, InstallError> {
        let present = || self.store.find(&self.version).map(|found| found.filter(&suffices));
        let provenance = match present()? {
            Some(provenance) => provenance,
            None => {
                let locked = self.store.lock(progress)?;
                present()?.map_or_else(|| install(&locked, progress), Ok)?
            }
        };
        Ok(self.describe(&self.version, provenance))
    }

    fn install_package(
        &self,
        package: &Package,
        source: &Source,
        locked: &Locked,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Provenance, InstallError> {
        let (source, tarball) = download(package, source, &locked.scratch()?, progress)?;
        if let Digest::Tarball(expected) = &package.digest {
            let hash =
                Stream::open(&tarball)?.reporting(Stage::Verifying, progress).hash::<Sha512>(LARGEST_DOWNLOAD)?;
            check_digest(expected, &format!("sha512-{}", STANDARD.encode(hash)))?;
        }
        let (staged, program) = (locked.scratch()?, Path::new(self.release.program));
        let files =
            archive::unpack(Stream::open(&tarball)?.reporting(Stage::Unpacking, progress), package, program, &staged)?;
        if let Digest::Program(expected) = &package.digest {
            check_digest(expected, files.get(program).map_or("", |contents| &contents.sha256))?;
        }
        // Once the version is in place, later installs take no lock and so sweep nothing.
        fs::remove_file(&tarball).at(&tarball)?;
        let provenance = Provenance { source, digest: package.digest.clone(), signer: None, files };
        locked.commit(&staged, &self.version, &provenance).map(|()| provenance)
    }

    fn install_from_site(
        &self,
        publisher: &Publisher,
        site: &str,
        locked: &Locked,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Provenance, InstallError> {
        let signed = manifest::signed_program(publisher, site, &self.version)?;
        let (digest, signer) = (Digest::Program(signed.sha256.clone()), Some(publisher.signer.clone()));
        if let Some(present) = self.store.find(&self.version)?
            && present.digest == digest
            && present.is_intact(&self.store.folder(&self.version), progress)?
        {
            let provenance = Provenance { signer, ..present };
            return locked.amend(&self.version, &provenance).map(|()| provenance);
        }
        let staged = locked.scratch()?;
        let path = staged.join(self.release.program);
        create_private(path.parent().unwrap_or(&staged))?;
        let download = fetch::get(&signed.url)?.reporting(Stage::Downloading, progress);
        let source = download.origin.clone();
        let contents = download.save(&path, true, signed.size.min(LARGEST_DOWNLOAD))?;
        check_digest(&signed.sha256, &contents.sha256)?;
        let provenance = Provenance { source, digest, signer, files: [(self.release.program.into(), contents)].into() };
        locked.commit(&staged, &self.version, &provenance).map(|()| provenance)
    }
}

impl Pinner for Vendored {
    fn program(&self) -> &Path {
        &self.program
    }

    fn version(&self) -> &Version {
        &self.version
    }

    fn install(&self, source: &Source, progress: &mut dyn FnMut(Progress)) -> Result<Installed, InstallError> {
        let mut packages = (self.release.packages)(Platform::current()?).into_iter();
        let package = packages
            .find(|package| package.version == self.version)
            .ok_or_else(|| InstallError::NoDigest { version: self.version.clone(), pin: self.release.pin.clone() })?;
        self.ensure(
            |present| present.digest == package.digest,
            progress,
            |locked, progress| self.install_package(&package, source, locked, progress),
        )
    }

    fn installed(&self) -> Result<Option<Installed>, InstallError> {
        Ok(self.store.find(&self.version)?.map(|provenance| self.describe(&self.version, provenance)))
    }

    fn verify(&self) -> Result<Installed, InstallError> {
        let folder = self.store.folder(&self.version);
        match self.installed()? {
            Some(installed) if installed.provenance.is_intact(&folder, &mut |_| {})? => Ok(installed),
            _ => Err(InstallError::Damaged(folder)),
        }
    }

    fn list(&self) -> Result<Vec<Installed>, InstallError> {
        let mut complete = Vec::new();
        for version in self.store.versions()? {
            complete.extend(self.store.find(&version)?.map(|provenance| self.describe(&version, provenance)));
        }
        Ok(complete)
    }

    fn prune(&self, keep: usize) -> Result<Vec<Version>, InstallError> {
        let locked = self.store.lock(&mut |_| {})?;
        let mut spared = Vec::from_iter(self.list()?.into_iter().take(keep).map(|installed| installed.version));
        spared.extend([self.release.pin.clone(), self.version.clone()]);
        let mut removed = self.store.versions()?;
        removed.retain(|version| !spared.contains(version));
        removed.iter().try_for_each(|version| locked.remove(version))?;
        Ok(removed)
    }
}

/// A version together with the publisher who must have signed it.
#[derive(Clone, Debug)]
struct Signed {
    vendored: Vendored,
    publisher: Publisher,
}

impl Installer for Signed {
    fn signer(&self) -> &Signer {
        &self.publisher.signer
    }

    fn install_signed(
        &self,
        mirror: Option<&str>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Installed, InstallError> {
        let Self { vendored, publisher } = self;
        vendored.ensure(
            |present| present.signer.as_ref() == Some(&publisher.signer),
            progress,
            |locked, progress| {
                vendored.install_from_site(publisher, mirror.unwrap_or(&publisher.site), locked, progress)
            },
        )
    }
}

/// Gets the tarball into an empty folder. Returns its origin and its path.
fn download(
    package: &Package,
    source: &Source,
    folder: &Path,
    progress: &mut dyn FnMut(Progress),
) -> Result<(String, PathBuf), InstallError> {
    progress(Stage::Downloading.into());
    match source {
        Source::Npm => fetch::npm_pack(&package.spec, folder),
        Source::Tarball(url) => {
            let download = fetch::get(url)?.reporting(Stage::Downloading, progress);
            let (origin, path) = (download.origin.clone(), folder.join("package.tgz"));
            download.save(&path, false, LARGEST_DOWNLOAD).map(|_| (origin, path))
        }
    }
}

fn check_digest(expected: &str, found: &str) -> Result<(), InstallError> {
    match found == expected {
        true => Ok(()),
        false => Err(InstallError::WrongDigest { expected: expected.to_owned(), found: found.to_owned() }),
    }
}
