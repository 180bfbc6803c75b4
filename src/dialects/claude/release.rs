//! How Anthropic releases Claude Code.

use std::path::Path;

use super::Claude;
use crate::{
    dialects::binary::Binary,
    install::{Digest, Package, Platform, Publisher, Release, Signer, Vendored, Version},
};

const PIN: Version = Version::new(2, 1, 358);
const OLDEST: Version = Version::new(2, 1, 345);

impl Claude {
    /// Our own copy of the pinned version under this root, with its self-update off. See [`crate::install`].
    pub fn vendored(root: impl AsRef<Path>) -> Self {
        Self::vendored_version(root, PIN)
    }

    /// The `claude` on the host's `PATH`, or else the copy that `turnwise install` has put under the default root.
    pub fn on_path_or_vendored() -> Self {
        Binary::in_place_of_missing(Self::release()).map_or_else(Self::on_path, Self::running)
    }

    /// A vendored copy at another version, which only a signed source can install.
    pub fn vendored_version(root: impl AsRef<Path>, version: Version) -> Self {
        Self::running(Binary::vendored(Vendored::new(Self::release(), root.as_ref(), version)))
    }

    /// The pin, its digests and Anthropic's release key.
    pub fn release() -> Release {
        let publisher = Publisher {
            signer: Signer {
                name: "Anthropic Claude Code Release Signing <security@anthropic.com>".to_owned(),
                fingerprint: "31DDDE24DDFAB679F42D7BD2BAA929FF1A7ECACE".to_owned(),
            },
            key: include_str!("release-key.asc").to_owned(),
            site: "https://downloads.claude.ai/claude-code-releases".to_owned(),
        };
        Release { name: "claude", pin: PIN, oldest: OLDEST, program: "claude", packages, publisher: Some(publisher) }
    }
}

/// The binary in the npm package is the one in the release manifest, so these are the manifest's checksums.
fn packages(platform: Platform) -> Vec<Package> {
    let sha256 = match platform {
        Platform::DarwinArm64 => "82c0947e258f28cc8531d6d37fb367f06f2731c9bc06368a54038250c34b8d89",
        Platform::DarwinX64 => "eecc86ad5372e942031159798bd6a37d2652a57fc750fabde95469ee72310870",
        Platform::LinuxArm64 => "8e28298e689f84b8fbe66f09ecf9acade601a50383a2bf4631bb33dd1c21c401",
        Platform::LinuxArm64Musl => "a2230d0f55f27861ab333ed08f6ca78b995e67e7834e4de0f19c07c3f909ae96",
        Platform::LinuxX64 => "b4867406bbf4053e627d466a46dde08b509962e4f0cd240deefc08ed440617d5",
        Platform::LinuxX64Musl => "ef4c574a90b1cfe128cd39f4a607567fad10312e130db64057e9a60ed3c4c3ac",
    };
    vec![Package {
        version: PIN,
        spec: format!("@anthropic-ai/claude-code-{platform}@{PIN}"),
        folder: "package".into(),
        digest: Digest::Program(sha256.to_owned()),
    }]
}
