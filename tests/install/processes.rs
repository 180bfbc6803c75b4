//! Installs in other processes. Each test runs a second copy of itself as the other installer.

use std::{
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

use turnwise::install::{Pinner, Source, Stage, Vendored};

use crate::{
    mirror::Answer,
    world::{PIN, World, good_tarball, names_in, unsigned_release},
};

const ROOT: &str = "OTHER_INSTALLER_ROOT";
const URL: &str = "OTHER_INSTALLER_URL";

/// In the second copy this installs. In the first it runs the test, once the second is half way through its download.
fn beside_another_installer(test: impl FnOnce(&World, Child, mpsc::Sender<()>)) {
    if let (Ok(root), Ok(url)) = (env::var(ROOT), env::var(URL)) {
        let vendored = Vendored::new(unsigned_release(), Path::new(&root), PIN.parse().unwrap());
        vendored.install(&Source::Tarball(url), &mut |it| eprintln!("{}", it.done)).unwrap();
        return;
    }
    let (world, (gate, held)) = (World::new(), mpsc::channel());
    world.mirror.serve("/agent.tgz", Answer::Held(good_tarball(), held));
    let mut other = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", thread::current().name().unwrap()])
        .env(ROOT, &world.root)
        .env(URL, world.tarball_url())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut counts = BufReader::new(other.stderr.take().unwrap()).lines().map(|line| line.unwrap().parse().unwrap());
    assert!(counts.any(|done: u64| done > 0));
    test(&world, other, gate);
}

#[test]
fn two_processes_share_one_download() {
    beside_another_installer(|world, mut other, gate| {
        let mut gate = Some(gate);
        let installed = world.at(PIN).install(&Source::Tarball(world.tarball_url()), &mut |progress| {
            assert_eq!(progress.stage, Stage::Waiting);
            gate = None;
        });
        assert!(other.wait().unwrap().success());
        assert_eq!(installed.unwrap(), world.at(PIN).verify().unwrap());
        assert_eq!(world.mirror.requests_for("/agent.tgz"), 1);
    });
}

#[test]
fn a_killed_install_leaves_no_version_and_the_next_sweeps_its_debris() {
    beside_another_installer(|world, mut other, _gate| {
        other.kill().unwrap();
        other.wait().unwrap();
        assert_eq!(world.contents(), [".staging"]);
        assert_eq!(names_in(&world.root.join("agent/.staging")).len(), 1);

        world.mirror.serve("/agent.tgz", Answer::Whole(good_tarball()));
        assert_eq!(world.install_unsigned().unwrap(), world.at(PIN).verify().unwrap());
        assert_eq!(world.contents(), [PIN]);
    });
}
