//! Installs that rest on a committed digest.

use std::os::unix::fs::PermissionsExt;

use base64::{Engine, engine::general_purpose::STANDARD};
use sha2::{Digest as _, Sha512};
use tar::EntryType;
use turnwise::install::{Digest, InstallError, Pinner, Source};

use crate::{
    mirror::Answer,
    world::{PIN, PROGRAM, World, file, good_tarball, header, names_in, package, tarball},
};

fn pinned_by_tarball() -> World {
    let mut world = World::new();
    world.release.packages =
        |_| vec![package(Digest::Tarball(format!("sha512-{}", STANDARD.encode(Sha512::digest(good_tarball())))))];
    world
}

#[test]
fn a_tarballs_digest_installs_the_whole_folder_for_this_user_alone() {
    let world = pinned_by_tarball();
    let provenance = world.install_unsigned().unwrap().provenance;
    assert_eq!((provenance.source, provenance.signer), (world.tarball_url(), None));
    let folder = world.root.join("agent").join(PIN);
    assert_eq!(names_in(&folder), ["agent", "notes", "provenance.json", "tools"]);
    let mode = |name| folder.join(name).metadata().unwrap().permissions().mode() & 0o7777;
    assert_eq!([".", "agent", "notes", "tools", "tools/helper"].map(mode), [0o700, 0o700, 0o600, 0o700, 0o700]);
}

#[test]
fn a_programs_digest_installs_the_program_alone() {
    let world = World::new();
    let installed = world.install_unsigned().unwrap();
    assert_eq!(names_in(installed.program.parent().unwrap()), ["agent", "provenance.json"]);
}

#[test]
fn other_bytes_are_refused_under_either_digest() {
    for world in [World::new(), pinned_by_tarball()] {
        world.mirror.serve("/agent.tgz", Answer::Whole(tarball(&[file("package/agent", 0o755, b"other")])));
        assert!(matches!(world.refused(world.install_unsigned()), InstallError::WrongDigest { .. }));
    }
}

#[test]
fn an_unsigned_source_installs_no_version_without_a_digest() {
    let world = World::new();
    let result = world.at("2.0.0").install(&Source::Tarball(world.tarball_url()), &mut |_| {});
    assert!(matches!(result, Err(InstallError::NoDigest { .. })));
}

#[test]
fn a_bad_entry_spoils_the_whole_tarball() {
    let world = World::new();
    let outside = world.root.join("outside");
    let empty = |name: &str, kind| header(name, kind, 0o644, 0);
    for (entry, complaint) in [
        (empty("package/../../../../outside", EntryType::Regular), "leads out"),
        (empty(outside.to_str().unwrap(), EntryType::Regular), "leads out"),
        (empty("package/link", EntryType::Symlink), "is a link"),
        (empty("package/link", EntryType::Link), "is a link"),
        (empty("package/pipe", EntryType::Fifo), "special file"),
        (empty("package/agent", EntryType::Regular), "twice"),
        (header("package/huge", EntryType::Regular, 0o644, 3 << 30), "larger than"),
    ] {
        world
            .mirror
            .serve("/agent.tgz", Answer::Whole(tarball(&[file("package/agent", 0o755, PROGRAM), (entry, b"")])));
        let error = world.refused(world.install_unsigned()).to_string();
        assert!(error.contains(complaint), "{error}");
        assert!(!outside.exists());
    }
}

#[test]
fn a_tarball_that_is_broken_or_lacks_the_program_is_refused() {
    let world = World::new();
    let cut = good_tarball()[..540].to_vec();
    for (bytes, complaint) in [(tarball(&[]), "is missing"), (b"<html>".into(), "cannot read"), (cut, "cannot read")] {
        world.mirror.serve("/agent.tgz", Answer::Whole(bytes));
        let error = world.refused(world.install_unsigned()).to_string();
        assert!(error.contains(complaint), "{error}");
    }
}
