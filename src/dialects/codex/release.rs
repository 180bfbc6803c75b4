//! How OpenAI releases Codex.

use std::path::Path;

use super::Codex;
use crate::{
    dialects::binary::Binary,
    install::{Digest, Package, Platform, Release, Vendored, Version},
};

const PIN: Version = Version::new(0, 177, 4);
const OLDEST: Version = Version::new(0, 172, 0);

impl Codex {
    /// Our own copy of the pinned version under this root, with its self-update off. See [`crate::install`].
    pub fn vendored(root: impl AsRef<Path>) -> Self {
        Self::vendored_version(root, PIN)
    }

    /// The `codex` on the host's `PATH`, or else the copy that `turnwise install` has put under the default root.
    pub fn on_path_or_vendored() -> Self {
        Binary::in_place_of_missing(Self::release()).map_or_else(Self::on_path, Self::running)
    }

    /// A vendored copy at another version. Only the pin can be installed, so this serves a copy that an earlier pin left.
    pub fn vendored_version(root: impl AsRef<Path>, version: Version) -> Self {
        Self::running(Binary::vendored(Vendored::new(Self::release(), root.as_ref(), version)))
    }

    /// The pin and its digests. We check no signature of Codex.
    pub fn release() -> Release {
        Release { name: "codex", pin: PIN, oldest: OLDEST, program: "bin/codex", packages, publisher: None }
    }
}

/// The whole folder is kept: Codex runs its tools and its sandbox through the programs beside it.
/// Its Linux builds are static, so one serves both C libraries.
fn packages(platform: Platform) -> Vec<Package> {
    let (suffix, target, integrity) = match platform {
        Platform::DarwinArm64 => (
            "darwin-arm64",
            "aarch64-apple-darwin",
            "sha512-3oTLmYi96o82dAFaxdxj0k1csY1Jw4if54aIrYUB1rE5UWNPv/mLzCQW9R4HjsVkuAOn4PUltYc41IJMDBh/9Q==",
        ),
        Platform::DarwinX64 => (
            "darwin-x64",
            "x86_64-apple-darwin",
            "sha512-bOV0V5q7fUYrZngA2WTbhifGigA1OR4ihub5oBkiokG8uBtoeBoZm7cg4icYQPhqpcB/tuR2doKMa9xZKSFpuQ==",
        ),
        Platform::LinuxArm64 | Platform::LinuxArm64Musl => (
            "linux-arm64",
            "aarch64-unknown-linux-musl",
            "sha512-vjnkpPe0ZsQRgJSin3gjQ7pxkwXwjNKl6JCVna1aATurelz76ezktRGvjhkZY+T8GK/bGsjFiBgVAtOXt1nM1Q==",
        ),
        Platform::LinuxX64 | Platform::LinuxX64Musl => (
            "linux-x64",
            "x86_64-unknown-linux-musl",
            "sha512-DRvCCqRt4krDATyxcEYVHHniCshGkSlDOAyZXp0APe1y9F3ZFlDnNKZSnGVtQVUPhjR/h5t4GeT8jCp/kUnfFw==",
        ),
    };
    vec![Package {
        version: PIN,
        spec: format!("@openai/codex@{PIN}-{suffix}"),
        folder: Path::new("package/vendor").join(target),
        digest: Digest::Tarball(integrity.to_owned()),
    }]
}
