//! The SQL, one file for each table. It is the same for both engines.
//!
//! Each function is one attempt. Whoever repeats one after an error gets the result of a single success.

pub(super) mod commands;
pub(super) mod copies;
pub(super) mod events;
pub(super) mod files;
pub(super) mod ownership;
pub(super) mod sessions;

use sqlx::{Row, ValueRef, any::AnyRow};

use super::database::Result;
use crate::messages::{ErrorCode, Fault, json};

/// A read gives about this many bytes, and at least one row.
const PAGE_BYTES: i64 = 4 << 20;
const PAGE_ROWS: i64 = 512;

/// A positive number that no other process will draw.
pub(super) fn random_id() -> i64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    ((high ^ low) >> 1) as i64
}

pub(super) fn deleted() -> Fault {
    Fault::new(ErrorCode::NotOpen, "the session has been deleted from the store")
}

/// Selects the rows of a table that are next by a column, up to the size of a page. The session is `$1`.
fn page_of(table: &str, order: &str, condition: &str) -> String {
    format!(
        "SELECT * FROM {table} WHERE session = $1 AND {order} IN (
            SELECT {order} FROM (
                SELECT {order}, sum(size) OVER (ORDER BY {order}) - size AS earlier FROM (
                    SELECT {order}, length(body) AS size FROM {table}
                    WHERE session = $1 AND {condition} ORDER BY {order} LIMIT {PAGE_ROWS}
                ) AS next_rows
            ) AS sized WHERE earlier < {PAGE_BYTES}
        )"
    )
}

/// A session that is joined with an empty page gives one row, without a body.
fn has_body(row: &AnyRow) -> bool {
    row.try_get_raw("body").is_ok_and(|body| !body.is_null())
}

fn number(row: &AnyRow, column: &str) -> Result<u64> {
    Ok(row.try_get::<i64, _>(column)?.unsigned_abs())
}

fn text(row: &AnyRow, column: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(row.try_get(column)?).into_owned())
}

/// A column that is null gives nothing.
fn json<T: serde::de::DeserializeOwned>(row: &AnyRow, column: &str) -> Result<Option<T>> {
    Ok(row.try_get::<Option<&[u8]>, _>(column)?.map(json::parse).transpose()?)
}
