//! What the kernel says of a process.

use std::fs;

fn field(pid: u32, file: &str, name: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    value.unwrap_or(0.0)
}

pub fn rss_mb(pid: u32) -> f64 {
    field(pid, "status", "VmRSS:") / 1024.0
}

pub fn peak_mb(pid: u32) -> f64 {
    field(pid, "status", "VmHWM:") / 1024.0
}

pub fn pss_mb(pid: u32) -> f64 {
    field(pid, "smaps_rollup", "Pss:") / 1024.0
}

fn entries(folder: String) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn each_thread(pid: u32, file: &str) -> impl Iterator<Item = String> {
    entries(format!("/proc/{pid}/task")).filter_map(move |task| fs::read_to_string(task.path().join(file)).ok())
}

pub fn threads(pid: u32) -> f64 {
    field(pid, "status", "Threads:")
}

pub fn cpu_ms(pid: u32) -> f64 {
    each_thread(pid, "schedstat").filter_map(|line| line.split(' ').next()?.parse::<f64>().ok()).sum::<f64>() / 1e6
}

/// How many of its descriptors have this text in their names.
pub fn descriptors(pid: u32, text: &str) -> f64 {
    let targets = entries(format!("/proc/{pid}/fd")).filter_map(|fd| fs::read_link(fd.path()).ok());
    targets.filter(|target| target.to_string_lossy().contains(text)).count() as f64
}

pub fn children(pid: u32) -> Vec<u32> {
    let lists = Vec::from_iter(each_thread(pid, "children"));
    lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|child| child.parse().ok()).collect()
}

pub fn descendants(pid: u32) -> Vec<u32> {
    children(pid).into_iter().flat_map(|child| [child].into_iter().chain(descendants(child))).collect()
}

pub fn name(pid: u32) -> String {
    fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default().trim().to_owned()
}

pub fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A host and its keepers, without their agents.
pub fn with_keepers(pid: u32) -> Vec<u32> {
    descendants(pid).into_iter().filter(|pid| name(*pid) == "turnwise-keeper").chain([pid]).collect()
}
