//! A worker's main loop: it keeps a lease, claims sessions while it has room, and gives each to an owner.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    task::{self, JoinSet},
    time::sleep,
};

use super::{Worker, lease::Lease, owner::Owner, removal::remove_deleted_sessions};
use crate::store::{
    database::{Result, Topic},
    tables::{
        ownership::{self, HEAD_START_MS, Served},
        sessions,
    },
};

/// Nothing announces the end of a dead worker's lease, or of another worker's head start.
const LOOK_INTERVAL: Duration = Duration::from_millis(HEAD_START_MS + 50);
const NEW_LEASE_PAUSE: Duration = Duration::from_millis(200);
const RETENTION_INTERVAL: Duration = Duration::from_secs(10 * 60);

/// Holds the grace, once the worker is to stop.
pub(super) type Stopping = watch::Receiver<Option<Duration>>;

/// Counts one session as busy, until it is dropped.
pub(super) struct Occupied(watch::Sender<usize>);

impl Occupied {
    pub(super) fn one_of(busy: &watch::Sender<usize>) -> Self {
        busy.send_if_modified(|busy| {
            *busy += 1;
            false
        });
        Self(busy.clone())
    }
}

impl Drop for Occupied {
    fn drop(&mut self) {
        self.0.send_modify(|busy| *busy -= 1);
    }
}

pub(super) async fn serve(worker: Arc<Worker>, mut lease: Lease, mut stopping: Stopping) {
    loop {
        let mut claimer = Claimer::new(&worker, &lease, stopping.clone());
        tokio::select! {
            () = lease.keep() => tracing::warn!("the lease has run out, so this worker's agents have been stopped"),
            () = claimer.claim_until_stopped() => return lease.give_up().await,
            () = delete_old_sessions(&worker) => {}
            () = remove_deleted_sessions(&worker) => {}
        }
        drop(claimer);
        lease = tokio::select! {
            lease = take_new_lease(&worker) => lease,
            _ = stopping.wait_for(Option::is_some) => return,
        };
    }
}

async fn take_new_lease(worker: &Worker) -> Lease {
    loop {
        match worker.take_lease().await {
            Ok(lease) => return lease,
            Err(_) => sleep(NEW_LEASE_PAUSE).await,
        }
    }
}

/// It never returns.
async fn delete_old_sessions(worker: &Worker) {
    let Some(retention) = worker.retention else {
        return std::future::pending().await;
    };
    loop {
        for profile in worker.profiles.keys() {
            while let Ok(true) = sessions::delete_idle(&worker.store.database, profile, retention).await {}
        }
        sleep(retention.clamp(LOOK_INTERVAL, RETENTION_INTERVAL)).await;
    }
}

/// The sessions of one lease. Dropping it drops their owners, who then write nothing more.
struct Claimer<'a> {
    worker: &'a Arc<Worker>,
    lease: &'a Lease,
    stopping: Stopping,
    /// Each says whether it has released its session.
    owners: JoinSet<bool>,
    owned: HashMap<task::Id, i64>,
    /// How many of the sessions have or want an agent that is at work. The pool parks the others when it needs their room.
    busy: watch::Sender<usize>,
    /// Whether the database may name this worker as the owner of a session that it does not serve.
    may_own_more: bool,
    /// Whether the last look may have left sessions behind for lack of room.
    is_full: bool,
}

impl<'a> Claimer<'a> {
    fn new(worker: &'a Arc<Worker>, lease: &'a Lease, stopping: Stopping) -> Self {
        let busy = watch::Sender::new(0);
        Self {
            worker,
            lease,
            stopping,
            owners: JoinSet::new(),
            owned: HashMap::new(),
            busy,
            may_own_more: false,
            is_full: false,
        }
    }

    /// Returns once the worker has been told to stop, and every session has been handed over.
    async fn claim_until_stopped(&mut self) {
        let mut work = self.worker.store.database.listen(Topic::Work);
        let mut room_freed = self.busy.subscribe();
        let mut stopping = self.stopping.clone();
        while stopping.borrow_and_update().is_none() {
            if let Err(error) = self.claim().await {
                tracing::debug!(%error, "no session can be claimed");
                self.may_own_more = true;
            }
            tokio::select! {
                () = work.wait() => {}
                () = sleep(LOOK_INTERVAL) => {}
                _ = room_freed.changed(), if self.is_full => {}
                _ = stopping.changed() => {}
                Some(ended) = self.owners.join_next_with_id() => {
                    self.may_own_more |= !matches!(ended, Ok((_, true)));
                    self.owned.remove(&ended.map_or_else(|error| error.id(), |(id, _)| id));
                }
            }
        }
        while self.owners.join_next().await.is_some() {}
    }

    async fn claim(&mut self) -> Result<()> {
        let Worker { store, pool, profiles, only, name, .. } = &**self.worker;
        if self.may_own_more {
            let served = Vec::from_iter(self.owned.values().copied());
            ownership::release_all_but(&store.database, self.lease.worker, &served).await?;
            self.may_own_more = false;
        }
        let room = pool.max_agents().saturating_sub(*self.busy.borrow());
        self.is_full = room == 0;
        if self.is_full {
            return Ok(());
        }
        let names = Vec::from_iter(profiles.keys().cloned());
        let served = only.as_ref().map_or(Served::Profiles(&names), |(id, _)| Served::Session(*id));
        let rows = ownership::claim(&store.database, self.lease.worker, name, served, room).await?;
        self.is_full = rows.len() == room;
        for row in rows {
            let id = row.info.id;
            let owner = Owner::new(
                self.worker.clone(),
                row,
                self.lease.deadline.clone(),
                self.busy.clone(),
                self.stopping.clone(),
            );
            self.owned.insert(self.owners.spawn(owner.serve()).id(), id);
        }
        Ok(())
    }
}
