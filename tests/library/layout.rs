//! Holds the imports of `src` to the code map in ARCHITECTURE.md.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

/// One row of the code map.
struct Folder {
    name: String,
    may_import: BTreeSet<String>,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn code_map() -> Vec<Folder> {
    let page = fs::read_to_string(root().join("ARCHITECTURE.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `src/"));
    let folder = |row: &str| {
        let imports = row.split('|').nth(2).unwrap();
        Folder {
            name: row.split('`').next().unwrap().to_owned(),
            may_import: imports.split('`').skip(1).step_by(2).map(str::to_owned).collect(),
        }
    };
    rows.map(folder).collect()
}

fn source_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { source_files(&path) } else { vec![path] });
    files
        .filter(|file| file.extension().is_some_and(|it| it == "rs") && !file.to_string_lossy().ends_with("tests.rs"))
        .collect()
}

/// A file without its comments and its unit tests.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

/// The first name of each path that begins with `crate::`.
fn imported_names(code: &str) -> BTreeSet<String> {
    let first_name =
        |path: &str| String::from_iter(path.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_'));
    let mut names = BTreeSet::new();
    for (start, _) in code.match_indices("crate::") {
        // A visibility such as `pub(in crate::sys)` imports nothing.
        if code[..start].ends_with("(in ") {
            continue;
        }
        let path = &code[start + "crate::".len()..];
        names.insert(first_name(path));
        let mut depth = 0;
        for (at, c) in path.char_indices().take_while(|_| path.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match c {
                '{' | ',' if depth == 1 => _ = names.insert(first_name(&path[at + 1..])),
                _ if depth == 0 => break,
                _ => {}
            }
        }
    }
    names.remove("");
    names
}

#[test]
fn the_code_map_lists_every_folder() {
    let entries = fs::read_dir(root().join("src")).unwrap().map(|entry| entry.unwrap().file_name());
    let on_disk = BTreeSet::from_iter(entries.map(|name| name.into_string().unwrap()).filter(|name| name != "lib.rs"));
    assert_eq!(BTreeSet::from_iter(code_map().into_iter().map(|folder| folder.name)), on_disk);
}

#[test]
fn each_folder_imports_exactly_what_the_code_map_says() {
    // The binaries are crates of their own, so the compiler holds them to the public API.
    for folder in code_map().into_iter().filter(|folder| folder.name != "bin") {
        let files = source_files(&root().join("src").join(&folder.name));
        let mut imported = BTreeSet::from_iter(files.iter().flat_map(|file| imported_names(&code_of(file))));
        imported.remove(&folder.name);
        assert_eq!(imported, folder.may_import, "src/{}", folder.name);
    }
}

#[test]
fn a_folder_imports_only_those_above_it_so_there_is_no_cycle() {
    let mut above = BTreeSet::new();
    for folder in code_map() {
        assert!(folder.may_import.is_subset(&above), "src/{} imports a folder that is listed below it", folder.name);
        above.insert(folder.name);
    }
}

#[test]
fn the_tracker_names_no_vendor_and_no_front_and_does_no_io() {
    let words = ["claude", "codex", "tui", "stdin", "stdout", "proxy", "tokio", "actix", "std::fs", "::now()"];
    for file in source_files(&root().join("src/tracker")) {
        let text = fs::read_to_string(&file).unwrap().to_lowercase();
        let found = Vec::from_iter(words.iter().filter(|word| text.contains(*word)));
        assert!(found.is_empty(), "{} has {found:?}", file.display());
    }
}
