//! The table of copies: which disks hold files of which sessions, so that a deletion reaches them all.

use sqlx::Row;

use crate::store::database::{Database, Result};

pub(in crate::store) async fn add(database: &Database, disk: i64, session: i64) -> Result<()> {
    let mut transaction = database.begin().await?;
    // The session may have been deleted a moment ago.
    let insert = database.query(
        "INSERT INTO turnwise_copies VALUES ($1, $2, (SELECT id FROM turnwise_sessions WHERE id = $2 {keep_row}))
        ON CONFLICT DO NOTHING",
    );
    transaction.fetch(insert.bind(disk).bind(session)).await?;
    transaction.commit().await
}

/// The ids of the deleted sessions of which this disk still has files.
pub(in crate::store) async fn of_deleted_sessions(database: &Database, disk: i64) -> Result<Vec<i64>> {
    let select = database.query("SELECT session FROM turnwise_copies WHERE live_session IS NULL AND disk = $1");
    database.fetch(select.bind(disk)).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

pub(in crate::store) async fn remove(database: &Database, disk: i64, session: i64) -> Result<()> {
    let mut transaction = database.begin().await?;
    let delete = database.query("DELETE FROM turnwise_copies WHERE disk = $1 AND session = $2");
    transaction.fetch(delete.bind(disk).bind(session)).await?;
    transaction.commit().await
}
