//! A launcher that shows an agent the system's programs, its own folders, and nothing else.

use std::{error::Error, os::unix::fs::MetadataExt, path::Path};

use turnwise::{AgentLaunch, Wrapper};

/// What programs need in order to run, to resolve names and to check certificates. Not every system has all of them.
const SYSTEM: [&str; 15] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/passwd",
    "/etc/group",
    "/etc/nsswitch.conf",
    "/etc/hosts",
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    // An administrator's rules for the agents must hold inside too.
    "/etc/claude-code",
    "/etc/codex",
];

pub fn confine(agent: &AgentLaunch<'_>) -> Result<Wrapper, Box<dyn Error + Send + Sync>> {
    // The host reads instruction files from anywhere in a repository, and follows links that stay in it.
    // An empty `.git` is no repository. Codex's sandbox puts one in `/tmp` while a command runs.
    let is_repository =
        |folder: &&Path| folder.join(".git").is_file() || folder.join(".git/HEAD").symlink_metadata().is_ok();
    if let Some(root) = agent.cwd.ancestors().skip(1).find(is_repository) {
        return Err(format!("a tenant's folder must not be inside the repository {}", root.display()).into());
    }
    let mut bwrap = Wrapper::new("bwrap")
        // The agent needs the network for its model.
        .args(["--unshare-all", "--share-net", "--unshare-user", "--cap-drop", "ALL"])
        // Our keeper is then the first process inside, which no tool can kill or stop.
        .arg("--as-pid-1")
        .args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    if let Some(temporary) = agent.env.path("TMPDIR") {
        bwrap = bwrap.arg("--tmpfs").arg(temporary);
    }
    for path in SYSTEM {
        bwrap = bwrap.args(["--ro-bind-try", path, path]);
    }

    let home = agent.home.ok_or("the agent has no home")?;
    if home.metadata()?.uid() == 0 {
        // Root without its capabilities could not start the agent's own sandbox.
        bwrap = bwrap.args(["--uid", "1000", "--gid", "1000"]);
    }
    let extra_dirs = agent.extra_dirs.iter().map(|folder| folder.as_path());
    for folder in [home, agent.cwd, agent.private_dir].into_iter().chain(extra_dirs) {
        bwrap = bwrap.arg("--bind").args([folder, folder]);
    }
    if let Some(profile) = agent.profile.filter(|profile| !profile.starts_with(home)) {
        bwrap = bwrap.arg("--bind").args([profile, profile]);
    }

    // Codex needs the rest of its package. Claude is one file.
    let program = agent.program.canonicalize()?;
    let is_package = |folder: &&Path| folder.join("codex-package.json").exists();
    let install = program.ancestors().find(is_package).unwrap_or(&program);
    for path in [install, agent.helper_program] {
        bwrap = bwrap.arg("--ro-bind").args([path, path]);
    }
    if agent.program != program && !SYSTEM.iter().any(|path| agent.program.starts_with(path)) {
        bwrap = bwrap.arg("--symlink").args([&program, agent.program]);
    }
    Ok(bwrap.arg("--"))
}
