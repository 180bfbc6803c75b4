//! Who may write to a session: the workers' leases, claims, and the check in each of an owner's transactions.
//!
//! A worker has one lease for all its sessions. A lease that has run out is never renewed, so no other needs revoking.

use std::time::Duration;

use sqlx::Row;

use super::sessions::SessionRow;
use crate::{
    messages::Fault,
    store::database::{Database, Result, Topic, Transaction},
};

const HAS_LIVE_OWNER: &str = "EXISTS (SELECT 1 FROM turnwise_workers WHERE turnwise_workers.id = turnwise_sessions.owner AND lease_until > {now})";
/// When PostgreSQL locks a row that has changed since the statement began, it checks that row again, but against the
/// workers that it had joined before. A session that another worker has just claimed would so pass for one without an owner.
const IS_UNCLAIMED_SINCE: &str =
    "epoch = (SELECT seen.epoch FROM turnwise_sessions AS seen WHERE seen.id = turnwise_sessions.id)";
/// For this many milliseconds a session is left to the worker that had it last.
pub(in crate::store) const HEAD_START_MS: u64 = 250;

/// Says whether it was had. It is not while another worker serves the same session alone.
pub(in crate::store) async fn take_lease(
    database: &Database,
    worker: i64,
    only_session: Option<i64>,
    length: Duration,
) -> Result<bool> {
    let mut transaction = database.begin().await?;
    let expired = "SELECT id FROM turnwise_workers WHERE lease_until <= {now} {skip_locked}";
    transaction.fetch(database.query(&format!("DELETE FROM turnwise_workers WHERE id IN ({expired})"))).await?;
    let insert =
        database.query("INSERT INTO turnwise_workers VALUES ($1, {now} + $2, $3) ON CONFLICT DO NOTHING RETURNING id");
    let rows = transaction.fetch(insert.bind(worker).bind(length.as_millis() as i64).bind(only_session)).await?;
    transaction.commit().await?;
    Ok(!rows.is_empty())
}

/// Says whether the lease still held.
pub(in crate::store) async fn renew_lease(database: &Database, worker: i64, length: Duration) -> Result<bool> {
    let mut transaction = database.begin().await?;
    let renew =
        "UPDATE turnwise_workers SET lease_until = {now} + $2 WHERE id = $1 AND lease_until > {now} RETURNING id";
    let rows = transaction.fetch(database.query(renew).bind(worker).bind(length.as_millis() as i64)).await?;
    transaction.commit().await?;
    Ok(!rows.is_empty())
}

pub(in crate::store) async fn give_up_lease(database: &Database, worker: i64) -> Result<()> {
    let mut transaction = database.begin().await?;
    transaction.fetch(database.query("DELETE FROM turnwise_workers WHERE id = $1").bind(worker)).await?;
    transaction.commit().await
}

/// Which sessions a worker serves.
#[derive(Clone, Copy, Debug)]
pub(in crate::store) enum Served<'a> {
    Profiles(&'a [String]),
    Session(i64),
}

/// Claims up to `room` sessions that need a worker, the longest waiting first. Without a lease it claims none.
pub(in crate::store) async fn claim(
    database: &Database,
    worker: i64,
    name: &str,
    served: Served<'_>,
    room: usize,
) -> Result<Vec<SessionRow>> {
    let is_served = match served {
        Served::Profiles(profiles) => {
            let parameters = Vec::from_iter((4..4 + profiles.len()).map(|number| format!("${number}")));
            let is_ours_to_take =
                format!("(last_worker IS NULL OR last_worker = $2 OR wanted_at <= {{now}} - {HEAD_START_MS})");
            format!("profile IN ({}) AND {is_ours_to_take}", parameters.join(", "))
        }
        Served::Session(id) => format!("id = {id}"),
    };
    let claimable = format!(
        "SELECT id FROM turnwise_sessions WHERE wanted_at IS NOT NULL AND {is_served} AND NOT {HAS_LIVE_OWNER}
        AND {IS_UNCLAIMED_SINCE} AND EXISTS (SELECT 1 FROM turnwise_workers WHERE id = $1 AND lease_until > {{now}})
        ORDER BY wanted_at LIMIT $3"
    );
    let with_values = |sql: &str| {
        let mut query = database.query(sql).bind(worker).bind(name.as_bytes()).bind(room as i64);
        if let Served::Profiles(profiles) = served {
            for profile in profiles {
                query = query.bind(profile.as_bytes());
            }
        }
        query
    };
    // Most looks find nothing, and need no transaction.
    if database.fetch(with_values(&claimable)).await?.is_empty() {
        return Ok(Vec::new());
    }
    let mut transaction = database.begin().await?;
    // PostgreSQL may run a plain subquery again for each row, and so claim more than the limit.
    let claim = format!(
        "WITH claimed AS MATERIALIZED ({claimable} {{skip_locked}})
        UPDATE turnwise_sessions SET owner = $1, last_worker = $2, epoch = epoch + 1
        WHERE id IN (SELECT id FROM claimed) RETURNING *"
    );
    let rows = transaction.fetch(with_values(&claim)).await?;
    transaction.commit().await?;
    rows.iter().map(|row| SessionRow::read(row, true)).collect()
}

/// Lets go of the sessions that a worker owns and does not serve, as after a claim whose reply was lost.
pub(in crate::store) async fn release_all_but(database: &Database, worker: i64, served: &[i64]) -> Result<()> {
    let served = String::from_iter(served.iter().map(|id| format!(", {id}")));
    let release = format!(
        "UPDATE turnwise_sessions SET owner = NULL WHERE wanted_at IS NOT NULL AND owner = $1 AND id NOT IN (0{served})"
    );
    let mut transaction = database.begin().await?;
    transaction.fetch(database.query(&release).bind(worker).persistent(false)).await?;
    transaction.commit().await
}

/// How an owner's transaction has begun.
pub(in crate::store) enum Write {
    /// The session's row is locked and changed, and the rest may be written.
    Open(Box<Transaction>),
    /// An earlier attempt had been committed.
    Done,
    /// The session has another owner, the lease has run out, or the session has been deleted.
    Lost,
}

/// Begins the write that follows `row.writes`, and stores the rest of `row`.
pub(in crate::store) async fn begin_write(database: &Database, row: &SessionRow) -> Result<Write> {
    let mut transaction = database.begin().await?;
    let update = database.query(&format!(
        "UPDATE turnwise_sessions SET writes = writes + 1, active_at = {{now}},
            last_seq = $4, last_block_seq = $5, applied_command = $6, delivered_turn = $7, summary = $8
        WHERE id = $1 AND epoch = $2 AND writes = $3 AND {HAS_LIVE_OWNER} RETURNING id"
    ));
    let update = update.bind(row.info.id).bind(row.epoch).bind(row.writes);
    let update = update.bind(row.info.last_seq as i64).bind(row.last_block_seq as i64);
    let update = update.bind(row.applied_command as i64).bind(row.delivered_turn as i64);
    if !transaction.fetch(update.bind(serde_json::to_vec(&row.summary)?)).await?.is_empty() {
        return Ok(Write::Open(Box::new(transaction)));
    }
    let writes = database.query("SELECT writes FROM turnwise_sessions WHERE id = $1 AND epoch = $2");
    let found = transaction.fetch(writes.bind(row.info.id).bind(row.epoch)).await?;
    transaction.commit().await?;
    match found.first().map(|found| found.try_get::<i64, _>(0)).transpose()? {
        Some(writes) if writes > row.writes => Ok(Write::Done),
        _ => Ok(Write::Lost),
    }
}

/// Refuses every command that is waiting, since no agent could be started. Gives the number of the last.
pub(in crate::store) async fn refuse_commands(transaction: &mut Transaction, session: i64, why: &Fault) -> Result<u64> {
    let refuse = transaction.query(
        "UPDATE turnwise_sessions SET applied_command = last_command, refusals = refusals + 1, refusal = $2
        WHERE id = $1 RETURNING last_command",
    );
    let rows = transaction.fetch(refuse.bind(session).bind(serde_json::to_vec(why)?)).await?;
    super::number(rows.first().ok_or_else(super::deleted)?, "last_command")
}

/// Lets go of a session. It needs another worker at once if it has work left, or if a command has come meanwhile.
pub(in crate::store) async fn release(transaction: &mut Transaction, session: i64, has_work: bool) -> Result<()> {
    let release = transaction.query(
        "UPDATE turnwise_sessions SET owner = NULL,
            wanted_at = CASE WHEN $2 > 0 OR last_command > applied_command THEN wanted_at END
        WHERE id = $1 RETURNING wanted_at",
    );
    let rows = transaction.fetch(release.bind(session).bind(i64::from(has_work))).await?;
    if rows.iter().any(|row| matches!(row.try_get::<Option<i64>, _>(0), Ok(Some(_)))) {
        transaction.announce(Topic::Work);
    }
    Ok(())
}
