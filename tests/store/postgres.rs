//! Stored sessions on throwaway clusters of PostgreSQL: `cargo test --test postgres`.

mod either;
#[allow(dead_code, unused_imports, reason = "the proxy's tests use the rest")]
#[path = "../proxy/harness/mod.rs"]
mod harness;
#[allow(dead_code, unused_imports, reason = "the tests on SQLite use the rest")]
mod rig;
mod server;

const ENGINE: rig::Engine = rig::Engine::Postgres;
