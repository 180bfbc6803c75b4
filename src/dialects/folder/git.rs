//! Finds git's own files in a folder, and reads them without letting git run anything that they name.

use std::{
    ffi::{OsStr, OsString},
    fs,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use super::{read_bytes, read_text};
use crate::{env::Environment, sys::fence};

/// A folder can put a pipe in place of any of git's files, and git would wait on it for ever.
const PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_INDEX: u64 = 1 << 30;
/// The mode of a submodule's entry, as the index stores it and as `ls-files` prints it.
const SUBMODULE_MODE: u32 = 0o160_000;
const SUBMODULE_LISTING: &[u8] = b"160000 ";

/// One line of git's configuration. The section and the last part of the key are in lower case.
pub(super) struct Setting {
    pub(super) key: OsString,
    pub(super) value: OsString,
}

/// An empty `.git` folder is no repository. Codex's sandbox can leave one behind.
pub(super) fn is_repository(folder: &Path) -> bool {
    let entry = folder.join(".git");
    entry.is_file() || has_head(&entry)
}

fn has_head(folder: &Path) -> bool {
    folder.join("HEAD").symlink_metadata().is_ok()
}

/// The folders that hold the configuration and the hooks of a checkout, or of a bare repository.
pub(super) fn git_directories(folder: &Path) -> Vec<PathBuf> {
    let entry = folder.join(".git");
    let checkouts = follow(&entry, "gitdir:").unwrap_or(entry);
    let own = [checkouts, folder.to_owned()].into_iter().filter(|directory| has_head(directory));
    own.flat_map(|own| follow(&own.join("commondir"), "").into_iter().chain([own])).collect()
}

/// Any folder can claim to be a worktree, so the main checkout must name it too.
pub(super) fn main_checkout(root: &Path) -> Option<PathBuf> {
    let link = root.join(".git");
    let entry = follow(&link, "gitdir:")?;
    if follow(&entry.join("gitdir"), "")? != link {
        return None;
    }
    let worktrees = entry.parent().filter(|list| list.ends_with(".git/worktrees"))?;
    Some(worktrees.parent()?.parent()?.to_owned())
}

/// Where one of git's pointer files leads.
fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    let bytes = read_bytes(file, 1 << 20)?;
    // Git keeps spaces at the end of the name, and stops at a NUL.
    let target = bytes.strip_prefix(prefix.as_bytes())?.trim_ascii_start();
    let end = target.iter().rposition(|byte| !b"\r\n".contains(byte))?;
    let target = target[..=end].split(|byte| *byte == 0).next()?;
    fence::admit(&file.parent()?.join(OsStr::from_bytes(target)))?.canonicalize().ok()
}

/// The `git` that the agent would find.
pub(super) struct Git<'a> {
    program: PathBuf,
    env: &'a Environment,
}

impl<'a> Git<'a> {
    pub(super) fn find(env: &'a Environment) -> Option<Self> {
        Some(Self { program: which::which_in("git", env.get("PATH"), "/").ok()?, env })
    }

    /// The settings of one file, without those that it includes. Git is asked only if the file has one of `words`.
    pub(super) fn settings_in(&self, file: &Path, words: &[&str]) -> io::Result<Vec<Setting>> {
        let is_plain = |text: String| {
            let text = text.to_ascii_lowercase();
            !text.split(|letter: char| !letter.is_ascii_alphanumeric()).any(|word| words.contains(&word))
        };
        if !file.is_file() || read_text(file).is_some_and(is_plain) {
            return Ok(Vec::new());
        }
        // Git would follow any link, so it is given the open file.
        let Ok(opened) = fence::open(file) else {
            return Ok(Vec::new());
        };
        self.list(&["--no-includes", "--file", "-"], opened.into())
    }

    /// The settings that hold outside any repository.
    pub(super) fn users_settings(&self) -> io::Result<Vec<Setting>> {
        // A wrapped agent's own `.gitconfig` could include any file of the host's.
        let source: &[&str] = if fence::is_up() { &["--system"] } else { &[] };
        self.list(source, Stdio::null())
    }

    /// The checkouts that git enters by itself, each with a configuration of its own. `.gitmodules` need not list them.
    pub(super) fn submodules(&self, checkout: &Path, git_directory: &Path) -> io::Result<Vec<PathBuf>> {
        if !may_have_submodules(git_directory) {
            return Ok(Vec::new());
        }
        let args = ["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "ls-files", "--stage", "-z"];
        let listing = self.output(checkout, &args, Stdio::null())?;
        let entries = listing.split(|byte| *byte == 0).filter(|entry| entry.starts_with(SUBMODULE_LISTING));
        let paths = entries.filter_map(|entry| split_once(entry, b'\t').1);
        Ok(paths.filter_map(|path| fence::admit(&checkout.join(OsStr::from_bytes(path)))).collect())
    }

    fn list(&self, source: &[&str], stdin: Stdio) -> io::Result<Vec<Setting>> {
        let args = [&["config", "--list", "-z"], source].concat();
        let listing = self.output("/".as_ref(), &args, stdin)?;
        let setting = |entry| {
            let (key, value) = split_once(entry, b'\n');
            Setting { key: OsStr::from_bytes(key).into(), value: OsStr::from_bytes(value.unwrap_or_default()).into() }
        };
        Ok(listing.split(|byte| *byte == 0).filter(|entry| !entry.is_empty()).map(setting).collect())
    }

    /// What git prints. Its exit status is of no use: what it cannot read now, it cannot act on later either.
    fn output(&self, folder: &Path, args: &[&str], stdin: Stdio) -> io::Result<Vec<u8>> {
        let (mut stdout, writer) = io::pipe()?;
        let mut child = Command::new(&self.program)
            .args(args)
            .current_dir(folder)
            .env_clear()
            .envs(self.env.iter())
            // A partial clone fetches what it lacks, through a program that it chooses.
            .env("GIT_ALLOW_PROTOCOL", "")
            .stdin(stdin)
            .stdout(writer)
            .stderr(Stdio::null())
            .spawn()?;
        let (sender, receiver) = mpsc::channel();
        let reader = thread::Builder::new().spawn(move || {
            let mut output = Vec::new();
            sender.send(stdout.read_to_end(&mut output).map(|_| output))
        });
        let too_slow = |_| io::Error::other(format!("git gave no answer in {PATIENCE:?}"));
        let output = reader.and_then(|_| receiver.recv_timeout(PATIENCE).map_err(too_slow)?);
        _ = child.kill();
        _ = child.wait();
        output
    }
}

/// A search of the index's bytes spares most repositories a run of git.
fn may_have_submodules(git_directory: &Path) -> bool {
    let files = fs::read_dir(git_directory).into_iter().flatten().flatten();
    let is_index = |name: &[u8]| name == b"index" || name.starts_with(b"sharedindex.");
    files.filter(|file| is_index(file.file_name().as_bytes())).any(|file| {
        let bytes = read_bytes(&file.path(), LARGEST_INDEX);
        bytes.is_none_or(|bytes| memchr::memmem::find(&bytes, &SUBMODULE_MODE.to_be_bytes()).is_some())
    })
}

fn split_once(bytes: &[u8], separator: u8) -> (&[u8], Option<&[u8]>) {
    let mut parts = bytes.splitn(2, |byte| *byte == separator);
    (parts.next().unwrap_or_default(), parts.next())
}
