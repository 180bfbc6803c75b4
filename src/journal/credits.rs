//! Back-pressure. A reader charges what it reads, and the charge is refunded when the client takes the events.
//!
//! So a slow client slows its own agent and loses nothing, while commands, which need no credit, still get through.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use tokio::sync::Notify;

/// How many bytes of an agent's output may wait for the client.
const WINDOW: usize = 1 << 20;
/// How many bytes may wait for a client whose further commands are still read.
#[cfg(feature = "cli")]
const COMMAND_WINDOW: usize = 64 << 20;

/// One session's account.
#[derive(Clone, Debug, Default)]
pub(crate) struct Credits(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    account: Mutex<Account>,
    room: Notify,
}

#[derive(Debug, Default)]
struct Account {
    charged: usize,
    waivers: usize,
    last_full: Option<Instant>,
}

impl Account {
    fn is_full(&self) -> bool {
        self.charged >= WINDOW && self.waivers == 0
    }
}

/// Undoes its change to the account when dropped.
#[derive(Debug)]
pub(crate) struct Credit {
    credits: Credits,
    bytes: usize,
    waivers: usize,
}

impl Credits {
    pub(crate) async fn room(&self) {
        loop {
            let changed = self.0.room.notified();
            if !self.account().is_full() {
                return;
            }
            changed.await;
        }
    }

    /// Waits while the replies to earlier commands pile up unread.
    #[cfg(feature = "cli")]
    pub(crate) async fn room_for_replies(&self) {
        if self.account().charged >= COMMAND_WINDOW {
            self.room().await;
        }
    }

    pub(crate) fn charge(&self, bytes: usize) -> Credit {
        self.change(|account| account.charged += bytes);
        Credit { credits: self.clone(), bytes, waivers: 0 }
    }

    /// Lifts the limit, for a caller who waits for something other than the events and might never read them.
    pub(crate) fn waive(&self) -> Credit {
        self.change(|account| account.waivers += 1);
        Credit { credits: self.clone(), bytes: 0, waivers: 1 }
    }

    /// The last moment at which the client kept the agent from being heard.
    pub(crate) fn last_held_back(&self) -> Option<Instant> {
        let account = self.account();
        account.is_full().then(Instant::now).or(account.last_full)
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.0.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Account)) {
        let mut account = self.account();
        let was_full = account.is_full();
        change(&mut account);
        if was_full && !account.is_full() {
            account.last_full = Some(Instant::now());
            self.0.room.notify_waiters();
        }
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        self.credits.change(|account| {
            account.charged -= self.bytes;
            account.waivers -= self.waivers;
        });
    }
}
