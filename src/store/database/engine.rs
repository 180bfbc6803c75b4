//! The two engines: how each is reached, and the few words in which their SQL differs.

use std::{
    fs::{File, OpenOptions, Permissions},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use sqlx::{AnyConnection, ConnectOptions, Connection, Executor, any::AnyConnectOptions, postgres::PgConnectOptions};

use super::{Topic, bell::CHANNEL};
use crate::messages::{ErrorCode, Fault};

/// In WAL mode only `FULL` makes a commit durable. Without `secure_delete` a deleted prompt stays in the file.
const SQLITE_SETTINGS: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON";
const POSTGRES_OPTIONS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];
const LONGEST_SILENCE_IN_A_TRANSACTION: Duration = Duration::from_secs(2);

pub(super) struct Engine {
    options: AnyConnectOptions,
    pub(super) kind: Kind,
    name: String,
}

pub(super) enum Kind {
    Sqlite {
        /// SQLite cannot wake another process, so the topics of each commit are appended to this file.
        bell: PathBuf,
        bell_file: File,
    },
    Postgres(Box<PgConnectOptions>),
}

/// No refusal quotes a URL, which may hold a password.
fn bad_url(problem: impl std::fmt::Display) -> Fault {
    Fault::new(ErrorCode::BadOptions, format!("the store's URL {problem}"))
}

impl Engine {
    pub(super) fn at(url: &str) -> Result<Self, Fault> {
        sqlx::any::install_default_drivers();
        match url.trim().split_once("://") {
            Some(("sqlite", path)) => Self::sqlite(path),
            Some(("postgres" | "postgresql", _)) => Self::postgres(url.trim()),
            _ => Err(bad_url("must begin with sqlite:// or postgres://")),
        }
    }

    fn sqlite(path: &str) -> Result<Self, Fault> {
        if path.is_empty() || path == ":memory:" || path.contains('?') {
            return Err(bad_url("must have the path of a file after sqlite://, and no options"));
        }
        let cannot_open = |error: std::io::Error| {
            Fault::new(ErrorCode::Store, format!("cannot open the store {path}: {error}")).with_source(error)
        };
        create_private(Path::new(path)).map_err(cannot_open)?;
        let file = Path::new(path).canonicalize().map_err(cannot_open)?;
        let bell = file.with_added_extension("bell");
        let bell_file = OpenOptions::new().append(true).create(true).mode(0o600).open(&bell).map_err(cannot_open)?;
        let encoded =
            percent_encoding::percent_encode(file.as_os_str().as_encoded_bytes(), percent_encoding::NON_ALPHANUMERIC);
        let options = AnyConnectOptions::from_str(&format!("sqlite:{encoded}")).map_err(bad_url)?;
        let name = format!("SQLite at {}", file.display());
        Ok(Self { options: options.disable_statement_logging(), kind: Kind::Sqlite { bell, bell_file }, name })
    }

    fn postgres(url: &str) -> Result<Self, Fault> {
        let malformed = |_| bad_url("is malformed; percent-encode any of / ? # @ in its password");
        let options = AnyConnectOptions::from_str(url).map_err(malformed)?;
        // After an unencoded `/`, `?` or `#` in a password, its parts would pass for the port or the database's name.
        let parts = &options.database_url;
        if [Some(parts.path()), parts.fragment()].into_iter().flatten().any(|part| part.contains('@'))
            || parts.query_pairs().any(|(name, _)| name.contains('@'))
        {
            return Err(malformed(sqlx::Error::PoolClosed));
        }
        // sqlx would log such an option with its value, and then connect without it.
        if parts.query_pairs().any(|(name, _)| !POSTGRES_OPTIONS.contains(&&*name)) {
            return Err(bad_url(format!("has an option that is none of {}", POSTGRES_OPTIONS.join(", "))));
        }
        let native = PgConnectOptions::from_url(parts).map_err(malformed)?.disable_statement_logging();
        let name = format!("PostgreSQL at {}:{}", native.get_host(), native.get_port());
        Ok(Self { options: options.disable_statement_logging(), kind: Kind::Postgres(Box::new(native)), name })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) async fn connect(&self) -> sqlx::Result<AnyConnection> {
        let mut connection = AnyConnection::connect_with(&self.options).await?;
        if let Kind::Sqlite { .. } = self.kind {
            connection.execute(SQLITE_SETTINGS).await?;
        }
        Ok(connection)
    }

    /// The variable from which the driver takes the password, if the URL has none.
    pub(super) fn password_variable(&self) -> Option<&'static str> {
        let url = &self.options.database_url;
        let has_password = url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password");
        (matches!(self.kind, Kind::Postgres(_)) && !has_password).then_some("PGPASSWORD")
    }

    pub(super) fn has_one_writer(&self) -> bool {
        matches!(self.kind, Kind::Sqlite { .. })
    }

    pub(super) fn spell(&self, sql: &str) -> String {
        let words = match self.kind {
            Kind::Sqlite { .. } => [
                ("{now}", "CAST(unixepoch('subsec') * 1000 AS BIGINT)"),
                ("{bytes}", "BLOB"),
                ("{skip_locked}", ""),
                ("{keep_row}", ""),
                ("{lock_schema}", ""),
            ],
            Kind::Postgres(_) => [
                ("{now}", "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"),
                ("{bytes}", "BYTEA"),
                ("{skip_locked}", "FOR NO KEY UPDATE SKIP LOCKED"),
                ("{keep_row}", "FOR KEY SHARE"),
                // The number only has to differ from those of other programs.
                ("{lock_schema}", "DO 'BEGIN PERFORM pg_advisory_xact_lock(8391739299633853285); END';"),
            ],
        };
        words.into_iter().fold(sql.to_owned(), |sql, (word, spelling)| sql.replace(word, spelling))
    }

    pub(super) fn begin(&self) -> String {
        match self.kind {
            Kind::Sqlite { .. } => "BEGIN IMMEDIATE".to_owned(),
            Kind::Postgres(_) => format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", limit_silence(Duration::ZERO)),
        }
    }

    /// Gives the transaction's further statements this much longer to arrive.
    pub(super) fn allow_longer(&self, extra: Duration) -> Option<String> {
        matches!(self.kind, Kind::Postgres(_)).then(|| limit_silence(extra))
    }

    pub(super) fn commit(&self, topics: &[Topic]) -> String {
        match self.kind {
            Kind::Sqlite { .. } => "COMMIT".to_owned(),
            Kind::Postgres(_) => {
                // A transaction that notifies holds one lock of the whole server until it is on the disk. After the
                // commit a notification has nothing to write, so the sessions' commits can share a flush.
                let notifications = topics.iter().map(|topic| format!("; NOTIFY {CHANNEL}, '{topic}'"));
                format!("COMMIT{}", String::from_iter(notifications))
            }
        }
    }

    pub(super) fn scrub(&self) -> Option<&'static str> {
        self.has_one_writer().then_some("PRAGMA wal_checkpoint(TRUNCATE)")
    }
}

/// A process that is paused or cut off in mid-transaction would otherwise keep its rows locked.
fn limit_silence(extra: Duration) -> String {
    format!(
        "SET LOCAL idle_in_transaction_session_timeout = {}",
        (LONGEST_SILENCE_IN_A_TRANSACTION + extra).as_millis()
    )
}

/// SQLite gives its other files the mode of this one. A file that exists is not opened, since closing it would release
/// the locks that this process holds on it.
fn create_private(path: &Path) -> std::io::Result<()> {
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        // An empty file, as `touch` makes it, is a new store too.
        Err(_) if path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) => {
            std::fs::set_permissions(path, Permissions::from_mode(0o600))
        }
        _ => Ok(()),
    }
}
