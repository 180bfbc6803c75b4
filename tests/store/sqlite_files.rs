//! The files of a store in SQLite.

use std::{fs, os::unix::fs::PermissionsExt};

use turnwise::store::Store;

use crate::either::support::*;

#[test]
fn every_file_is_private() {
    for was_touched in [false, true] {
        let site = Site::new(Cli::Codex);
        if was_touched {
            fs::write(site.database.file(), "").unwrap();
            fs::set_permissions(site.database.file(), fs::Permissions::from_mode(0o644)).unwrap();
        }
        let _session = site.open(KEY);
        let files = files_in(site.database.file().parent().unwrap());
        assert_eq!(files.len(), 4, "{files:?}");
        for file in files {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        }
    }
}

#[test]
fn a_path_is_taken_as_it_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("größe 100%41 #1.db");
    let store = wait(Store::connect(&format!("sqlite://{}", file.display()))).unwrap();
    wait(store.session(KEY).open()).unwrap();
    assert!(files_in(folder.path()).iter().all(|it| it.to_string_lossy().starts_with(file.to_str().unwrap())));
}

#[test]
fn what_is_no_store_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let notes = folder.path().join("notes.txt");
    fs::write(&notes, "My notes. ".repeat(100)).unwrap();
    for path in [&notes, &folder.path().join("missing/store.db")] {
        let refusal = wait(Store::connect(&format!("sqlite://{}", path.display()))).unwrap_err();
        assert!(refusal.to_string().contains(path.file_name().unwrap().to_str().unwrap()), "{refusal}");
    }
    assert_eq!(fs::read_to_string(&notes).unwrap(), "My notes. ".repeat(100));
    for url in ["sqlite://", "sqlite://:memory:", "sqlite://a.db?mode=ro", "a.db"] {
        assert_eq!(wait(Store::connect(url)).unwrap_err().code, ErrorCode::BadOptions);
    }
}
