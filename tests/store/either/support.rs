//! What the behaviour tests share, and all that they must know of a vendor.

use std::{
    fs,
    io::Cursor,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

pub use serde_json::{Value, json};
use turnwise::{
    Claude, Codex, Driver, Fault, ForSession, Pool, PoolOptions, Request,
    store::{RunningWorker, SessionInfo, StoredSession, Worker},
};
pub use turnwise::{
    ErrorCode,
    testkit::{Cli, Step, script},
};

pub use crate::{harness::*, rig::*};

/// Makes a test on each CLI of each function that takes a [`Site`].
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use turnwise::testkit::Cli;

            #[test]
            fn claude() {
                super::$test($crate::rig::Site::new(Cli::Claude));
            }

            #[test]
            fn codex() {
                super::$test($crate::rig::Site::new(Cli::Codex));
            }
        }
    )+};
}
pub(crate) use on_both;

pub const KEY: &str = "ticket-7";
pub const TABLES_OF_SESSIONS: [&str; 5] =
    ["turnwise_sessions", "turnwise_commands", "turnwise_events", "turnwise_chunks", "turnwise_files"];

#[track_caller]
pub fn wait<T>(work: impl IntoFuture<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await }).expect("it hangs")
}

impl Site {
    fn is_claude(&self) -> bool {
        matches!(self.cli, Cli::Claude)
    }

    pub fn shell(&self, command: &str) -> Step {
        if self.is_claude() { bash(command) } else { exec_command(command) }
    }

    pub fn shell_with_approval(&self, command: &str) -> Step {
        if self.is_claude() { bash(command) } else { escalated(command) }
    }

    pub fn host_tool(&self, name: &str) -> Step {
        Step::tool(if self.is_claude() { format!("mcp__host__{name}") } else { name.to_owned() }, json!({}))
    }

    pub fn other_model(&self) -> &'static str {
        if self.is_claude() { "claude-sonnet-4-6" } else { "gpt-5.5" }
    }

    /// The flag, and the field of `configure`, that let the agent write to its folder or keep it from that.
    pub fn right_to_write(&self, may_write: bool) -> Right {
        match (self.is_claude(), may_write) {
            (true, true) => Right { flag: "--permission-mode", field: "permission_mode", value: "acceptEdits" },
            (true, false) => Right { flag: "--permission-mode", field: "permission_mode", value: "manual" },
            (false, true) => Right { flag: "--sandbox", field: "sandbox", value: "workspace-write" },
            (false, false) => Right { flag: "--sandbox", field: "sandbox", value: "read-only" },
        }
    }

    pub fn driver(&self) -> Driver {
        if self.is_claude() { self.bed.driver(Claude::on_path()) } else { self.bed.driver(Codex::on_path()) }.unwrap()
    }

    /// A worker in this process, whose profile finishes a plain request.
    pub fn library_worker(
        &self,
        profile: impl Fn(SessionInfo, Request<ForSession>) -> Result<Request<ForSession>, Fault> + Send + Sync + 'static,
    ) -> LibraryWorker {
        let driver = self.driver();
        let worker = Worker::new(self.store(), Pool::new(PoolOptions::default()).unwrap())
            .state_dir(self.bed.home().join("state"))
            .profile(PROFILE, move |session| std::future::ready(profile(session, driver.session())));
        LibraryWorker(Some(wait(worker.start()).unwrap()))
    }

    /// A handle on connections of its own, as another process would have.
    pub fn open(&self, key: &str) -> StoredSession {
        wait(self.store().session(key).profile(PROFILE).open()).unwrap()
    }

    pub fn info(&self, key: &str) -> SessionInfo {
        wait(self.store().info(key)).unwrap().expect("the session should exist")
    }

    /// `turnwise session` as its own worker.
    pub fn self_serving(&self, machine: &Machine, flags: &[&str]) -> Proxy {
        let mut command = self.command(machine, &["session", "--key", KEY, "--agent", self.cli.name()]);
        Proxy::spawn_stored(command.args(flags))
    }

    /// Kills the only worker and ends its lease. A lease that is short enough to wait for could run out under load.
    pub fn lose(&self, worker: WorkerProcess) {
        worker.kill();
        self.database.sql("UPDATE turnwise_workers SET lease_until = 0");
    }

    /// All that the model was sent with this prompt.
    #[track_caller]
    pub fn conversation_at(&self, prompt: &str) -> String {
        self.request_with(prompt).body.to_string()
    }

    /// Waits for the first request of a turn whose prompt holds this text.
    #[track_caller]
    pub fn request_with(&self, text: &str) -> std::sync::Arc<turnwise::testkit::Request> {
        wait(self.bed.model().request(|it| !it.tools().is_empty() && it.last_user_texts().concat().contains(text)))
    }

    pub fn rows(&self, table: &str) -> i64 {
        self.database.number(&format!("SELECT count(*) FROM {table}"))
    }

    /// Whether any column of bytes in any table holds this text.
    pub fn holds(&self, text: &str) -> bool {
        let rows = TABLES_OF_SESSIONS.iter().flat_map(|table| self.database.sql(&format!("SELECT * FROM {table}")));
        rows.into_iter().any(|row| {
            let mut cells = (0..sqlx::Row::len(&row)).filter_map(|index| sqlx::Row::try_get(&row, index).ok());
            cells.any(|cell: Vec<u8>| contains(&cell, text))
        })
    }
}

pub struct Right {
    pub flag: &'static str,
    pub field: &'static str,
    pub value: &'static str,
}

impl Right {
    pub fn flags(&self) -> [&str; 2] {
        [self.flag, self.value]
    }

    pub fn command(&self) -> Value {
        json!({"type": "configure", self.field: self.value})
    }
}

/// Dropping it waits until its agents are gone.
pub struct LibraryWorker(Option<RunningWorker>);

impl Drop for LibraryWorker {
    fn drop(&mut self) {
        if let Some(worker) = self.0.take() {
            wait(worker.shutdown(INSTANT));
        }
    }
}

/// What a command has printed.
#[derive(Debug)]
pub struct Printed {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn printed(command: &mut Command) -> Printed {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Printed { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

#[track_caller]
pub fn accept(client: &mut Proxy, command: Value) -> Value {
    let reply = client.ask(command);
    assert_has(&reply, json!({"type": "ack"}));
    reply
}

/// An SQL literal of bytes.
pub fn sql_bytes(bytes: impl AsRef<[u8]>) -> String {
    match crate::ENGINE {
        Engine::Sqlite => format!("X'{}'", hex::encode(bytes)),
        Engine::Postgres => format!("'\\x{}'", hex::encode(bytes)),
    }
}

pub fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

/// The regular files below a folder.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
        match entry.file_type().unwrap() {
            kind if kind.is_dir() => files.extend(files_in(&entry.path())),
            kind if kind.is_file() => files.push(entry.path()),
            _ => {}
        }
    }
    files
}

/// The file of a machine's in which the agent keeps this conversation.
#[track_caller]
pub fn transcript(machine: &Machine, session_id: &str) -> PathBuf {
    let name = format!("{session_id}.jsonl");
    files_in(&machine.home()).into_iter().find(|path| path.to_string_lossy().ends_with(&name)).unwrap()
}

pub fn png() -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut file, image::ImageFormat::Png).unwrap();
    file.into_inner()
}
