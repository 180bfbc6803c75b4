//! Proxies, and a network that fails now and then.

use std::net::TcpListener;

use turnwise::testkit::Testbed;

use crate::{
    mirror::{Answer, Mirror},
    world::{PIN, PROGRAM, World, program_path},
};

fn then(first: Answer, next: Answer) -> Answer {
    Answer::Then(Box::new(first), Box::new(next))
}

#[test]
fn a_failure_that_passes_does_not_end_an_install() {
    let whole = || Answer::Whole(PROGRAM.into());
    let truncated = || Answer::Truncated(PROGRAM.into());
    for answers in [
        then(Answer::Status(503), whole()),
        then(Answer::Status(429), whole()),
        then(truncated(), whole()),
        then(truncated(), Answer::Ranged(PROGRAM.into())),
    ] {
        let world = World::new();
        world.mirror.serve(&program_path(PIN), answers);
        let installed = world.install_signed(PIN).unwrap();
        assert_eq!(std::fs::read(installed.program).unwrap(), PROGRAM);
        assert_eq!(world.mirror.requests_for(&program_path(PIN)), 2);
    }
}

#[test]
fn a_refusal_is_not_tried_again_and_an_outage_only_a_few_times() {
    let outage = (0..9).fold(Answer::Status(503), |rest, _| then(Answer::Status(503), rest));
    for (answers, requests) in [(Answer::Status(403), 1), (outage, 4)] {
        let world = World::new();
        world.mirror.serve(&program_path(PIN), answers);
        assert!(world.refused(world.install_signed(PIN)).to_string().contains("HTTP"));
        assert_eq!(world.mirror.requests_for(&program_path(PIN)), requests);
    }
}

#[test]
fn the_schemes_own_proxy_is_used_although_all_proxy_is_socks() {
    let bed = Testbed::new().unwrap();
    let proxy = Mirror::start();
    proxy.serve("/a.tgz", Answer::Whole(b"made up".into()));
    let socks = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = bed.command(env!("CARGO_BIN_EXE_turnwise"));
    command.args(["install", "codex", "--from", "http://mirror.invalid/a.tgz"]);
    command.env("http_proxy", &proxy.url).env("all_proxy", format!("socks5h://{}", socks.local_addr().unwrap()));

    let said = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(said.contains("digest"), "{said}");
    assert_eq!(proxy.requests_for("/a.tgz"), 1);
}
