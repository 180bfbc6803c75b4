//! The root: its safety, and what is kept in it.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use turnwise::install::{InstallError, Pinner};

use crate::world::{PIN, PROGRAM, World, names_in};

#[test]
fn a_folder_that_others_can_write_is_refused_even_with_an_install_in_it() {
    for (folder, mode) in [("", 0o707), ("agent", 0o770), ("agent/1.2.0", 0o777)] {
        let world = World::new();
        world.install_unsigned().unwrap();
        fs::set_permissions(world.root.join(folder), Permissions::from_mode(mode)).unwrap();
        assert!(matches!(world.install_unsigned(), Err(InstallError::UnsafeFolder { .. })), "{folder}");
        assert!(matches!(world.at(PIN).list(), Err(InstallError::UnsafeFolder { .. })), "{folder}");
    }
}

#[test]
fn a_symlinked_root_is_refused_with_or_without_a_trailing_slash() {
    let (mut world, target) = (World::new(), tempfile::tempdir().unwrap());
    symlink(&target, &world.root).unwrap();
    for root in [world.root.clone(), world.root.join("")] {
        world.root = root;
        assert!(world.install_signed(PIN).unwrap_err().to_string().contains("symbolic link"));
    }
    assert_eq!(names_in(target.path()), [""; 0]);
}

#[test]
fn a_broken_install_is_replaced() {
    let world = World::new();
    let program = world.install_unsigned().unwrap().program;
    fs::write(&program, "cut").unwrap();
    assert_eq!(world.at(PIN).installed().unwrap(), None);
    world.install_unsigned().unwrap();
    assert_eq!(fs::read(program).unwrap(), PROGRAM);
    assert_eq!(world.contents(), [PIN]);
}

#[test]
fn list_is_newest_first_and_prune_spares_the_newest_the_pin_and_the_version_in_use() {
    let world = World::new();
    assert_eq!(world.at(PIN).list().unwrap(), []);
    for version in ["1.9.0", PIN, "1.10.0", "1.0.0", "1.1.0"] {
        world.publish(version, version);
        world.install_signed(version).unwrap();
    }
    for stray in ["agent/3.0.0", "agent/notes"] {
        fs::create_dir(world.root.join(stray)).unwrap();
    }
    let listed = Vec::from_iter(world.at(PIN).list().unwrap().iter().map(|it| it.version.to_string()));
    assert_eq!(listed, ["1.10.0", "1.9.0", PIN, "1.1.0", "1.0.0"]);

    let removed = Vec::from_iter(world.at("1.0.0").prune(1).unwrap().iter().map(ToString::to_string));
    assert_eq!(removed, ["3.0.0", "1.9.0", "1.1.0"]);
    assert_eq!(world.contents(), ["1.0.0", "1.10.0", PIN, "notes"]);
}
