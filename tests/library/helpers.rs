//! Which program runs the keeper, the hooks and the editor. The Claude TUI needs all three.

use std::{env, fs, process::Command};

use rustix::{
    process::{DumpableBehavior, set_dumpable_behavior},
    thread::{CapabilitySet, remove_capability_from_bounding_set},
};
use tokio_test::block_on;
use turnwise::{
    Claude, Driver, Fault, Outcome,
    testkit::{Cli, Testbed},
};

async fn ping(testbed: &Testbed, driver: Driver) -> Result<(), Fault> {
    let (session, _) = driver.session().cwd(testbed.project()).open().await?;
    let end = session.submit("Reply with exactly: PONG").await?.await?;
    assert_eq!(end.outcome, Outcome::Success, "{end:?}");
    session.finish().await
}

#[test]
fn a_named_program_takes_every_role() {
    let testbed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap();
    let roles = testbed.home().join("roles");
    let turnwise = env!("CARGO_BIN_EXE_turnwise");
    let body = format!(r#"echo "$TURNWISE_HELPER" >>{}; exec {turnwise} "$@""#, roles.display());
    let helper = testbed.add_script("helper", &body).unwrap();
    block_on(ping(&testbed, testbed.driver(Claude::on_path().tui()).unwrap().helper_program(helper))).unwrap();

    let roles = fs::read_to_string(roles).unwrap();
    assert!(["keeper", "hook:", "editor:"].iter().all(|role| roles.contains(role)), "{roles}");
}

#[test]
fn a_missing_program_is_named() {
    let testbed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap();
    let driver = testbed.driver(Claude::on_path()).unwrap().helper_program("/no/such/helper");
    let fault = block_on(ping(&testbed, driver)).unwrap_err();
    assert!(fault.message.contains("/no/such/helper"), "{fault}");
}

/// Dropping root closes a process's folder in `/proc` to others. This does the same for any user.
#[test]
fn a_host_that_others_may_not_inspect_needs_no_named_program() {
    const IN_OWN_PROCESS: &str = "IN_OWN_PROCESS";
    if env::var_os(IN_OWN_PROCESS).is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut command = Command::new(env::current_exe().unwrap());
        let output = command.args(["--exact", &name]).env(IN_OWN_PROCESS, "1").output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        return assert!(said.contains("1 passed"), "{said}");
    }
    let testbed = Testbed::new().unwrap().with_cli(Cli::Claude).unwrap();
    // Only root has this right to lose.
    _ = remove_capability_from_bounding_set(CapabilitySet::SYS_PTRACE);
    set_dumpable_behavior(DumpableBehavior::NotDumpable).unwrap();
    block_on(ping(&testbed, testbed.driver(Claude::on_path().tui()).unwrap())).unwrap();
}
