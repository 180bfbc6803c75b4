//! Stored sessions on SQLite, with the real CLIs and the scripted model. `postgres.rs` runs `either` on PostgreSQL.

mod either;
#[allow(dead_code, unused_imports, reason = "the proxy's tests use the rest")]
#[path = "../proxy/harness/mod.rs"]
mod harness;
#[allow(dead_code, unused_imports, reason = "the tests on PostgreSQL use the rest")]
mod rig;
mod sqlite_files;

const ENGINE: rig::Engine = rig::Engine::Sqlite;
