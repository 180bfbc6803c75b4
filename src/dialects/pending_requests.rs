//! The ids of the requests that we send to an agent, over JSON-RPC or a protocol like it.

use std::collections::HashMap;

/// Numbers our requests from 1, and remembers what each is for until its response comes.
#[derive(Debug)]
pub(crate) struct PendingRequests<Purpose> {
    last_id: u64,
    purposes: HashMap<u64, Purpose>,
}

impl<Purpose> Default for PendingRequests<Purpose> {
    fn default() -> Self {
        Self { last_id: 0, purposes: HashMap::new() }
    }
}

impl<Purpose> PendingRequests<Purpose> {
    /// Gives the id for a new request.
    pub(crate) fn add(&mut self, purpose: Purpose) -> u64 {
        self.last_id += 1;
        self.purposes.insert(self.last_id, purpose);
        self.last_id
    }

    /// Gives the purpose of the request that a response answers, unless it is not ours or was answered before.
    pub(crate) fn take(&mut self, id: u64) -> Option<Purpose> {
        self.purposes.remove(&id)
    }

    /// Whether any request with such a purpose waits for its response.
    pub(crate) fn any(&self, wanted: impl Fn(&Purpose) -> bool) -> bool {
        self.purposes.values().any(wanted)
    }

    /// Forgets every request. Their ids are not used again.
    pub(crate) fn clear(&mut self) {
        self.purposes.clear();
    }
}
