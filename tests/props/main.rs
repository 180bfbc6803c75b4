//! The protocol's invariants, as properties of the pure tracker and of the wire's types. The seed is fixed, so a run is repeatable;
//! `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.

mod batches;
mod chaos;
mod histories;
mod session;
mod succession;
mod wire;

use proptest::test_runner::{Config, RngSeed};

fn config() -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    match config.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(7501), cases: 400, ..config },
        RngSeed::Fixed(_) => config,
    }
}
