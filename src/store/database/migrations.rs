//! The schema is a stored format. Each version is one file, and a store is brought forward one version at a time.

use sqlx::Row;

use super::{Database, Result};
use crate::messages::{ErrorCode, Fault};

const MIGRATIONS: [&str; 3] = [include_str!("0001.sql"), include_str!("0002.sql"), include_str!("0003.sql")];

/// It holds a lock throughout, so of two processes that start at once one migrates, and the other finds that done.
pub(super) async fn apply(database: &Database) -> Result<()> {
    let mut transaction = database.begin().await?;
    let first = "{lock_schema} CREATE TABLE IF NOT EXISTS turnwise_schema (version BIGINT PRIMARY KEY)";
    transaction.connection.run(database.engine.spell(first)).await?;
    let versions =
        transaction.fetch(database.query("SELECT version FROM turnwise_schema ORDER BY version DESC")).await?;
    let found: i64 = versions.first().map_or(Ok(0), |row| row.try_get(0))?;
    let known = MIGRATIONS.len() as i64;
    if found > known {
        let message = format!(
            "the store has schema version {found}, which is newer than version {known} of Turnwise {}; upgrade Turnwise",
            env!("CARGO_PKG_VERSION")
        );
        return Err(Fault::new(ErrorCode::Store, message).into());
    }
    for (version, statements) in (1_i64..).zip(MIGRATIONS).filter(|(version, _)| *version > found) {
        transaction.connection.run(database.engine.spell(statements)).await?;
        transaction.fetch(database.query("INSERT INTO turnwise_schema VALUES ($1)").bind(version)).await?;
    }
    transaction.commit().await
}
