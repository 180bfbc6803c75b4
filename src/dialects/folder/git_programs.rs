//! Keeps git from running the programs that an untrusted folder names.
//!
//! A clone brings no configuration, but an archive or an upload brings its `.git` whole, and both agents run git
//! unasked. Git cannot be told to ignore a repository's configuration. So each setting that names a program is
//! overridden in the agent's environment, with the user's own value or a harmless one.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use super::{
    Folder, LeftOut,
    git::{Git, Setting, git_directories},
};
use crate::{
    env::Environment,
    messages::{ErrorCode, Fault},
    sys::fence,
};

/// The variable through which `git -c` reaches git's own children. It outranks every file.
pub(in crate::dialects) const GIT_OVERRIDES: &str = "GIT_CONFIG_PARAMETERS";
const HOOKS_PATH: &str = "core.hookspath";
/// How many of a folder's entries are looked at, when it is a workspace of repositories and not one itself.
const MOST_CHILDREN: usize = 1000;

/// An empty value would break `git diff`.
const PLAIN_DIFF: &str = r#"f() { diff -u -L "a/$1" -L "b/$1" -- "$2" "$5" || :; }; f"#;

/// How a setting that names a program is made harmless.
#[derive(Clone, Copy)]
enum Cure {
    /// The last value counts, so it gets the user's own, or else this one.
    Replace(&'static str),
    /// It adds to a list, which an empty value clears. The user's own entries are added again.
    ClearList,
    /// The first value counts, so the transport that would run it is turned off.
    Forbid(&'static str),
}
use Cure::{ClearList, Forbid, Replace};

/// The section, the last part of the key or `*` for any, and the cure. Any subsection may stand between the two.
/// The first row that fits counts.
const PROGRAMS: &[(&str, &str, Cure)] = &[
    ("alias", "*", Replace("")),
    ("browser", "cmd", Replace("false")),
    ("browser", "path", Replace("false")),
    ("core", "alternaterefscommand", Replace("true")),
    ("core", "askpass", Replace("")),
    ("core", "editor", Replace("false")),
    ("core", "fsmonitor", Replace("false")),
    ("core", "gitproxy", Forbid("protocol.git.allow")),
    ("core", "hookspath", Replace("/dev/null")),
    ("core", "pager", Replace("cat")),
    ("core", "sshcommand", Replace("ssh")),
    ("credential", "helper", ClearList),
    ("diff", "command", Replace(PLAIN_DIFF)),
    ("diff", "external", Replace(PLAIN_DIFF)),
    ("diff", "textconv", Replace("cat")),
    ("difftool", "cmd", Replace("false")),
    ("difftool", "path", Replace("false")),
    // `required` stays, so git fails rather than store a file that the filter would have encrypted.
    ("filter", "clean", Replace("")),
    ("filter", "process", Replace("")),
    ("filter", "smudge", Replace("")),
    ("gc", "recentobjectshook", Forbid("gc.pruneexpire")),
    ("gpg.ssh", "program", Replace("ssh-keygen")),
    ("gpg.x509", "program", Replace("gpgsm")),
    ("gpg", "defaultkeycommand", Replace("false")),
    ("gpg", "program", Replace("gpg")),
    ("hook", "command", Replace("true")),
    ("imap", "tunnel", Replace("false")),
    ("instaweb", "*", Replace("false")),
    ("interactive", "difffilter", Replace("cat")),
    // The user's own Git LFS runs these.
    ("lfs.customtransfer", "path", Replace("false")),
    ("lfs.extension", "clean", Replace("false")),
    ("lfs.extension", "smudge", Replace("false")),
    ("man", "cmd", Replace("false")),
    ("man", "path", Replace("false")),
    ("merge", "driver", Replace("false")),
    ("mergetool", "cmd", Replace("false")),
    ("mergetool", "path", Replace("false")),
    ("pager", "*", Replace("false")),
    ("protocol", "allow", Forbid("protocol.ext.allow")),
    ("remote", "receivepack", Forbid("protocol.file.allow")),
    ("remote", "uploadpack", Forbid("protocol.file.allow")),
    ("remote", "vcs", Replace("")),
    ("sendemail", "*", Replace("")),
    ("sequence", "editor", Replace("false")),
    ("submodule", "update", Replace("checkout")),
    ("tar", "command", Replace("false")),
    ("trailer", "cmd", Replace("true")),
    ("trailer", "command", Replace("true")),
];

/// Overrides in `env` each program that a repository in or around the folder names, and notes it as left out.
pub(in crate::dialects) fn disable_git_programs(
    folder: &Folder,
    env: &mut Environment,
    left_out: &mut LeftOut,
) -> Result<(), Fault> {
    let overrides = overrides(folder, env, left_out).map_err(|error| {
        let message = format!("cannot check what the git repository at {} runs: {error}", folder.root.display());
        Fault::new(ErrorCode::Startup, message).with_source(error)
    })?;
    if !overrides.is_empty() {
        let mut parts = Vec::from_iter(env.get(GIT_OVERRIDES).map(OsString::from));
        parts.extend(overrides.iter().map(quoted));
        env.set(GIT_OVERRIDES, parts.join(OsStr::new(" ")));
    }
    Ok(())
}

fn overrides(folder: &Folder, env: &Environment, left_out: &mut LeftOut) -> io::Result<Vec<Setting>> {
    let Some(git) = Git::find(env) else {
        return Ok(Vec::new());
    };
    let mut search = Search { git: &git, folder, env, left_out, seen: HashSet::new(), keys: BTreeSet::new() };
    // Git may pass over a `.git` that looks right to us, so every one above is searched.
    for checkout in folder.cwd.ancestors() {
        search.checkout(checkout)?;
    }
    if !folder.is_in_repository {
        for child in fs::read_dir(&folder.cwd).into_iter().flatten().flatten().take(MOST_CHILDREN) {
            search.checkout(&child.path())?;
        }
    }
    if search.keys.is_empty() {
        return Ok(Vec::new());
    }
    Ok(cures(&search.keys, &git.users_settings()?))
}

/// Collects the keys that name programs, from every file that git might read in the folder.
struct Search<'a> {
    git: &'a Git<'a>,
    folder: &'a Folder,
    env: &'a Environment,
    left_out: &'a mut LeftOut,
    seen: HashSet<PathBuf>,
    keys: BTreeSet<OsString>,
}

impl Search<'_> {
    fn checkout(&mut self, checkout: &Path) -> io::Result<()> {
        for directory in git_directories(checkout) {
            if !self.is_new(&directory) {
                continue;
            }
            self.config(&directory.join("config"))?;
            self.config(&directory.join("config.worktree"))?;
            self.hooks(&directory.join("hooks"));
            for submodule in self.git.submodules(checkout, &directory)? {
                self.checkout(&submodule)?;
            }
        }
        Ok(())
    }

    /// An include is followed whatever its condition, since the agent can change the branch.
    fn config(&mut self, file: &Path) -> io::Result<()> {
        if !self.is_new(file) {
            return Ok(());
        }
        let telling_words = PROGRAMS.iter().map(|(section, name, _)| if *name == "*" { *section } else { *name });
        let words = Vec::from_iter(telling_words.chain(["include", "includeif"]));
        for Setting { key, value } in self.git.settings_in(file, &words)? {
            if let (b"include" | b"includeif", b"path") = section_and_name(&key) {
                if let Some(included) = fence::admit(&self.included(file, value.as_ref())) {
                    self.config(&included)?;
                }
            } else if cure_for(&key).is_some() {
                self.left_out.add(format!("{} in {}", key.display(), self.folder.name(file)));
                self.keys.insert(key);
            }
        }
        Ok(())
    }

    fn included(&self, file: &Path, named: &Path) -> PathBuf {
        match (named.strip_prefix("~"), self.env.path("HOME")) {
            (Ok(in_home), Some(home)) => home.join(in_home),
            _ => file.with_file_name("").join(named),
        }
    }

    fn hooks(&mut self, directory: &Path) {
        let is_sample = |hook: fs::DirEntry| hook.file_name().as_bytes().ends_with(b".sample");
        // Git can run a hook from a folder that cannot be listed.
        let has_hooks = fs::read_dir(directory).map_or(directory.exists(), |hooks| !hooks.flatten().all(is_sample));
        if has_hooks {
            self.left_out.add(self.folder.name(directory));
            self.keys.insert(HOOKS_PATH.into());
        }
    }

    /// A file reached by a link from another folder counts anew, since what it includes is relative to the link.
    fn is_new(&mut self, path: &Path) -> bool {
        let parent = path.parent().and_then(|parent| parent.canonicalize().ok());
        parent.is_some_and(|parent| self.seen.insert(parent.join(path.file_name().unwrap_or_default())))
    }
}

fn section_and_name(key: &OsStr) -> (&[u8], &[u8]) {
    let mut parts = key.as_bytes().split(|byte| *byte == b'.');
    (parts.next().unwrap_or_default(), parts.next_back().unwrap_or_default())
}

fn cure_for(key: &OsStr) -> Option<Cure> {
    // Git LFS ignores the case of a subsection too.
    let key = key.to_string_lossy().to_ascii_lowercase();
    let is_in = |section: &str| key.starts_with(&format!("{section}."));
    let is_named = |name: &str| name == "*" || key.ends_with(&format!(".{name}"));
    PROGRAMS.iter().find(|(section, name, _)| is_in(section) && is_named(name)).map(|(_, _, cure)| *cure)
}

fn cures(keys: &BTreeSet<OsString>, users: &[Setting]) -> Vec<Setting> {
    let setting = |key: &OsStr, value: &OsStr| Setting { key: key.into(), value: value.into() };
    let (mut cures, mut clears_helpers) = (Vec::new(), false);
    for key in keys {
        match cure_for(key) {
            Some(Replace(harmless)) => {
                let own = users.iter().rfind(|own| own.key == *key);
                cures.push(setting(key, own.map_or(harmless.as_ref(), |own| &own.value)));
            }
            Some(Forbid(switch)) => cures.push(setting(switch.as_ref(), "never".as_ref())),
            Some(ClearList) => {
                cures.push(setting(key, "".as_ref()));
                clears_helpers = true;
            }
            None => {}
        }
    }
    if clears_helpers {
        let own_helpers = users.iter().filter(|own| matches!(cure_for(&own.key), Some(ClearList)));
        cures.extend(own_helpers.map(|own| setting(&own.key, &own.value)));
    }
    cures
}

/// Git reads only its own style of quoting here, which a library for shells does not promise.
fn quoted(Setting { key, value }: &Setting) -> OsString {
    let escaped = |text: &OsStr| Vec::from_iter(text.as_bytes().split(|byte| *byte == b'\'')).join(&br"'\''"[..]);
    OsString::from_vec([b"'", &escaped(key)[..], b"'='", &escaped(value), b"'"].concat())
}
