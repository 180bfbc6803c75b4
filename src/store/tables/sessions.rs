//! The table of sessions, as clients use it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{Row, any::AnyRow};

use super::{json, number, random_id, text};
use crate::{
    messages::{ErrorCode, Fault, Usage},
    store::{
        SessionInfo,
        database::{Database, Result, Topic},
    },
    tracker::Memo,
};

const SELECT: &str = "SELECT *, CASE WHEN owner IN (SELECT id FROM turnwise_workers WHERE lease_until > {now}) \
    THEN owner END AS live_owner FROM turnwise_sessions";

/// What a session keeps beside its events. It is a stored format, so a field is only ever added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::store) struct Summary {
    pub(in crate::store) session_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(in crate::store) resumed_conversations: Vec<String>,
    pub(in crate::store) turns: u64,
    pub(in crate::store) usage: Usage,
    pub(in crate::store) memo: Memo,
}

/// A session's row.
#[derive(Clone, Debug)]
pub(in crate::store) struct SessionRow {
    pub(in crate::store) info: SessionInfo,
    pub(in crate::store) summary: Summary,
    pub(in crate::store) epoch: i64,
    pub(in crate::store) writes: i64,
    pub(in crate::store) last_block_seq: u64,
    pub(in crate::store) applied_command: u64,
    pub(in crate::store) delivered_turn: u64,
    pub(in crate::store) refusals: u64,
}

impl SessionRow {
    pub(super) fn read(row: &AnyRow, is_served: bool) -> Result<Self> {
        let summary: Summary = json(row, "summary")?.unwrap_or_default();
        let info = SessionInfo {
            id: row.try_get("id")?,
            key: text(row, "key")?,
            profile: Some(text(row, "profile")?).filter(|profile| !profile.is_empty()),
            parameters: json(row, "parameters")?.unwrap_or_default(),
            is_run: number(row, "is_run")? != 0,
            is_served,
            is_deleted: false,
            created_at: number(row, "created_at")?,
            active_at: number(row, "active_at")?,
            session_id: summary.session_id.clone(),
            resumed_conversations: summary.resumed_conversations.clone(),
            last_seq: number(row, "last_seq")?,
            turns: summary.turns,
            usage: summary.usage,
        };
        Ok(Self {
            info,
            summary,
            epoch: row.try_get("epoch")?,
            writes: row.try_get("writes")?,
            last_block_seq: number(row, "last_block_seq")?,
            applied_command: number(row, "applied_command")?,
            delivered_turn: number(row, "delivered_turn")?,
            refusals: number(row, "refusals")?,
        })
    }

    fn selected(row: &AnyRow) -> Result<Self> {
        Self::read(row, row.try_get::<Option<i64>, _>("live_owner")?.is_some())
    }
}

/// What a client says of a session. What it leaves out may be anything.
#[derive(Clone, Debug)]
pub(in crate::store) struct Wanted {
    pub(in crate::store) key: String,
    pub(in crate::store) profile: Option<String>,
    pub(in crate::store) parameters: Value,
    pub(in crate::store) is_run: bool,
}

pub(in crate::store) async fn find(database: &Database, key: &str) -> Result<Option<SessionRow>> {
    let rows = database.fetch(database.query(&format!("{SELECT} WHERE key = $1")).bind(key.as_bytes())).await?;
    rows.first().map(SessionRow::selected).transpose()
}

pub(in crate::store) async fn list(database: &Database, after_key: &str, limit: u32) -> Result<Vec<SessionInfo>> {
    let query = database.query(&format!("{SELECT} WHERE key > $1 ORDER BY key LIMIT $2"));
    let rows = database.fetch(query.bind(after_key.as_bytes()).bind(i64::from(limit))).await?;
    rows.iter().map(|row| Ok(SessionRow::selected(row)?.info)).collect()
}

/// Gives the session with this key, which is made if there is none. One that has never been ready is offered to workers.
pub(in crate::store) async fn find_or_make(database: &Database, wanted: &Wanted) -> Result<SessionRow> {
    let profile = wanted.profile.as_deref().unwrap_or_default();
    if let Some(found) = find(database, &wanted.key).await? {
        check_is_same(&found.info, wanted)?;
        if found.info.last_seq > 0 && (found.info.profile.is_some() || profile.is_empty()) {
            return Ok(found);
        }
    }
    let mut transaction = database.begin().await?;
    // A session that has only served itself so far has no profile, and takes the first that is named.
    let upsert = database.query(
        "INSERT INTO turnwise_sessions (id, key, profile, parameters, is_run, created_at, active_at, wanted_at)
        VALUES ($1, $2, $3, $4, $5, {now}, {now}, {now})
        ON CONFLICT (key) DO UPDATE SET
            wanted_at = coalesce(turnwise_sessions.wanted_at, excluded.wanted_at),
            profile = CASE WHEN length(turnwise_sessions.profile) = 0 THEN excluded.profile ELSE turnwise_sessions.profile END
        RETURNING *",
    );
    let upsert = upsert.bind(random_id()).bind(wanted.key.as_bytes()).bind(profile.as_bytes());
    let upsert = upsert.bind(serde_json::to_vec(&wanted.parameters)?).bind(i64::from(wanted.is_run));
    let rows = transaction.fetch(upsert).await?;
    let session = SessionRow::read(rows.first().ok_or(sqlx::Error::RowNotFound)?, false)?;
    check_is_same(&session.info, wanted)?;
    transaction.announce(Topic::Work);
    transaction.commit().await?;
    Ok(session)
}

fn check_is_same(stored: &SessionInfo, wanted: &Wanted) -> std::result::Result<(), Fault> {
    let difference = match (&stored.profile, &wanted.profile) {
        (Some(stored), Some(wanted)) if stored != wanted => format!("has the profile {stored:?}"),
        _ if !wanted.parameters.is_null() && stored.parameters != wanted.parameters => {
            "has other parameters".to_owned()
        }
        _ if wanted.is_run && !stored.is_run => "is no run".to_owned(),
        _ => return Ok(()),
    };
    Err(Fault::new(ErrorCode::BadOptions, format!("the stored session with the key {:?} {difference}", stored.key)))
}

/// Deletes a session with all its rows.
pub(in crate::store) async fn delete(database: &Database, id: i64) -> Result<()> {
    let mut transaction = database.begin().await?;
    transaction.fetch(database.query("DELETE FROM turnwise_sessions WHERE id = $1").bind(id)).await?;
    transaction.announce(Topic::Commands(id));
    transaction.announce(Topic::Events(id));
    transaction.announce(Topic::Deletions);
    transaction.commit().await?;
    database.scrub().await
}

/// Deletes some of a profile's sessions that have needed no worker for this long. Says whether there were any.
pub(in crate::store) async fn delete_idle(database: &Database, profile: &str, idle_for: Duration) -> Result<bool> {
    let mut transaction = database.begin().await?;
    let delete = database.query(
        "DELETE FROM turnwise_sessions WHERE id IN (
            SELECT id FROM turnwise_sessions WHERE profile = $1 AND wanted_at IS NULL AND active_at < {now} - $2
            LIMIT 100 {skip_locked}
        ) RETURNING id",
    );
    let milliseconds = i64::try_from(idle_for.as_millis()).unwrap_or(i64::MAX);
    let has_deleted = !transaction.fetch(delete.bind(profile.as_bytes()).bind(milliseconds)).await?.is_empty();
    transaction.commit().await?;
    if has_deleted {
        database.scrub().await?;
    }
    Ok(has_deleted)
}
