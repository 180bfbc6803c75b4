//! Writes shell scripts that can be run at once.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// Makes `path` a `/bin/sh` script with this body.
pub(super) fn write(path: &Path, body: &str) -> io::Result<()> {
    // A child does the writing. If we held the file open, another thread's fork would inherit the descriptor for a
    // moment, and running the script would fail with "text file busy".
    let mut writer = Command::new("/bin/sh")
        .args(["-c", r#"cat >"$0" && chmod 700 "$0""#])
        .arg(path)
        .stdin(Stdio::piped())
        .spawn()?;
    let written = writer.stdin.take().map_or(Ok(()), |mut stdin| writeln!(stdin, "#!/bin/sh\n{body}"));
    if writer.wait()?.success() { written } else { Err(io::Error::other(format!("cannot write {}", path.display()))) }
}
