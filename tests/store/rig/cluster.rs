//! A throwaway cluster of PostgreSQL on loopback.

use std::{
    fs::{self, OpenOptions, Permissions},
    io::Write,
    net::TcpListener,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Arc,
};

pub const PASSWORD: &str = "pw-of-the-store";
const USER: &str = "turnwise";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// The tests stop the server, never the machine, so nothing has to reach the disk.
const SETTINGS: &str = "listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
shared_buffers = 32MB
dynamic_shared_memory_type = mmap
max_connections = 300";
/// Its stdin ends when the cluster is dropped or the tests' process ends, however that comes about.
const JANITOR: &str = r#"read -r _; "$1" stop --pgdata "$2/data" --mode immediate; rm -rf "$2""#;

pub struct Cluster {
    pub port: u16,
    folder: PathBuf,
    janitor: Child,
}

impl Cluster {
    pub fn is_installed() -> bool {
        find_program("initdb").is_some()
    }

    /// Makes a cluster and starts it.
    pub fn new() -> Arc<Self> {
        // The unprivileged user may be unable to reach `TMPDIR`.
        let folder = tempfile::Builder::new().prefix("turnwise-postgres-").tempdir_in("/tmp").unwrap().keep();
        give_to_server(&folder);
        let mut janitor = as_server("/bin/sh");
        janitor.args(["-c", JANITOR, "janitor"]).arg(program("pg_ctl")).arg(&folder).process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut cluster = Self { port: 0, folder, janitor };

        let mut initdb = as_server(program("initdb"));
        initdb.args(["--no-sync", "--no-locale", "--encoding=UTF8", "--auth=md5", "--username", USER]);
        initdb.arg("--pwfile").arg(cluster.add_file("password", PASSWORD)).arg(cluster.data());
        let made = initdb.output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        cluster.configure(SETTINGS);

        // Another process can take a free port before the server does.
        for _ in 0..5 {
            cluster.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            cluster.configure(&format!("port = {}", cluster.port));
            if cluster.control(&["start"]) {
                return Arc::new(cluster);
            }
        }
        panic!("PostgreSQL does not start:\n{}", cluster.log());
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://{USER}:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    /// Returns once it takes connections.
    #[track_caller]
    pub fn start(&self) {
        assert!(self.control(&["start"]), "{}", self.log());
    }

    /// An orderly stop, which ends every connection.
    #[track_caller]
    pub fn stop(&self) {
        assert!(self.control(&["stop", "--mode", "fast"]), "{}", self.log());
    }

    /// A stop after which the server must recover from its log.
    #[track_caller]
    pub fn crash(&self) {
        assert!(self.control(&["stop", "--mode", "immediate"]), "{}", self.log());
    }

    /// Adds lines to `postgresql.conf`. They hold from the next start.
    pub fn configure(&self, settings: &str) {
        let mut file = OpenOptions::new().append(true).open(self.data().join("postgresql.conf")).unwrap();
        writeln!(file, "{settings}").unwrap();
    }

    /// Writes a file that only the server's user can read.
    pub fn add_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        give_to_server(&path);
        path
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }

    fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    fn control(&self, arguments: &[&str]) -> bool {
        let mut command = as_server(program("pg_ctl"));
        command.args(arguments).arg("--pgdata").arg(self.data()).arg("--log").arg(self.folder.join("log"));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.janitor.wait();
    }
}

fn program(name: &str) -> PathBuf {
    find_program(name).expect("these tests need PostgreSQL: apt-get install postgresql")
}

/// Debian keeps the server's programs off the `PATH`.
fn find_program(name: &str) -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists()).max();
    newest.or_else(|| which::which(name).ok())
}

fn as_server(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn give_to_server(path: &Path) {
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
