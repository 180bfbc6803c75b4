//! Hints that a file has changed, from one watcher for the whole process.
//!
//! Linux allows a user 128 inotify instances, so sessions share one and watch directories, since the files
//! that they follow may not exist yet.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

use dashmap::DashMap;
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

/// For each watched directory, the files below it that someone follows.
static ROUTES: LazyLock<DashMap<PathBuf, Vec<Arc<Route>>>> = LazyLock::new(DashMap::new);
/// This lock also keeps `ROUTES` and the kernel's watches in step. The watcher's thread never takes it.
static WATCHER: Mutex<Option<RecommendedWatcher>> = Mutex::new(None);

#[derive(Debug)]
struct Route {
    file: PathBuf,
    changed: Arc<Notify>,
}

/// Watches the nearest existing ancestor of a file, until dropped.
#[derive(Debug)]
pub(crate) struct Watch {
    directory: PathBuf,
    route: Arc<Route>,
}

fn nearest_directory(file: &Path) -> Option<&Path> {
    file.ancestors().skip(1).find(|ancestor| ancestor.is_dir())
}

impl Watch {
    /// Returns `None` if no watch can be had, in which case the caller polls.
    pub(crate) fn new(file: &Path, changed: Arc<Notify>) -> Option<Self> {
        let named = nearest_directory(file)?;
        // One directory under two names would be one watch to the kernel and two to us.
        let directory = named.canonicalize().ok()?;
        let route = Arc::new(Route { file: directory.join(file.strip_prefix(named).ok()?), changed });

        let mut slot = WATCHER.lock().unwrap_or_else(PoisonError::into_inner);
        if slot.is_none() {
            let kinds = EventKindMask::CREATE | EventKindMask::MODIFY_DATA | EventKindMask::MODIFY_NAME;
            *slot = RecommendedWatcher::new(dispatch, Config::default().with_event_kinds(kinds)).ok();
        }
        slot.as_mut()?.watch(&directory, RecursiveMode::NonRecursive).ok()?;
        ROUTES.entry(directory.clone()).or_default().push(route.clone());
        Some(Self { directory, route })
    }

    /// Whether a directory nearer to the file has appeared, so that a new watch is needed.
    pub(crate) fn is_outdated(&self) -> bool {
        nearest_directory(&self.route.file) != Some(&self.directory)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut slot = WATCHER.lock().unwrap_or_else(PoisonError::into_inner);
        let emptied = ROUTES.remove_if_mut(&self.directory, |_, routes| {
            routes.retain(|route| !Arc::ptr_eq(route, &self.route));
            routes.is_empty()
        });
        if let (Some(_), Some(watcher)) = (emptied, slot.as_mut()) {
            _ = watcher.unwatch(&self.directory);
        }
    }
}

fn dispatch(event: notify::Result<Event>) {
    for path in event.iter().flat_map(|event| &event.paths) {
        if let Some(routes) = path.parent().and_then(|directory| ROUTES.get(directory)) {
            routes.iter().filter(|route| route.file.starts_with(path)).for_each(|route| route.changed.notify_one());
        }
    }
}
