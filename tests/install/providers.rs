//! The vendored constructors of the real providers.

use std::{fs, os::unix::fs::symlink};

use turnwise::{
    Claude, Codex, Driver,
    dialects::Provider,
    install::{InstallError, SigningIdentity, Version, default_root},
    messages::ErrorCode,
    testkit::{Act, Cli, FakeAgent, Invocation, Step, Testbed, script},
};

use crate::world::{PIN, World};

#[test]
fn the_three_signing_identities_are_told_apart() {
    let empty = tempfile::tempdir().unwrap();
    let anthropic = Claude::vendored(&empty).tui().signing_identity().to_string();
    assert!(anthropic.starts_with("signed by Anthropic") && anthropic.contains("31DDDE24DDFAB679"), "{anthropic}");
    assert_eq!(Codex::vendored(&empty).exec().signing_identity(), SigningIdentity::PinnedUnsigned);
    assert!(Codex::vendored(&empty).installer().is_none());
    assert_eq!(Claude::on_path().signing_identity(), SigningIdentity::NotVendored);
}

#[test]
fn a_claude_from_npm_is_not_called_signed() {
    let mut world = World::new();
    (world.release.name, world.release.publisher) = ("claude", None);
    world.install_unsigned().unwrap();
    let claude = Claude::vendored_version(&world.root, PIN.parse().unwrap());
    assert_eq!(claude.signing_identity(), SigningIdentity::PinnedUnsigned);
}

#[test]
fn the_embedded_key_is_anthropics_and_refuses_another_makers_release() {
    let world = World::new();
    let claude = Claude::vendored_version(&world.root, PIN.parse().unwrap());
    match claude.installer().unwrap().install_signed(Some(&world.mirror.url), &mut |_| {}) {
        Err(InstallError::Signature { reason, .. }) => assert!(reason.contains("another key"), "{reason}"),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_missing_copy_is_named_with_the_command_that_installs_it() {
    let fault = Driver::new(Claude::vendored_version("no such root", Version::new(2, 0, 1))).unwrap_err();
    assert_eq!(fault.code, ErrorCode::NotInstalled);
    let root = std::path::absolute("no such root").unwrap();
    let command = format!("turnwise install claude --version 2.0.1 --root '{}'", root.display());
    assert!(fault.message.contains(&command), "{fault}");
}

/// How the provider starts its program, with a fake agent in that place.
async fn invocation(bed: &Testbed, provider: impl Provider) -> Invocation {
    let agent = FakeAgent::new([Act::Exit(1)]).unwrap();
    fs::create_dir_all(provider.program().parent().unwrap()).unwrap();
    symlink(agent.program(), provider.program()).unwrap();
    bed.driver(provider).unwrap().run("hi").cwd(bed.project()).await.unwrap_err();
    agent.invocation().unwrap()
}

#[tokio::test]
async fn only_a_vendored_copy_has_its_self_update_turned_off() {
    let bed = Testbed::new().unwrap();
    let claude_is_off = |run: Invocation| run.env.contains_key("DISABLE_AUTOUPDATER");
    assert!(claude_is_off(invocation(&bed, Claude::vendored(bed.tmp())).await));
    assert!(!claude_is_off(invocation(&bed, Claude::at(bed.bin().join("claude"))).await));
    let codex_is_off = |run: Invocation| run.args.iter().any(|arg| arg == "check_for_update_on_startup=false");
    assert!(codex_is_off(invocation(&bed, Codex::vendored(bed.tmp())).await));
    assert!(!codex_is_off(invocation(&bed, Codex::at(bed.bin().join("codex"))).await));
}

#[tokio::test]
async fn the_real_pins_answer_through_every_interface() {
    let (bed, root) = (Testbed::new().unwrap(), default_root().unwrap());
    let (claude, codex) = (Claude::vendored(&root), Codex::vendored(&root));
    assert_eq!(Cli::Claude.install().unwrap(), claude.program());
    assert_eq!(Cli::Codex.install().unwrap(), codex.program());
    for driver in
        [bed.driver(claude.clone().tui()), bed.driver(claude), bed.driver(codex.clone().exec()), bed.driver(codex)]
    {
        let verdict = driver.unwrap().run(script([Step::say("PONG")])).cwd(bed.project()).await.unwrap();
        assert_eq!(verdict.text, "PONG");
    }
}
