//! The keeper's own `main`: it starts the agent, serves the host, and cleans up.

use std::{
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

use super::{Order, Report, Spawn, tree::Tree};

/// Between SIGTERM and SIGKILL when the host or the agent has died. Both agents exit well within it.
const SHORT_GRACE: Duration = Duration::from_millis(200);
/// Adoption raises no signal, so we look for it: often after any activity, then less and less.
const FIRST_TICK: Duration = Duration::from_millis(100);
const SLOWEST_TICK: Duration = Duration::from_secs(20);
const STOPPING_TICK: Duration = Duration::from_millis(10);

pub(in crate::sys) fn main() -> i32 {
    i32::from(run().is_err())
}

fn run() -> io::Result<()> {
    detach()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let signals = Signals::listen()?;
    let stdio = receive_stdio(&socket)?;
    let mut orders = BufReader::new(&socket);
    let Order::Start(spawn) = read_line(&mut orders)? else {
        return io::Write::write_all(&mut &socket, &super::line(&Report::Finished { wait_status: 0 }));
    };

    let last_report = match start_agent(&spawn, stdio) {
        Ok(pid) => {
            let mut tree = Tree::new(pid, &socket);
            let (grace, keep_orphans) = serve(&mut tree, &mut orders, &signals);
            stop(&mut tree, grace, keep_orphans, &signals);
            Report::Finished { wait_status: tree.agent_status().unwrap_or_default() }
        }
        Err(error) => Report::NotStarted { error: error.to_string() },
    };
    _ = std::fs::remove_dir_all(&spawn.scratch);
    io::Write::write_all(&mut &socket, &super::line(&last_report))
}

/// Leaves the host's session, so that its Ctrl-C misses us, and drops whatever it leaked to us.
fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    let names = std::fs::read_dir("/dev/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for fd in names.filter(|fd| *fd > 2).collect::<Vec<i32>>() {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(fd) };
    }
    #[cfg(target_os = "linux")]
    {
        rustix::thread::set_name(c"turnwise-keeper")?;
        // A keeper that was stopped must still see the host's death.
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::CONT))?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    }
    Ok(())
}

fn receive_stdio(socket: &UnixStream) -> io::Result<[OwnedFd; 3]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::empty())?;
    let fds: Vec<_> = match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(fds)) => fds.collect(),
        _ => Vec::new(),
    };
    fds.iter().try_for_each(|fd| rustix::io::fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    fds.try_into().map_err(|_| io::Error::other("no stdio came"))
}

fn read_line<T: DeserializeOwned>(orders: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    orders.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn start_agent(spawn: &Spawn, [stdin, stdout, stderr]: [OwnedFd; 3]) -> io::Result<u32> {
    let mut command = Command::new(&spawn.program);
    command.args(&spawn.args).env_clear().envs(spawn.env.iter().cloned()).current_dir(&spawn.cwd);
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
            #[cfg(target_os = "linux")]
            rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?;
            Ok(())
        });
    }
    Ok(command.spawn()?.id())
}

/// Runs until there is a reason to stop, and returns how: the grace, and whether orphans are kept.
fn serve(tree: &mut Tree, orders: &mut BufReader<&UnixStream>, signals: &Signals) -> (Duration, bool) {
    let mut tick = FIRST_TICK;
    loop {
        let has_order = !orders.buffer().is_empty() || signals.wait(Some(orders.get_ref()), tick);
        tick = if has_order { FIRST_TICK } else { (tick * 2).min(SLOWEST_TICK) };
        tree.scan();
        if tree.agent_status().is_some() || signals.terminate.load(Ordering::Relaxed) {
            return (SHORT_GRACE, false);
        }
        match has_order.then(|| read_line(orders)) {
            None | Some(Ok(Order::Start(_))) => {}
            Some(Ok(Order::Scan)) => tree.report(&Report::Scanned),
            Some(Ok(Order::Stop { grace, keep_orphans })) => return (grace, keep_orphans),
            Some(Err(_)) => return (SHORT_GRACE, false),
        }
    }
}

fn stop(tree: &mut Tree, grace: Duration, keep_orphans: bool, signals: &Signals) {
    let begun = Instant::now();
    // Past this only what we may not signal is left, such as a child of `sudo`.
    let patience = grace + Duration::from_secs(1);
    while tree.signal_children(begun.elapsed() >= grace, keep_orphans) && begun.elapsed() < patience {
        signals.wait(None, STOPPING_TICK);
    }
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
