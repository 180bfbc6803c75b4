//! One reader's stream of a stored session.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures::{Stream, StreamExt};
use tokio::sync::{mpsc, watch};

use super::{
    Store,
    database::Topic,
    tables::{
        events::{self, Class, Cursor, StoredEvent},
        sessions::{self, SessionRow},
    },
    threads,
};
use crate::{
    driver::Session,
    messages::{Event, Fault},
};

type Pages = mpsc::Sender<Result<Vec<StoredEvent>, Fault>>;

/// A stored session's events, in order. Each has been committed. An error is its last item.
///
/// The deltas of a block that was whole before the reader began, or that the reader is seconds behind, are left out.
/// That is the only gap in `seq`.
pub struct StoredEvents {
    pages: mpsc::Receiver<Result<Vec<StoredEvent>, Fault>>,
    unread: std::vec::IntoIter<StoredEvent>,
    _handle: Option<Session>,
}

impl StoredEvents {
    pub(super) fn until_now(store: &Store, row: &SessionRow, from: u64) -> Result<Self, Fault> {
        Self::start(store, row, from, None, watch::channel(Some(row.info.last_seq)).1)
    }

    pub(super) fn live(
        store: &Store,
        row: &SessionRow,
        from: u64,
        handle: Session,
        last_seq: watch::Receiver<Option<u64>>,
    ) -> Result<Self, Fault> {
        Self::start(store, row, from, Some(handle), last_seq)
    }

    fn start(
        store: &Store,
        row: &SessionRow,
        from: u64,
        handle: Option<Session>,
        last_seq: watch::Receiver<Option<u64>>,
    ) -> Result<Self, Fault> {
        let (sender, pages) = mpsc::channel(1);
        let store = store.clone();
        let row = row.clone();
        threads::spawn(async move {
            if let Err(fault) = read_pages(&store, &row, from, last_seq, &sender).await {
                _ = sender.send(Err(fault)).await;
            }
        })?;
        Ok(Self { pages, unread: Vec::new().into_iter(), _handle: handle })
    }

    /// The next item, without the need to import a stream trait.
    pub async fn next(&mut self) -> Option<Result<Event, Fault>> {
        StreamExt::next(self).await
    }
}

/// Reads until `last_seq` is known and reached, or the reader has gone.
async fn read_pages(
    store: &Store,
    row: &SessionRow,
    from: u64,
    mut last_seq: watch::Receiver<Option<u64>>,
    pages: &Pages,
) -> Result<(), Fault> {
    let session = row.info.id;
    let mut listener = store.database.listen(Topic::Events(session));
    let now = store.retry(|| sessions::find(&store.database, &row.info.key)).await?;
    let deltas_from = now.map_or(0, |now| now.last_block_seq);
    let mut cursor = Cursor { session, next_seq: from.max(1), least: Class::Delta, deltas_from };
    loop {
        let end = *last_seq.borrow_and_update();
        let mut page = store.retry(|| events::read(&store.database, cursor)).await?;
        cursor = page.rest;
        page.events.retain(|stored| end.is_none_or(|end| stored.event.seq <= end));
        let is_read = page.events.is_empty() || pages.send(Ok(page.events)).await.is_ok();
        if !is_read || end.is_some_and(|end| cursor.next_seq > end) {
            return Ok(());
        }
        if page.is_last {
            tokio::select! {
                () = listener.wait() => {}
                _ = last_seq.changed(), if end.is_none() => {}
                () = pages.closed() => return Ok(()),
            }
        }
    }
}

impl Stream for StoredEvents {
    type Item = Result<Event, Fault>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(stored) = self.unread.next() {
                return Poll::Ready(Some(Ok(stored.event)));
            }
            match ready!(self.pages.poll_recv(cx)) {
                Some(Ok(page)) => self.unread = page.into_iter(),
                Some(Err(fault)) => return Poll::Ready(Some(Err(fault))),
                None => return Poll::Ready(None),
            }
        }
    }
}

impl fmt::Debug for StoredEvents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredEvents").finish_non_exhaustive()
    }
}
