//! What these tests share with the target `acp`.

pub mod client;

use std::{io::Cursor, time::Duration};

use turnwise::{
    Event, Pool, PoolStats,
    testkit::{self, Testbed},
};

pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn checked(events: Vec<Event>) -> Vec<Event> {
    testkit::check(&events.iter().map(|event| serde_json::to_value(event).unwrap()).collect::<Vec<_>>()).unwrap();
    events
}

pub fn kinds(events: &[Event]) -> Vec<&'static str> {
    events.iter().map(|event| (&event.kind).into()).collect()
}

/// A pool announces no change of its numbers, so they are asked for until they fit.
pub async fn stats_when(pool: &Pool, fits: impl Fn(&PoolStats) -> bool) -> PoolStats {
    let mut ticks = tokio::time::interval(Duration::from_millis(5));
    let fitting = async {
        loop {
            match pool.stats().await {
                stats if fits(&stats) => return stats,
                _ => ticks.tick().await,
            };
        }
    };
    tokio::time::timeout(PATIENCE, fitting).await.unwrap()
}

/// The live processes that work in this testbed's home and have the text in their command lines.
pub fn processes(bed: &Testbed, text: &str) -> Vec<u32> {
    let has = |pid: u32, file: &str, text: &str| {
        let bytes = std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).replace('\0', " ").contains(text)
    };
    let pids = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| has(*pid, "environ", bed.home().to_str().unwrap()) && has(*pid, "cmdline", text)).collect()
}

pub fn wait_until_gone(pid: u32) {
    use rustix::{event, process};
    if let Ok(pidfd) = process::pidfd_open(process::Pid::from_raw(pid as i32).unwrap(), process::PidfdFlags::empty()) {
        let patience = event::Timespec { tv_sec: 60, tv_nsec: 0 };
        assert_eq!(event::poll(&mut [event::PollFd::new(&pidfd, event::PollFlags::IN)], Some(&patience)), Ok(1));
    }
}

pub fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// The work is dropped only after the panic has begun, so that its client prints the stream.
pub async fn patiently<T>(work: impl Future<Output = T>) -> T {
    let work = std::pin::pin!(work);
    tokio::time::timeout(PATIENCE, work).await.expect("it hangs")
}

pub fn png() -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    image::RgbImage::new(8, 8).write_to(&mut file, image::ImageFormat::Png).unwrap();
    file.into_inner()
}
