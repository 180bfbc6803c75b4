//! `turnwise history`.

use serde_json::json;
use turnwise::testkit::Step;

use crate::*;

fn history(bed: &Testbed, args: &[&str]) -> Ran {
    fed(bed.command(TURNWISE).arg("history").args(args).stdout(Stdio::piped()).stderr(Stdio::piped()), b"")
}

#[test]
fn conversations_are_listed_and_printed_without_control_characters() {
    for (cli, agent) in AGENTS {
        let bed = bed(cli);
        bed.model().queue([Step::say("red \u{1b}[31m\u{9b}")]);
        assert_eq!(ran(&bed, &["--agent", agent, "Hello \u{1b}[2J\nthere"]).code, Some(0));

        let listed: Value = serde_json::from_str(&history(&bed, &["--agent", agent, "--json"]).stdout).unwrap();
        let id = listed["id"].as_str().unwrap();
        let list = history(&bed, &["--agent", agent]).stdout;
        assert!(list.starts_with(id) && list.ends_with("UTC  Hello \\u001b[2J there\n"), "{list}");
        history(&bed, &["--agent", agent, id]).assert_answer("> Hello \\u001b[2J\n> there\n\nred \\u001b[31m\\u009b\n");
        let events = history(&bed, &["--agent", agent, "--json", id]).events();
        assert!(events.iter().any(|event| event["text"] == "red \u{1b}[31m\u{9b}"));
        assert_eq!(history(&bed, &["--agent", agent, "-C", bed.home().to_str().unwrap()]).stdout, "");
    }
}

#[test]
fn an_unknown_id_is_2_and_with_json_a_lone_error() {
    let bed = bed(Cli::Claude);
    history(&bed, &["../secret"]).assert_failure(2, "no conversation");
    let events = history(&bed, &["--json", "../secret"]).events();
    harness::assert_has(&events[0], json!({"type": "error", "code": "unknown_conversation"}));
}
