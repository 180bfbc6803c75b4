//! Folders whose names hold a letter and its accent apart, as macOS writes them. Claude composes some such names.

use std::fs;

use crate::harness::*;

#[test]
fn the_transcript_is_found_where_claude_writes_it() {
    let bed = claude_bed(INSTANT);
    let profile = bed.home().join("profile\u{301}");
    let project = bed.project().join("cafe\u{301}");
    fs::create_dir(&profile).unwrap();
    fs::create_dir(&project).unwrap();
    fs::copy(bed.home().join(".claude.json"), profile.join(".claude.json")).unwrap();
    let start = |args: &[&str]| {
        Proxy::start(agent_proxy(&bed).args(args).current_dir(&project).env("CLAUDE_CONFIG_DIR", &profile))
    };

    let mut first = start(&[]);
    first.assert_next_turn_is_clean();
    let id = first.session_id();
    first.finish_cleanly();
    assert_eq!(start(&["--continue"]).session_id(), id);
}
