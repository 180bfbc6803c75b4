//! `AGENTPROXY_LOG`: the library's traces, appended to a file that only this user can read.

use std::{
    fs::{OpenOptions, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
    sync::Mutex,
};

use tracing::Level;
use tracing_subscriber::{filter::dynamic_filter_fn, prelude::*};

use crate::{
    env::{Environment, Redactor},
    fronts::stdio::trace::withholds_content,
    messages::{ErrorCode, Fault},
};

pub(super) fn install(env: &Environment) -> Result<(), Fault> {
    let Some(path) = env.path("AGENTPROXY_LOG") else {
        return Ok(());
    };
    let file = open(&path).map_err(|error| {
        Fault::new(
            ErrorCode::BadOptions,
            format!("cannot open {}, which AGENTPROXY_LOG names: {error}", path.display()),
        )
    })?;
    let log = Mutex::new(Redacting { file, redactor: Redactor::for_environment(env) });
    // The library traces content at the lowest level, and at no other.
    let filter = dynamic_filter_fn(|trace, _| *trace.level() != Level::TRACE || !withholds_content());
    let layer = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(log).with_filter(filter);
    // A host that calls `main` with a subscriber of its own keeps it.
    _ = tracing_subscriber::registry().with(layer).try_init();
    Ok(())
}

fn open(path: &Path) -> io::Result<std::fs::File> {
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    Ok(file)
}

/// A tool's output can hold a token, and goes into the log with the rest of stdout.
struct Redacting {
    file: std::fs::File,
    redactor: Redactor,
}

impl Write for Redacting {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        self.file.write_all(self.redactor.redact(&String::from_utf8_lossy(record)).as_bytes()).map(|()| record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
