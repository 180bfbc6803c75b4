//! What a worker needs of its pool.

use super::{Hosting, Pool, admission::PlannedRequest, messages::PoolRequest};
use crate::{
    actors::session::recorder::Recording,
    dialects::{History, Options},
    driver::{Parts, Session},
    messages::Fault,
};

impl Pool {
    pub(crate) fn max_agents(&self) -> usize {
        self.0.max_agents
    }

    pub(crate) fn shares_servers(&self) -> bool {
        self.0.hosting == Hosting::Shared
    }

    /// Starts a stored session under its own key. Its events go to the recording alone.
    pub(crate) async fn start_recorded(
        &self,
        mut parts: Parts,
        key: String,
        recording: Recording,
    ) -> Result<Session, Fault> {
        let has_conversation = recording.succession.has_conversation();
        if has_conversation {
            // These say how it began, and the conversation that they name may be on another machine.
            parts.options = Options { history: History::New, fork: false, session_id: None, ..parts.options };
        }
        let mut request = PlannedRequest::new(parts, None, Hosting::Own).await?;
        if recording.succession.snapshot.seq() > 0 {
            request.first_agent = None;
        }
        request.spec.config.key = key;
        request.spec.recording = Some(recording);
        Ok(self.ask(|reply| PoolRequest::Run(request, reply)).await?.0)
    }
}
