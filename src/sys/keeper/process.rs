//! The keeper's own `main`: it starts the agent, serves the host, and cleans up.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IoSliceMut, Read},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec},
    io::FdFlags,
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags},
};
use serde::de::DeserializeOwned;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM};

use super::{
    AgentCommand, Deadline, Descendants, Order, Report, SHORT_GRACE, STOPPING_TICK, detach::detach,
    guest_folders::GuestFolders, marker::SESSIONS, placeholders::Placeholders, tree::Tree,
};
use crate::sys::{entry, stdio::end_of_file, temporary_home::HomeInUse};

/// Adoption raises no signal, so we look for it: often after any activity, then less and less.
const FIRST_TICK: Duration = Duration::from_millis(100);
const SLOWEST_TICK: Duration = Duration::from_secs(20);
/// Without a subreaper an orphan's end raises no signal either, and only a look records who descends from whom.
const SLOWEST_TICK_WITHOUT_SUBREAPER: Duration = Duration::from_secs(2);
/// A process that survives SIGKILL for this long and this many rounds is not ours to signal, like a child of `sudo`.
const KILL_PATIENCE: Duration = Duration::from_secs(1);
const LEAST_KILL_ROUNDS: u32 = 20;
/// The time for the awaited children of an agent that has ended by itself, without an error.
const CHILDREN_GRACE: Duration = Duration::from_secs(2);

pub(in crate::sys) fn main() -> i32 {
    i32::from(run().is_err())
}

fn run() -> io::Result<()> {
    let is_subreaper = detach()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let signals = Signals::listen()?;
    let (stdio, deadline) = receive_descriptors(&socket)?;
    let mut orders = BufReader::new(&socket);
    let Order::Start(spawn) = read_line(&mut orders)? else {
        return io::Write::write_all(&mut &socket, &super::line(&Report::Finished { wait_status: 0 }));
    };

    let home = spawn.env.iter().flatten().find(|(name, _)| name == "HOME");
    let home = home.and_then(|(_, home)| HomeInUse::hold(home.as_ref()));
    let deadline = deadline.as_ref();
    let started = match deadline {
        Some(deadline) if deadline.time_left().is_zero() => Err(io::Error::other("its worker's lease has run out")),
        _ => start_agent(&spawn, stdio, is_subreaper),
    };
    let last_report = match started {
        Ok(pid) => {
            let descendants = (!is_subreaper).then(|| Descendants::marked_by(spawn.marker.clone()));
            let slowest_tick = if is_subreaper { SLOWEST_TICK } else { SLOWEST_TICK_WITHOUT_SUBREAPER };
            let mut tree = Tree::new(pid, descendants, &socket, deadline);
            // systemd's cleaner of old temporary files spares a folder that is locked.
            let _scratch = File::open(&spawn.scratch).inspect(|folder| _ = folder.try_lock_shared());
            let mut placeholders = Placeholders::default();
            let mut guest_folders = GuestFolders::default();
            let terms =
                serve(&mut tree, &mut placeholders, &mut guest_folders, &mut orders, &signals, slowest_tick, deadline);
            stop(&mut tree, terms, &mut orders, &signals, deadline);
            placeholders.tidy_at_end();
            guest_folders.remove_all();
            Report::Finished { wait_status: tree.agent_status().unwrap_or_default() }
        }
        Err(error) => Report::NotStarted { error: error.to_string() },
    };
    _ = std::fs::remove_dir_all(&spawn.scratch);
    drop(home);
    io::Write::write_all(&mut &socket, &super::line(&last_report))
}

fn receive_descriptors(socket: &UnixStream) -> io::Result<([OwnedFd; 3], Option<Deadline>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::empty())?;
    let mut fds: Vec<_> = match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(fds)) => fds.collect(),
        _ => Vec::new(),
    };
    fds.iter().try_for_each(|fd| rustix::io::fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    let deadline = (fds.len() > 3).then(|| Deadline(fds.remove(3).into()));
    Ok((fds.try_into().map_err(|_| io::Error::other("no stdio came"))?, deadline))
}

fn read_line<T: DeserializeOwned>(orders: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    orders.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn start_agent(spawn: &AgentCommand, [stdin, stdout, stderr]: [OwnedFd; 3], is_subreaper: bool) -> io::Result<u32> {
    if let Some(link) = &spawn.helper_link {
        std::os::unix::fs::symlink(entry::own_program()?, link)?;
    }
    let mut command = Command::new(&spawn.program);
    command.args(&spawn.args).current_dir(&spawn.cwd);
    match &spawn.env {
        Some(env) => command.env_clear().envs(env.iter().cloned()),
        None => command.env_remove(entry::MARKER),
    };
    command.env(SESSIONS, spawn.marker.added_to(std::env::var_os(SESSIONS).as_deref()));
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    let terminal = spawn.terminal;
    // SAFETY: the closure makes only system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            if terminal {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            // If we are killed, this gives the agent the chance to stop its tools.
            if is_subreaper {
                #[cfg(target_os = "linux")]
                rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?;
            }
            Ok(())
        });
    }
    Ok(command.spawn()?.id())
}

/// How the tree is stopped.
struct Terms {
    kill_at: Instant,
    keep_orphans: bool,
}

impl Terms {
    fn new(grace: Duration, keep_orphans: bool) -> Self {
        Self { kill_at: Instant::now() + grace, keep_orphans }
    }

    fn after_a_death() -> Self {
        Self::new(SHORT_GRACE, false)
    }

    fn tighten(&mut self, other: &Self) {
        self.kill_at = self.kill_at.min(other.kill_at);
        self.keep_orphans &= other.keep_orphans;
    }
}

type Orders<'a> = BufReader<&'a UnixStream>;

/// Runs until there is a reason to stop.
fn serve(
    tree: &mut Tree,
    placeholders: &mut Placeholders,
    guest_folders: &mut GuestFolders,
    orders: &mut Orders,
    signals: &Signals,
    slowest_tick: Duration,
    deadline: Option<&Deadline>,
) -> Terms {
    let mut tick = FIRST_TICK;
    loop {
        let time_left = deadline.map_or(Duration::MAX, Deadline::time_left);
        if time_left.is_zero() {
            return Terms::new(Duration::ZERO, false);
        }
        let has_order = wait_for_order(orders, signals, tick.min(time_left));
        tick = if has_order { FIRST_TICK } else { (tick * 2).min(slowest_tick) };
        tree.scan();
        if tree.awaits_children && tree.agent_status() == Some(0) {
            return Terms::new(CHILDREN_GRACE, false);
        }
        if tree.agent_status().is_some() || signals.terminate.load(Ordering::Relaxed) {
            return Terms::after_a_death();
        }
        match has_order.then(|| read_line(orders)) {
            None => placeholders.tidy(),
            Some(Ok(Order::Start(_))) => {}
            Some(Ok(Order::Scan)) => {
                placeholders.find_abandoned();
                tree.report(&Report::Scanned);
                // A `turn_end` waits for that report, and removing reads every process's mounts.
                placeholders.remove_abandoned();
            }
            Some(Ok(Order::Find(text))) => tree.report(&Report::Found(tree.find(&text))),
            Some(Ok(Order::ReadEnd { path, bytes })) => {
                tree.report(&Report::FileEnd(end_of_file(path.as_ref(), bytes).ok()));
            }
            Some(Ok(Order::AwaitChildren)) => tree.awaits_children = true,
            Some(Ok(Order::RemovePlaceholders { registry, paths })) => placeholders.watch(registry.into(), paths),
            Some(Ok(Order::AddGuestFolder { folder, helper_link })) => {
                guest_folders.add(folder.into(), helper_link.map(Into::into));
            }
            Some(Ok(Order::Mark(marker))) => tree.add_marker(marker),
            Some(Ok(Order::Stop { grace, keep_orphans })) => return Terms::new(grace, keep_orphans),
            Some(Err(_)) => return Terms::after_a_death(),
        }
    }
}

/// The keeper still reads the host's orders, since the host or its client may die before the agent has stopped.
fn stop(tree: &mut Tree, mut terms: Terms, orders: &mut Orders, signals: &Signals, deadline: Option<&Deadline>) {
    let mut host_is_alive = true;
    let mut kill_rounds = 0;
    while kill_rounds < LEAST_KILL_ROUNDS || terms.kill_at.elapsed() < KILL_PATIENCE {
        // No grace outlasts the deadline, after which another host may start an agent for the same session.
        if deadline.is_some_and(|deadline| deadline.time_left().is_zero()) {
            terms.tighten(&Terms::new(Duration::ZERO, false));
        }
        let grace_left = terms.kill_at.saturating_duration_since(Instant::now());
        kill_rounds += u32::from(grace_left.is_zero());
        if !tree.signal_children(grace_left, terms.keep_orphans) {
            return;
        }
        if !host_is_alive {
            signals.wait(None, STOPPING_TICK);
        } else if wait_for_order(orders, signals, STOPPING_TICK) {
            match read_line(orders) {
                Ok(
                    Order::Start(_)
                    | Order::Scan
                    | Order::Find(_)
                    | Order::ReadEnd { .. }
                    | Order::AwaitChildren
                    | Order::RemovePlaceholders { .. }
                    | Order::AddGuestFolder { .. },
                ) => {}
                Ok(Order::Mark(marker)) => tree.add_marker(marker),
                Ok(Order::Stop { grace, keep_orphans }) => terms.tighten(&Terms::new(grace, keep_orphans)),
                Err(_) => {
                    host_is_alive = false;
                    terms.tighten(&Terms::after_a_death());
                }
            }
        }
    }
}

/// Returns whether an order can be read. It returns early on a signal.
fn wait_for_order(orders: &Orders, signals: &Signals, timeout: Duration) -> bool {
    !orders.buffer().is_empty() || signals.wait(Some(orders.get_ref()), timeout)
}

struct Signals {
    woken: UnixStream,
    terminate: Arc<AtomicBool>,
}

impl Signals {
    fn listen() -> io::Result<Self> {
        let (woken, wake) = UnixStream::pair()?;
        woken.set_nonblocking(true)?;
        let terminate = Arc::default();
        // Before `main`, SIGPIPE is not yet ignored. Here it can only mean that the host is dead.
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGPIPE] {
            signal_hook::flag::register(signal, Arc::clone(&terminate))?;
        }
        for signal in [SIGTERM, SIGINT, SIGHUP, SIGCHLD] {
            signal_hook::low_level::pipe::register(signal, wake.try_clone()?)?;
        }
        Ok(Self { woken, terminate })
    }

    /// Sleeps until a signal or the timeout, or until `host` can be read, which is what it returns.
    fn wait(&self, host: Option<&UnixStream>, timeout: Duration) -> bool {
        let mut fds: Vec<_> = [&self.woken].into_iter().chain(host).map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        _ = rustix::event::poll(&mut fds, Timespec::try_from(timeout).ok().as_ref());
        _ = (&self.woken).read(&mut [0; 256]);
        fds.get(1).is_some_and(|host| !host.revents().is_empty())
    }
}
