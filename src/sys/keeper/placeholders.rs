//! The empty files and folders that a sandbox makes to mount over, and leaves behind when it is killed.
//!
//! The sandboxes of one user share a registry, which has a folder for each path. There each sandbox that mounts over
//! the path has a record, named by its pid, and the last one to end removes the path. We do that for one that could not.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use rustix::{io::Errno, process::Pid};

use super::STOPPING_TICK;

const LOCK_FILE: &str = "lock";
/// What a record says if the path did not exist before the sandboxes.
const MADE_BY_A_SANDBOX: &str = "synthetic";
/// A killed sandbox takes a moment to let go of its mounts.
const UNMOUNT_PATIENCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Placeholders {
    /// The paths that we look after, by registry and then by the name of their folder in it.
    watched: HashMap<PathBuf, HashMap<OsString, PathBuf>>,
    /// The folders of the placeholders that a dead sandbox has made. The next sandbox erases that record, so we keep it.
    abandoned: HashSet<PathBuf>,
    /// When the latest of those was found.
    last_found: Option<Instant>,
}

struct Record {
    file: PathBuf,
    is_alive: bool,
    made_the_path: bool,
}

impl Placeholders {
    /// A path that exists already is not ours to remove, unless a running sandbox has made it.
    pub(super) fn watch(&mut self, registry: PathBuf, paths: Vec<(OsString, OsString)>) {
        let watched = self.watched.entry(registry.clone()).or_default();
        for (name, path) in paths {
            let is_in_use = || records(&registry.join(&name)).iter().any(|it| it.is_alive && it.made_the_path);
            if fs::symlink_metadata(&path).is_err() || is_in_use() {
                watched.insert(name, path.into());
            }
        }
    }

    /// Removes what has been abandoned. What is still in use is left for a later call.
    pub(super) fn tidy(&mut self) {
        self.find_abandoned();
        self.remove_abandoned();
    }

    /// No later call follows this one, so it waits for a sandbox that has only just been killed.
    pub(super) fn tidy_at_end(mut self) {
        self.tidy();
        while !self.abandoned.is_empty() && self.last_found.is_some_and(|found| found.elapsed() < UNMOUNT_PATIENCE) {
            thread::sleep(STOPPING_TICK);
            self.remove_abandoned();
        }
    }

    /// It must run before the next sandbox starts.
    pub(super) fn find_abandoned(&mut self) {
        for (registry, paths) in &self.watched {
            for entry in fs::read_dir(registry).into_iter().flatten().flatten() {
                let is_abandoned = || records(&entry.path()).iter().any(|it| it.made_the_path && !it.is_alive);
                if paths.contains_key(&entry.file_name()) && is_abandoned() && self.abandoned.insert(entry.path()) {
                    self.last_found = Some(Instant::now());
                }
            }
        }
    }

    pub(super) fn remove_abandoned(&mut self) {
        if self.abandoned.is_empty() {
            return;
        }
        for (registry, paths) in &self.watched {
            // While we hold this lock, no sandbox can begin to use a path.
            let Some(_lock) = File::open(registry.join(LOCK_FILE)).ok().filter(|lock| lock.try_lock().is_ok()) else {
                continue;
            };
            let mounted = mount_points();
            self.abandoned.retain(|folder| {
                let path = folder.file_name().and_then(|name| paths.get(name)).filter(|_| folder.starts_with(registry));
                !path.is_some_and(|path| remove_if_unused(path, folder, &mounted))
            });
        }
    }
}

/// Returns false if a sandbox still needs the path.
fn remove_if_unused(path: &Path, folder: &Path, mounted: &HashSet<PathBuf>) -> bool {
    let records = records(folder);
    if mounted.contains(path) || records.iter().any(|record| record.is_alive) {
        return false;
    }
    // Anything with contents has been put to use since, and stays.
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => _ = fs::remove_dir(path),
        Ok(found) if found.is_file() && found.len() == 0 => _ = fs::remove_file(path),
        _ => {}
    }
    for record in records {
        _ = fs::remove_file(record.file);
    }
    _ = fs::remove_dir(folder);
    true
}

fn records(folder: &Path) -> Vec<Record> {
    let read = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse::<i32>().ok().filter(|pid| *pid > 0)?)?;
        let is_alive = rustix::process::test_kill_process(pid) != Err(Errno::SRCH);
        let file = entry.file_type().ok()?.is_file().then(|| entry.path())?;
        let made_the_path = fs::read_to_string(&file).ok()?.trim() == MADE_BY_A_SANDBOX;
        Some(Record { file, is_alive, made_the_path })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(read).collect()
}

/// The mount points in every namespace that we can see. A sandbox with another temporary folder is in another
/// registry, and removing a path would take that sandbox's protection of it away.
fn mount_points() -> HashSet<PathBuf> {
    const MOUNT_POINT_COLUMN: usize = 4;
    let mut namespaces = HashSet::new();
    let mut mounted = HashSet::new();
    for process in fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path()) {
        let Some(namespace) = fs::read_link(process.join("ns/mnt")).ok().filter(|it| !namespaces.contains(it)) else {
            continue;
        };
        // If this process has just exited, another one must be asked about its namespace.
        let Ok(table) = fs::read(process.join("mountinfo")) else {
            continue;
        };
        namespaces.insert(namespace);
        let table = String::from_utf8_lossy(&table);
        mounted.extend(table.lines().filter_map(|line| line.split(' ').nth(MOUNT_POINT_COLUMN)).map(unescaped));
    }
    mounted
}

fn unescaped(path: &str) -> PathBuf {
    path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\").into()
}
