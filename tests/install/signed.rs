//! Installs that rest on a publisher's signature.

use std::fs;

use turnwise::install::{InstallError, Pinner, Progress, Stage};

use crate::{
    mirror::Answer,
    world::{Key, PIN, PROGRAM, World, program_path},
};

const MANIFEST: &str = "/1.2.0/manifest.json";
const SIGNATURE: &str = "/1.2.0/manifest.json.sig";

#[test]
fn any_signed_version_installs_once_with_its_provenance_and_progress() {
    let world = World::new();
    world.publish("2.0.0", "2.0.0");
    let (vendored, mut last) = (world.at("2.0.0"), None);
    let installer = vendored.installer().unwrap();
    let mirror = world.mirror.url.replace("://", "://user:secret@") + "/";
    let installed = installer.install_signed(Some(&mirror), &mut |progress| last = Some(progress)).unwrap();

    assert_eq!(installed.program, world.root.join("agent/2.0.0/agent"));
    assert_eq!(fs::read(&installed.program).unwrap(), PROGRAM);
    assert_eq!(installed.provenance.signer.as_ref(), Some(installer.signer()));
    assert_eq!(installed.provenance.source, world.mirror.url.clone() + &program_path("2.0.0"));
    let size = PROGRAM.len() as u64;
    let Progress { stage, done, total, .. } = last.unwrap();
    assert_eq!((stage, done, total), (Stage::Downloading, size, Some(size)));
    assert_eq!(world.install_signed("2.0.0").unwrap(), installed);
    assert_eq!(world.mirror.requests_for("/2.0.0/manifest.json"), 1);
}

#[test]
fn a_manifest_without_the_publishers_signature_is_refused_before_any_download() {
    let spoilers: [fn(&World); 4] = [
        |world| world.mirror.serve(SIGNATURE, Answer::Whole(b"not a signature".into())),
        |world| world.mirror.serve(SIGNATURE, Answer::Whole(Vec::new())),
        |world| world.mirror.serve(MANIFEST, Answer::Whole(b"{}".into())),
        |world| {
            world.mirror.serve(MANIFEST, Answer::Whole(b"{}".into()));
            world.mirror.serve(SIGNATURE, Answer::Whole(Key::generate().sign(b"{}")));
        },
    ];
    for spoil in spoilers {
        let world = World::new();
        spoil(&world);
        let error = world.refused(world.install_signed(PIN));
        assert!(matches!(error, InstallError::Signature { .. }), "{error}");
        assert_eq!(world.mirror.requests_for(&program_path(PIN)), 0);
    }
}

#[test]
fn a_key_with_another_fingerprint_is_refused() {
    let mut world = World::new();
    world.release.publisher.as_mut().unwrap().signer = Key::generate().publisher("").signer;
    assert!(world.refused(world.install_signed(PIN)).to_string().contains("another fingerprint"));
}

#[test]
fn an_old_release_cannot_be_replayed_as_a_new_one() {
    let world = World::new();
    world.publish("2.0.0", PIN);
    assert!(matches!(world.refused(world.install_signed("2.0.0")), InstallError::WrongVersion { .. }));
}

#[test]
fn bytes_other_than_the_signed_ones_are_refused() {
    for (path, answer, complaint) in [
        (program_path(PIN), Answer::Whole(PROGRAM.to_ascii_uppercase()), "digest"),
        (program_path(PIN), Answer::Truncated(PROGRAM.into()), "cannot read"),
        (program_path(PIN), Answer::Whole(PROGRAM.repeat(2)), "larger than"),
        (program_path(PIN), Answer::Unannounced(PROGRAM.repeat(2)), "larger than"),
        (MANIFEST.into(), Answer::Unannounced(vec![b' '; 2 << 20]), "larger than"),
    ] {
        let world = World::new();
        world.mirror.serve(&path, answer);
        let error = world.refused(world.install_signed(PIN)).to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn an_unsigned_copy_counts_as_signed_only_once_the_signature_is_checked() {
    let world = World::new();
    world.install_unsigned().unwrap();
    world.mirror.serve(SIGNATURE, Answer::Whole(world.key.sign(b"something else")));
    assert!(matches!(world.install_signed(PIN), Err(InstallError::Signature { .. })));
    assert_eq!(world.at(PIN).installed().unwrap().unwrap().provenance.signer, None);

    world.publish(PIN, PIN);
    let signed = world.install_signed(PIN).unwrap();
    assert!(signed.provenance.signer.is_some());
    assert_eq!(world.mirror.requests_for(&program_path(PIN)), 0);
    assert_eq!(world.install_unsigned().unwrap(), signed);
}

#[test]
fn an_unsigned_copy_that_has_changed_is_replaced_by_a_signed_install() {
    let world = World::new();
    let program = world.install_unsigned().unwrap().program;
    fs::write(&program, PROGRAM.to_ascii_uppercase()).unwrap();
    assert!(matches!(world.at(PIN).verify(), Err(InstallError::Damaged(_))));
    let signed = world.install_signed(PIN).unwrap();
    assert_eq!(fs::read(program).unwrap(), PROGRAM);
    assert_eq!(world.at(PIN).verify().unwrap(), signed);
}
