//! An empty database of the engine that this target tests.

use std::{
    path::PathBuf,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row, any::AnyRow};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::Cluster;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

pub enum Database {
    Sqlite(TempDir),
    Postgres { cluster: Arc<Cluster>, name: String },
}

impl Database {
    /// On PostgreSQL it is in a cluster that all tests share, and that none may stop.
    pub fn new() -> Self {
        static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(Cluster::new);
        match crate::ENGINE {
            Engine::Sqlite => Self::Sqlite(tempfile::tempdir().unwrap()),
            Engine::Postgres => Self::in_cluster(&SHARED),
        }
    }

    pub fn in_cluster(cluster: &Arc<Cluster>) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("store{}", COUNT.fetch_add(1, Ordering::Relaxed));
        run_sql(&cluster.url("postgres"), &format!("CREATE DATABASE {name}")).unwrap();
        Self::Postgres { cluster: cluster.clone(), name }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(_) => format!("sqlite://{}", self.file().display()),
            Self::Postgres { cluster, name } => cluster.url(name),
        }
    }

    /// SQLite's main file. It is alone in its folder with the store's other files.
    #[track_caller]
    pub fn file(&self) -> PathBuf {
        match self {
            Self::Sqlite(folder) => folder.path().join("store.db"),
            Self::Postgres { .. } => panic!("only SQLite has a file"),
        }
    }

    /// Runs statements behind the store's back.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> Vec<AnyRow> {
        run_sql(&self.url(), statements).unwrap()
    }

    /// Whether a process is in the middle of a write to SQLite, which blocks all others.
    pub fn is_locked(&self) -> bool {
        matches!(self, Self::Sqlite(_)) && run_sql(&self.url(), "PRAGMA busy_timeout = 0; BEGIN IMMEDIATE").is_err()
    }

    /// The one number that a query gives.
    #[track_caller]
    pub fn number(&self, query: &str) -> i64 {
        self.sql(query)[0].get(0)
    }
}

fn run_sql(url: &str, statements: &str) -> sqlx::Result<Vec<AnyRow>> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    sqlx::any::install_default_drivers();
    let url = url.to_owned();
    let statements = sqlx::raw_sql(AssertSqlSafe(statements.to_owned()));
    let job = RUNTIME.spawn(async move {
        let mut connection = AnyConnection::connect(&url).await?;
        let rows = sqlx::Executor::fetch_all(&mut connection, statements).await?;
        connection.close().await?;
        Ok(rows)
    });
    futures::executor::block_on(job).unwrap()
}
