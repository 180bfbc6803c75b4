//! The agent's own conversation files, stored as the chunks that were appended to them.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::File,
    io,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use sqlx::Row;
use tokio::task::block_in_place;

use super::number;
use crate::{
    dialects::ConversationFiles,
    messages::{ErrorCode, Fault},
    store::database::{Database, Result, Transaction},
    sys::beneath,
};

const CHUNK_BYTES: u64 = 1 << 20;
const TAIL_BYTES: u64 = 4 << 10;

/// Stores what has been appended to the files. One that was written anew is stored anew.
pub(in crate::store) async fn save(
    transaction: &mut Transaction,
    session: i64,
    files: &ConversationFiles,
) -> Result<()> {
    let known =
        transaction.fetch(transaction.query("SELECT * FROM turnwise_files WHERE session = $1").bind(session)).await?;
    let mut stored = HashMap::new();
    for row in &known {
        stored.insert(row.try_get::<&[u8], _>("name")?, (number(row, "size")?, row.try_get::<&[u8], _>("tail")?));
    }
    let (base, rest) = split(files, "read")?;
    for path in block_in_place(|| beneath::files(&files.folder, &files.entries)) {
        let name = path.as_os_str().as_bytes();
        let unreadable = |error| failure("read", &path, error);
        let file = match beneath::open_to_read(&base, &rest.join(&path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened.map_err(unreadable)?,
        };
        let size = block_in_place(|| settled_size(&file, &path)).map_err(unreadable)?;
        let kept =
            stored.get(name).filter(|(size, tail)| tail_digest(&file, *size).is_ok_and(|digest| digest == *tail));
        let start = match kept {
            Some((stored_size, _)) if *stored_size >= size => continue,
            Some((stored_size, _)) => *stored_size,
            None => {
                let delete = transaction.query("DELETE FROM turnwise_chunks WHERE session = $1 AND name = $2");
                transaction.fetch(delete.bind(session).bind(name)).await?;
                0
            }
        };
        for start in (start..size).step_by(CHUNK_BYTES as usize) {
            let chunk = block_in_place(|| bytes_at(&file, start, CHUNK_BYTES.min(size - start))).map_err(unreadable)?;
            let insert = transaction.query("INSERT INTO turnwise_chunks VALUES ($1, $2, $3, $4, $5)");
            let insert = insert.bind(session).bind(name).bind(start as i64).bind(Sha256::digest(&chunk).to_vec());
            transaction.fetch(insert.bind(chunk)).await?;
        }
        let upsert = transaction.query(
            "INSERT INTO turnwise_files VALUES ($1, $2, $3, $4)
            ON CONFLICT (session, name) DO UPDATE SET size = excluded.size, tail = excluded.tail",
        );
        let tail = tail_digest(&file, size).map_err(unreadable)?;
        transaction.fetch(upsert.bind(session).bind(name).bind(size as i64).bind(tail)).await?;
    }
    Ok(())
}

/// Makes each file begin with what is stored. Only the chunks that this machine lacks are fetched.
///
/// What a file has beyond that is kept: it is a turn that was lost here, whose tools may have run.
/// A file that has gone another way is replaced. If the conversation is the user's own, a copy of it is kept first.
pub(in crate::store) async fn restore(
    database: &Database,
    session: i64,
    files: &ConversationFiles,
    is_users: bool,
) -> Result<()> {
    let (base, rest) = split(files, "restore")?;
    let names =
        database.fetch(database.query("SELECT name FROM turnwise_files WHERE session = $1").bind(session)).await?;
    for row in &names {
        let name: &[u8] = row.try_get("name")?;
        let path = Path::new(OsStr::from_bytes(name));
        let unwritable = |error| failure("restore", path, error);
        let file = beneath::open_to_write(&base, &rest.join(path)).map_err(unwritable)?;
        let chunks = database.query(
            "SELECT start, digest, CAST(length(body) AS BIGINT) AS size FROM turnwise_chunks
            WHERE session = $1 AND name = $2 ORDER BY start",
        );
        let mut first_missing = None;
        for chunk in database.fetch(chunks.bind(session).bind(name)).await? {
            let start = number(&chunk, "start")?;
            let size = number(&chunk, "size")?;
            let digest: &[u8] = chunk.try_get("digest")?;
            if !block_in_place(|| bytes_at(&file, start, size).is_ok_and(|bytes| *Sha256::digest(bytes) == *digest)) {
                first_missing = Some(start);
                break;
            }
        }
        if let Some(start) = first_missing {
            if is_users && !holds_only_stored_bytes(database, session, path, &file, start).await? {
                block_in_place(|| back_up(&file, &base, &rest)).map_err(unwritable)?;
            }
            file.set_len(start).map_err(unwritable)?;
            fetch_chunks(database, session, path, &file, start).await?;
        }
    }
    Ok(())
}

/// Whether a file that lacks the chunk at `start` has nothing from there on but the beginning of that chunk.
async fn holds_only_stored_bytes(
    database: &Database,
    session: i64,
    path: &Path,
    file: &File,
    start: u64,
) -> Result<bool> {
    let select = database.query("SELECT body FROM turnwise_chunks WHERE session = $1 AND name = $2 AND start = $3");
    let rows = database.fetch(select.bind(session).bind(path.as_os_str().as_bytes()).bind(start as i64)).await?;
    let chunk: &[u8] = rows.first().ok_or_else(super::deleted)?.try_get("body")?;
    let size = file.metadata().map_err(|error| failure("read", path, error))?.len().saturating_sub(start);
    Ok(size <= chunk.len() as u64 && bytes_at(file, start, size).is_ok_and(|bytes| chunk.starts_with(&bytes)))
}

/// The copy's name holds no conversation's id, so that neither the agent nor a store takes it up.
fn back_up(mut file: &File, base: &Path, folder: &Path) -> io::Result<()> {
    let name = folder.join(format!("turnwise-{:016x}.bak", super::random_id()));
    let mut copy = beneath::open_to_write(base, &name)?;
    io::copy(&mut file, &mut copy)?;
    copy.sync_all()?;
    tracing::warn!(copy = %base.join(name).display(), "a conversation that has gone on outside its stored session is replaced");
    Ok(())
}

/// The files' folder, as one that the agent cannot replace and the way from there.
fn split(files: &ConversationFiles, verb: &str) -> Result<(PathBuf, PathBuf)> {
    Ok(files.fence.split(&files.folder).map_err(|escape| failure(verb, &files.folder, escape.into()))?)
}

async fn fetch_chunks(database: &Database, session: i64, path: &Path, file: &File, mut from: u64) -> Result<()> {
    loop {
        let page = database.query(
            "SELECT start, body FROM turnwise_chunks
            WHERE session = $1 AND name = $2 AND start >= $3 AND start < $3 + $4 ORDER BY start",
        );
        let page = page.bind(session).bind(path.as_os_str().as_bytes()).bind(from as i64).bind(super::PAGE_BYTES);
        let chunks = database.fetch(page).await?;
        if chunks.is_empty() {
            return Ok(());
        }
        for chunk in &chunks {
            let start = number(chunk, "start")?;
            let bytes: &[u8] = chunk.try_get("body")?;
            block_in_place(|| file.write_all_at(bytes, start)).map_err(|error| failure("restore", path, error))?;
            from = start + bytes.len().max(1) as u64;
        }
    }
}

fn failure(verb: &str, path: &Path, error: io::Error) -> Fault {
    Fault::new(ErrorCode::Store, format!("cannot {verb} the conversation's file {path:?}: {error}")).with_source(error)
}

/// A subagent may be in the middle of a line. The next agent would append to that half, and spoil its own line.
fn settled_size(file: &File, path: &Path) -> io::Result<u64> {
    let mut end = file.metadata()?.len();
    if path.extension().is_none_or(|extension| extension != "jsonl") {
        return Ok(end);
    }
    while end > 0 {
        let start = end.saturating_sub(TAIL_BYTES);
        if let Some(newline) = memchr::memrchr(b'\n', &bytes_at(file, start, end - start)?) {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

fn tail_digest(file: &File, size: u64) -> io::Result<Vec<u8>> {
    let start = size.saturating_sub(TAIL_BYTES);
    Ok(Sha256::digest(bytes_at(file, start, size - start)?).to_vec())
}

fn bytes_at(file: &File, start: u64, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}
