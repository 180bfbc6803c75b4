//! `cargo bench [-- NAME ...]`: ours beside the peers and the bare CLIs, interleaved, against a scripted model.
//! Linux only. docs/performance.md holds the figures.

mod acp;
mod bare;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/store/rig/cluster.rs"]
mod cluster;
mod databases;
mod fake;
mod figures;
mod hosts;
mod peers;
mod pool;
mod procfs;
mod store;
mod streams;
mod wide;

use hosts::Rig;

type Scenario = (&'static str, fn(&Rig));

fn main() {
    let args = Vec::from_iter(std::env::args().skip(1).filter(|arg| arg != "--bench"));
    match args.split_first() {
        Some((role, rest)) if role == fake::ROLE => return fake::main(rest),
        Some((role, rest)) if role == pool::ROLE => return pool::hold_sessions(rest),
        _ => {}
    }
    let scenarios =
        [peers::SCENARIOS, streams::SCENARIOS, acp::SCENARIOS, pool::SCENARIOS, store::SCENARIOS, wide::SCENARIOS]
            .concat();
    let names = Vec::from_iter(scenarios.iter().map(|(name, _)| *name));
    assert!(args.iter().all(|arg| names.contains(&arg.as_str())), "the scenarios are {names:?}");
    let rig = Rig::new();
    for (name, scenario) in
        scenarios.into_iter().filter(|(name, _)| args.is_empty() || args.contains(&name.to_string()))
    {
        println!("\n{name}");
        scenario(&rig);
    }
}
