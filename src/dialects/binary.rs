//! The program that a built-in provider runs: the user's own, or a vendored copy.

use std::path::PathBuf;
#[cfg(feature = "install")]
use std::{fmt::Debug, sync::Arc};

#[cfg(feature = "install")]
use crate::install::{Installer, Pinner, Release, Vendored, default_root};

#[derive(Clone, Debug)]
pub(super) struct Binary {
    pub(super) program: PathBuf,
    pub(super) install_hint: String,
    /// A copy that updated itself would no longer be the one that was verified.
    pub(super) may_update: bool,
    #[cfg(feature = "install")]
    vendored: Option<Arc<dyn VendoredCopy>>,
}

/// A [`Vendored`] behind a trait object, so that a host which never asks for one links no TLS and no OpenPGP.
/// Each keeper is a copy of the host, and would pay for their tables in memory.
#[cfg(feature = "install")]
trait VendoredCopy: Pinner + Debug + Send + Sync {
    fn installer(&self) -> Option<&dyn Installer>;
}

#[cfg(feature = "install")]
impl VendoredCopy for Vendored {
    fn installer(&self) -> Option<&dyn Installer> {
        Self::installer(self)
    }
}

impl Binary {
    /// The program as a person types it in a shell, after the variable that names a profile's folder.
    pub(crate) fn typed(&self, profile: Option<(&str, &std::path::Path)>) -> String {
        let quoted =
            |path: &std::path::Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
        match profile {
            Some((variable, directory)) => format!("{variable}={} {}", quoted(directory), quoted(&self.program)),
            None => quoted(&self.program),
        }
    }

    pub(super) fn at(program: PathBuf, product: &str) -> Self {
        Self {
            program,
            install_hint: format!("install {product}, or give the path of its binary"),
            may_update: true,
            #[cfg(feature = "install")]
            vendored: None,
        }
    }

    #[cfg(feature = "install")]
    pub(super) fn vendored(vendored: Vendored) -> Self {
        Self {
            program: vendored.program().to_owned(),
            install_hint: format!("install it with `{}`, or through the provider's `pinner()`", vendored.command()),
            may_update: false,
            vendored: Some(Arc::new(vendored)),
        }
    }

    /// The pin under the default root, if it is installed and the user has no copy of their own.
    #[cfg(feature = "install")]
    pub(super) fn in_place_of_missing(release: Release) -> Option<Self> {
        which::which(release.name).err()?;
        let pin = release.pin.clone();
        let vendored = Vendored::new(release, &default_root().ok()?, pin);
        vendored.installed().ok()?.map(|_| Self::vendored(vendored))
    }

    #[cfg(feature = "install")]
    pub(super) fn pinner(&self) -> Option<&dyn Pinner> {
        Some(self.vendored.as_deref()?)
    }

    #[cfg(feature = "install")]
    pub(super) fn installer(&self) -> Option<&dyn Installer> {
        self.vendored.as_ref()?.installer()
    }
}
