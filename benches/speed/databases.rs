//! Empty stores on both engines, each with a connection of the benchmark's own.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, Row, any::AnyRow};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use crate::{cluster::Cluster, store::PROFILE};

pub struct Engine {
    place: Place,
    databases_made: Cell<u32>,
}

enum Place {
    Sqlite(TempDir),
    Postgres(Arc<Cluster>),
}

pub fn on_each_engine(measure: impl Fn(&Engine)) {
    println!(" SQLite");
    // The clusters are there too, so both engines write to one disk.
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    measure(&Engine { place: Place::Sqlite(folder), databases_made: Cell::new(0) });

    if !Cluster::is_installed() {
        return println!(" PostgreSQL is not installed, so it is not measured");
    }
    println!(" PostgreSQL");
    let cluster = Cluster::new();
    cluster.stop();
    cluster.configure("fsync = on\nshared_buffers = 128MB");
    cluster.start();
    measure(&Engine { place: Place::Postgres(cluster), databases_made: Cell::new(0) });
}

impl Engine {
    pub fn database(&self) -> Database {
        let name = format!("store{}", self.databases_made.replace(self.databases_made.get() + 1));
        let (url, bytes_type) = match &self.place {
            Place::Sqlite(folder) => (format!("sqlite://{}", folder.path().join(name).display()), "BLOB"),
            Place::Postgres(cluster) => {
                Database::connect(cluster.url("postgres"), "BYTEA").run(&format!("CREATE DATABASE {name}"));
                (cluster.url(&name), "BYTEA")
            }
        };
        futures::executor::block_on(turnwise::store::Store::connect(&url)).unwrap();
        let database = Database::connect(url, bytes_type);
        if let Place::Sqlite(_) = self.place {
            database.run("PRAGMA synchronous = FULL");
        }
        database.run("CREATE TABLE bare (number BIGINT)");
        database
    }
}

pub struct Database {
    pub url: String,
    bytes_type: &'static str,
    connection: RefCell<AnyConnection>,
    runtime: Runtime,
}

impl Database {
    fn connect(url: String, bytes_type: &'static str) -> Self {
        sqlx::any::install_default_drivers();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let connection = RefCell::new(runtime.block_on(AnyConnection::connect(&url)).unwrap());
        Self { url, bytes_type, connection, runtime }
    }

    fn run(&self, sql: &str) -> Vec<AnyRow> {
        let mut connection = self.connection.borrow_mut();
        self.runtime.block_on(connection.fetch_all(sqlx::query(AssertSqlSafe(sql.to_owned())))).unwrap()
    }

    /// Each is the least that a durable write can be: one prepared statement, in one round trip.
    pub fn four_bare_commits(&self) {
        for _ in 0..4 {
            self.run("INSERT INTO bare VALUES (1)");
        }
    }

    /// The sum of the column `amount` of a selection.
    pub fn sum(&self, selection: &str) -> i64 {
        self.run(&format!("SELECT CAST(coalesce(sum(amount), 0) AS BIGINT) FROM (SELECT {selection}) AS amounts"))[0]
            .get(0)
    }

    pub fn add_idle_sessions(&self, count: u32) {
        let bytes = self.bytes_type;
        self.run(&format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
            INSERT INTO turnwise_sessions (id, key, profile, parameters, is_run, created_at, active_at)
            SELECT n, CAST('idle-' || n AS {bytes}), CAST('{PROFILE}' AS {bytes}), CAST('null' AS {bytes}), 0, 0, 0
            FROM numbers WHERE n > 0"
        ));
    }
}
