//! A TCP relay on loopback between a process and its cluster, which a test can cut.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use super::{Database, eventually};

/// The text of the commit of a session's events.
pub const COMMIT_OF_EVENTS: &str = "NOTIFY turnwise, 'e";
/// The text of the commit of a command for a session that has an owner.
pub const COMMIT_OF_A_COMMAND: &str = "NOTIFY turnwise, 'c";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// Both ends are told.
    Reset,
    /// Neither end is ever told.
    Silence,
}

/// What happens to a message that has a trap's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trap {
    /// It waits until the relay is restored.
    Hold,
    /// It reaches the server this much later, as on a slow network.
    Delay(Duration),
    /// It reaches the server, and the connection is cut in place of the reply.
    LoseReply(Cut),
}

pub struct Relay {
    /// The database's URL by way of the relay.
    pub url: String,
    address: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    restored: Condvar,
}

#[derive(Default)]
struct State {
    links: Vec<Arc<Link>>,
    /// It also meets each new connection.
    cut: Option<Cut>,
    trap: Option<SetTrap>,
    trapped: usize,
    is_holding: bool,
    is_dropped: bool,
}

struct SetTrap {
    text: &'static str,
    trap: Trap,
    times: usize,
}

/// One connection.
struct Link {
    client: TcpStream,
    server: TcpStream,
    is_cut: Mutex<bool>,
    cut_at_reply: Mutex<Option<Cut>>,
}

impl Relay {
    pub fn to(database: &Database) -> Self {
        let Database::Postgres { cluster, .. } = database else { panic!("only PostgreSQL has connections") };
        let server_address = format!("127.0.0.1:{}", cluster.port);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let relay = Self { url: database.url().replace(&server_address, &address), address, shared: Arc::default() };
        let shared = relay.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.state().is_dropped) {
                if let Ok(server) = TcpStream::connect(&server_address) {
                    shared.connect(client, server);
                }
            }
        });
        relay
    }

    /// Cuts every connection for good, and each new one until the relay is restored.
    pub fn cut(&self, cut: Cut) {
        let mut state = self.shared.state();
        state.cut = Some(cut);
        for link in &state.links {
            link.cut(cut);
        }
    }

    /// Sets a trap for the next messages to the server that have this text.
    pub fn trap(&self, text: &'static str, trap: Trap, times: usize) {
        self.shared.state().trap = Some(SetTrap { text, trap, times });
    }

    /// How many messages have met a trap.
    pub fn trapped(&self) -> usize {
        self.shared.state().trapped
    }

    #[track_caller]
    pub fn wait_until_trapped(&self) {
        eventually("a message met the trap", || self.trapped() > 0);
    }

    /// Lets new connections and held messages pass.
    pub fn restore(&self) {
        let mut state = self.shared.state();
        state.cut = None;
        state.is_holding = false;
        self.shared.restored.notify_all();
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.restore();
        self.cut(Cut::Reset);
        self.shared.state().is_dropped = true;
        // This wakes the listener.
        _ = TcpStream::connect(&self.address);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn connect(self: &Arc<Self>, client: TcpStream, server: TcpStream) {
        _ = client.set_nodelay(true);
        _ = server.set_nodelay(true);
        let link = Arc::new(Link { client, server, is_cut: Mutex::new(false), cut_at_reply: Mutex::new(None) });
        let mut state = self.state();
        if let Some(cut) = state.cut {
            link.cut(cut);
        }
        // A link that only this list holds has ended.
        state.links.retain(|link| Arc::strong_count(link) > 1);
        state.links.push(link.clone());

        let shared = self.clone();
        let upward = link.clone();
        thread::spawn(move || upward.copy(&upward.client, &upward.server, |bytes| shared.spring_trap(&upward, bytes)));
        thread::spawn(move || {
            link.copy(&link.server, &link.client, |_| {
                if let Some(cut) = *link.cut_at_reply.lock().unwrap() {
                    link.cut(cut);
                }
            })
        });
    }

    fn spring_trap(&self, link: &Link, message: &[u8]) {
        let mut state = self.state();
        let fits = |set: &&mut SetTrap| set.times > 0 && memchr::memmem::find(message, set.text.as_bytes()).is_some();
        let Some(set) = state.trap.as_mut().filter(fits) else {
            return;
        };
        set.times -= 1;
        let trap = set.trap;
        state.trapped += 1;
        match trap {
            Trap::LoseReply(cut) => *link.cut_at_reply.lock().unwrap() = Some(cut),
            Trap::Delay(delay) => {
                drop(state);
                thread::sleep(delay);
            }
            Trap::Hold => {
                state.is_holding = true;
                drop(self.restored.wait_while(state, |state| state.is_holding));
            }
        }
    }
}

impl Link {
    fn cut(&self, cut: Cut) {
        *self.is_cut.lock().unwrap() = true;
        if cut == Cut::Reset {
            _ = self.client.shutdown(Shutdown::Both);
            _ = self.server.shutdown(Shutdown::Both);
        }
    }

    fn is_cut(&self) -> bool {
        *self.is_cut.lock().unwrap()
    }

    fn copy(&self, mut from: &TcpStream, mut to: &TcpStream, before_each: impl Fn(&[u8])) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(size @ 1..) = from.read(&mut buffer) {
            before_each(&buffer[..size]);
            if !self.is_cut() {
                _ = to.write_all(&buffer[..size]);
            }
        }
        if !self.is_cut() {
            _ = to.shutdown(Shutdown::Write);
        }
    }
}
