//! What is particular to one agent: its defaults, what it loads from a folder, and where it departs from the protocol.

mod defaults;
mod deleting;
mod folders;
mod tasks;
mod turns;

use std::{fs, path::Path};

use turnwise::{
    Acp, Driver,
    testkit::{Cli, Testbed},
};

fn start(cli: Cli, agent: Acp) -> (Testbed, Driver) {
    let bed = Testbed::new().unwrap().with_cli(cli).unwrap();
    let driver = bed.driver(agent).unwrap();
    (bed, driver)
}

fn put(file: impl AsRef<Path>, text: impl ToString) {
    fs::create_dir_all(file.as_ref().parent().unwrap()).unwrap();
    fs::write(file, text.to_string()).unwrap();
}

fn make_repository(bed: &Testbed) {
    assert!(bed.command("git").args(["init", "-q"]).status().unwrap().success());
}
