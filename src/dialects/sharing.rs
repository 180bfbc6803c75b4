//! One process for many sessions.

use super::{Options, Plan, Site};
use crate::messages::Fault;

/// One process of the agent can serve many sessions, over lines on its stdio.
pub trait Sharer {
    /// Plans a session as a guest. The launch is the server's, and guests with equal launches share one.
    fn plan_guest(&self, options: &Options, site: Site<'_>) -> Result<Plan, Fault>;

    /// The router for one run of the server.
    fn switchboard(&self) -> Box<dyn Switchboard>;
}

/// Routes lines between a server and its guests' dialects, so that each seems to have the server to itself.
///
/// Like a dialect, it does no I/O and must take any input without panicking. Lines have no line break.
pub trait Switchboard: Send {
    /// A guest's dialect wrote a line.
    fn guest_said(&mut self, guest: GuestId, line: &[u8], routes: &mut Vec<Route>);

    /// The server wrote a line.
    fn server_said(&mut self, line: &[u8], routes: &mut Vec<Route>);

    /// Ends all that the guest has on the server. Give [`Route::Left`] once it has ended.
    fn leave(&mut self, guest: GuestId, routes: &mut Vec<Route>);
}

/// Names a session on a server. A session that is parked and comes back gets a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(clippy::exhaustive_structs, reason = "an id is only its value")]
pub struct GuestId(pub u64);

/// What a switchboard wants done. It has no `Debug`, since a line may hold a token.
#[non_exhaustive]
pub enum Route {
    /// Write this line to the server.
    ToServer(Vec<u8>),
    /// Give this line to the guest's dialect.
    ToGuest(GuestId, Vec<u8>),
    /// Nothing of the guest's runs any more.
    Left(GuestId),
}
