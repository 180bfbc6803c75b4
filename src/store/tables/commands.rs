//! The table of commands. Clients append them, and a session's owner applies each once, in order.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sqlx::{Row, any::AnyRow};

use super::{deleted, has_body, number, page_of, sessions::SessionRow};
use crate::{
    messages::{Command, Envelope, Fault, json},
    store::database::{Database, Result, Topic, Transaction},
};

/// A line that was refused is stored too, so that its `error` has its place in the stream.
#[derive(Serialize, Deserialize)]
struct Body<C> {
    command: Option<C>,
    refusal: Option<Fault>,
    #[serde(rename = "ref")]
    reference: Option<Value>,
}

pub(in crate::store) fn encode(envelope: &Envelope) -> Vec<u8> {
    let Envelope { command, reference } = envelope;
    let body =
        Body { command: command.as_ref().ok(), refusal: command.as_ref().err().cloned(), reference: reference.clone() };
    // Our own plain types always serialise.
    serde_json::to_vec(&body).unwrap_or_default()
}

/// A command of a later version becomes the refusal that the wire would give.
fn decode(row: &AnyRow) -> Result<(u64, Envelope)> {
    let body: Body<Map<String, Value>> = json::parse(row.try_get("body")?)?;
    let command = match body.refusal {
        Some(refusal) => Err(refusal),
        // It may hold images, which are decoded.
        None => tokio::task::block_in_place(|| Command::from_fields(body.command.unwrap_or_default())),
    };
    Ok((number(row, "number")?, Envelope { command, reference: body.reference }))
}

/// Stores commands, and gives the number of the first. `token` is the same in every attempt.
pub(in crate::store) async fn append(
    database: &Database,
    session: i64,
    token: i64,
    bodies: &[Vec<u8>],
    is_repeated: bool,
) -> Result<u64> {
    let mut transaction = database.begin().await?;
    let count = bodies.len() as i64;
    let reserve = database.query(
        "UPDATE turnwise_sessions SET last_command = last_command + $2, active_at = {now},
        wanted_at = coalesce(wanted_at, {now}) WHERE id = $1 RETURNING last_command, owner",
    );
    let rows = transaction.fetch(reserve.bind(session).bind(count)).await?;
    let row = rows.first().ok_or_else(deleted)?;
    if is_repeated {
        let earlier = "SELECT number FROM turnwise_commands WHERE session = $1 AND token = $2 ORDER BY number";
        if let Some(first) = transaction.fetch(database.query(earlier).bind(session).bind(token)).await?.first() {
            return number(first, "number");
        }
    }
    let first = row.try_get::<i64, _>("last_command")? - count + 1;
    for (number, body) in (first..).zip(bodies) {
        transaction.allow_for(body.len()).await?;
        let insert = database.query("INSERT INTO turnwise_commands VALUES ($1, $2, $3, $4)");
        transaction.fetch(insert.bind(session).bind(number).bind(token).bind(body.as_slice())).await?;
    }
    let has_owner = row.try_get::<Option<i64>, _>("owner")?.is_some();
    transaction.announce(if has_owner { Topic::Commands(session) } else { Topic::Work });
    transaction.commit().await?;
    Ok(first.unsigned_abs())
}

/// Some of the commands that an owner has yet to apply.
pub(in crate::store) struct Page {
    /// With their numbers.
    pub(in crate::store) commands: Vec<(u64, Envelope)>,
    /// Whether nothing more had been stored.
    pub(in crate::store) is_last: bool,
}

/// The next page of commands. Gives nothing if the session has been claimed again, or deleted.
pub(in crate::store) async fn after(database: &Database, session: &SessionRow, last: u64) -> Result<Option<Page>> {
    let query = database.query(&format!(
        "SELECT last_command, number, body FROM turnwise_sessions LEFT JOIN ({}) AS page ON true
        WHERE id = $1 AND epoch = $3 ORDER BY number",
        page_of("turnwise_commands", "number", "number > $2")
    ));
    let rows = database.fetch(query.bind(session.info.id).bind(last as i64).bind(session.epoch)).await?;
    let Some(head) = rows.first() else {
        return Ok(None);
    };
    let commands: Vec<_> = rows.iter().filter(|row| has_body(row)).map(decode).collect::<Result<_>>()?;
    let last_stored = number(head, "last_command")?;
    let is_last = commands.last().is_none_or(|(number, _)| *number >= last_stored);
    Ok(Some(Page { commands, is_last }))
}

pub(in crate::store) async fn get(database: &Database, session: i64, number: u64) -> Result<Envelope> {
    let query = database.query("SELECT * FROM turnwise_commands WHERE session = $1 AND number = $2");
    let rows = database.fetch(query.bind(session).bind(number as i64)).await?;
    Ok(decode(rows.first().ok_or_else(deleted)?)?.1)
}

/// Empties commands that will not be needed again. An answer can be a secret. The row stays, for its token.
pub(in crate::store) async fn erase(transaction: &mut Transaction, session: i64, first: u64, last: u64) -> Result<()> {
    let erase =
        transaction.query("UPDATE turnwise_commands SET body = $4 WHERE session = $1 AND number BETWEEN $2 AND $3");
    transaction.fetch(erase.bind(session).bind(first as i64).bind(last as i64).bind(&b"{}"[..])).await.map(drop)
}
