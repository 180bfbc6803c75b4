//! The process table on macOS. It is type-checked, and has not run on a Mac.

use std::{mem, ptr};

use super::{Entry, Identity, procargs, session_of};

/// Room for the processes that start between the count and the listing.
const SPARE_ROOM: usize = 256;

pub(crate) fn all() -> Vec<Entry> {
    let live = |pid| {
        let info = describe(pid).filter(|info| info.pbi_status != libc::SZOMB)?;
        Some(Entry { pid, started: start_time(&info), parent: info.pbi_ppid, session: session_of(pid) })
    };
    pids().into_iter().filter_map(live).collect()
}

pub(crate) fn identify(pid: u32) -> Option<Identity> {
    Some(Identity { pid, started: start_time(&describe(pid)?) })
}

/// This process's children.
pub(crate) fn children() -> Vec<u32> {
    all().into_iter().filter(|entry| entry.parent == std::process::id()).map(|entry| entry.pid).collect()
}

/// A process's arguments, with a NUL after each. The result is empty if they cannot be read.
pub(crate) fn arguments(pid: u32) -> Vec<u8> {
    read_procargs(pid).unwrap_or_default().arguments
}

/// The variables that a process started with, with a NUL after each. The result is empty if they cannot be read.
pub(crate) fn environment(pid: u32) -> Vec<u8> {
    read_procargs(pid).unwrap_or_default().environment
}

fn pids() -> Vec<u32> {
    // SAFETY: without a buffer it only counts.
    let count = unsafe { libc::proc_listallpids(ptr::null_mut(), 0) };
    let mut pids = vec![0_u32; usize::try_from(count).unwrap_or(0) + SPARE_ROOM];
    let bytes = size_of_val(pids.as_slice()).try_into().unwrap_or(0);
    // SAFETY: the buffer holds that many bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes) };
    pids.truncate(count.try_into().unwrap_or(0));
    pids.retain(|pid| *pid != 0);
    pids
}

fn describe(pid: u32) -> Option<libc::proc_bsdinfo> {
    const SIZE: libc::c_int = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: the struct is plain data, and the call writes no more than its size.
    unsafe {
        let mut info: libc::proc_bsdinfo = mem::zeroed();
        let written = libc::proc_pidinfo(pid.cast_signed(), libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), SIZE);
        (written == SIZE).then_some(info)
    }
}

fn start_time(info: &libc::proc_bsdinfo) -> u64 {
    info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec
}

fn read_procargs(pid: u32) -> Option<procargs::Procargs> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.cast_signed()];
    let mut size = 0;
    // SAFETY: without a buffer it only writes the size.
    if unsafe { libc::sysctl(name.as_mut_ptr(), 3, ptr::null_mut(), &mut size, ptr::null_mut(), 0) } != 0 {
        return None;
    }
    let mut block = vec![0_u8; size];
    // SAFETY: the buffer holds `size` bytes.
    if unsafe { libc::sysctl(name.as_mut_ptr(), 3, block.as_mut_ptr().cast(), &mut size, ptr::null_mut(), 0) } != 0 {
        return None;
    }
    block.truncate(size);
    procargs::parse(&block)
}
