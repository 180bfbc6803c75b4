//! Saved conversations, listed and read with no model call.

use std::{fs, io::Write, path::PathBuf};

use serde_json::{Value, json};
use turnwise::{
    Claude, Codex, Driver, ErrorCode, Event, EventKind, Isolated, Outcome, ToolAction,
    testkit::{Cli, Step, Testbed, script},
};

use crate::checked;

const ID: &str = "11111111-1111-4111-8111-111111111111";

fn bed_and_driver(cli: Cli) -> (Testbed, Driver) {
    let bed = Testbed::new().unwrap().with_cli(cli).unwrap();
    let driver = if cli == Cli::Claude { bed.driver(Claude::on_path()) } else { bed.driver(Codex::on_path()) };
    (bed, driver.unwrap())
}

fn shell(cli: Cli, command: &str) -> Step {
    match cli {
        Cli::Claude => Step::tool("Bash", json!({ "command": command })),
        _ => Step::tool("exec_command", json!({ "cmd": command })),
    }
}

async fn read(bed: &Testbed, driver: &Driver, id: &str) -> Vec<Event> {
    let mut past = driver.read_conversation(bed.project(), id).await.unwrap();
    let mut events = Vec::new();
    while let Some(event) = past.next().await {
        events.push(event.unwrap());
    }
    checked(events)
}

/// One line for each event that a person would see.
fn story(events: &[Event]) -> Vec<String> {
    let line = |event: &Event| match &event.kind {
        EventKind::Ack(ack) => Some(format!("{:?} {}", ack.command, ack.prompt.as_ref()?)),
        EventKind::Text { text } => Some(text.clone()),
        EventKind::ToolUse(call) => match &call.action {
            ToolAction::Run { command } => Some(format!("run {command}")),
            _ => Some(call.tool.clone()),
        },
        EventKind::ToolResult(result) => Some(format!("{:?} {}", result.status, result.output().trim())),
        EventKind::TurnEnd(end) => Some(format!("{:?}", end.outcome)),
        EventKind::Steered(steered) => Some(format!("{:?}", steered.state)),
        EventKind::Notice(notice) => Some(format!("{:?}", notice.kind)),
        _ => None,
    };
    events.iter().filter_map(line).collect()
}

#[tokio::test]
async fn a_conversation_and_its_fork_are_listed_and_read_through_each_interface() {
    for cli in [Cli::Claude, Cli::Codex] {
        let (bed, driver) = bed_and_driver(cli);
        assert_eq!(driver.conversations(bed.project()).await.unwrap(), []);
        let other =
            if cli == Cli::Claude { bed.driver(Claude::on_path().tui()) } else { bed.driver(Codex::on_path().exec()) };
        let other = other.unwrap();
        bed.model().queue([shell(cli, "echo hi"), Step::say("one"), Step::say("two")]);
        let first_prompt = "See @a and [$b](c), größe.";
        let first = driver.run(first_prompt).await.unwrap().session_id;
        let fork = other.run("Go on.").resume(&first).fork().await.unwrap().session_id;
        let requests = bed.model().requests().len();

        for reader in [&driver, &other] {
            let listed = reader.conversations(bed.project()).await.unwrap();
            assert_eq!(Vec::from_iter(listed.iter().map(|it| &it.id)), [&fork, &first]);
            assert_eq!(listed[1].first_prompt.as_deref(), Some(first_prompt));
            let events = read(&bed, reader, &fork).await;
            let submit = format!("Submit {first_prompt}");
            let expected =
                [&submit, "run echo hi", "Completed hi", "one", "Success", "Submit Go on.", "two", "Success"];
            assert_eq!(story(&events), expected);
            assert!(events.iter().all(|event| event.at.unwrap().abs_diff(listed[0].updated_at) < 3_600_000));
        }
        assert_eq!(driver.conversations(bed.home()).await.unwrap(), []);
        for id in [ID, "../x", "", &format!("../{first}")] {
            let fault = driver.read_conversation(bed.project(), id).await.unwrap_err();
            assert_eq!(fault.code, ErrorCode::UnknownConversation, "{fault}");
        }
        assert_eq!(bed.model().requests().len(), requests);
    }
}

#[tokio::test]
async fn a_conversation_is_read_while_its_turn_runs_and_after_a_cancel() {
    for cli in [Cli::Claude, Cli::Codex] {
        let (bed, driver) = bed_and_driver(cli);
        let (session, _events) = driver.session().open().await.unwrap();
        let id = session.ready().await.unwrap().session_id;
        // More turns than Codex gives in one page.
        for _ in 0..11 {
            session.submit("Reply with exactly: done").await.unwrap().await.unwrap();
        }
        bed.model().queue([shell(cli, "echo marker"), Step::say("never").held("gate")]);
        let requests = bed.model().requests().len();
        let turn = session.submit("Wait.").await.unwrap();
        let model = bed.model();
        model.request(|_| model.requests().len() >= requests + 2).await;

        let outcomes = |events: &[Event]| {
            let outcome =
                |event: &Event| if let EventKind::TurnEnd(end) = &event.kind { Some(end.outcome) } else { None };
            Vec::from_iter(events.iter().filter_map(outcome))
        };
        let meanwhile = outcomes(&read(&bed, &driver, &id).await);
        assert_eq!(meanwhile[..11], [Outcome::Success; 11]);
        // The running turn may not have been saved yet.
        assert!(matches!(meanwhile[11..], [] | [Outcome::Error]), "{meanwhile:?}");
        session.cancel(turn.id()).await.unwrap();
        turn.await.unwrap();
        session.finish().await.unwrap();
        assert_eq!(outcomes(&read(&bed, &driver, &id).await)[11..], [Outcome::Cancelled]);
    }
}

#[tokio::test]
async fn an_isolated_home_has_its_own_history() {
    for cli in [Cli::Claude, Cli::Codex] {
        let (bed, driver) = bed_and_driver(cli);
        let home = bed.tmp().join("tenant");
        let tenant = driver.clone().isolated(Isolated::api_key("sk-tenant-key").home(&home)).unwrap();
        let id = tenant.run("Reply with exactly: mine").await.unwrap().session_id;
        assert_eq!(story(&read(&bed, &tenant, &id).await)[1..], ["mine", "Success"]);
        assert_eq!(tenant.conversations(bed.project()).await.unwrap().len(), 1);
        assert_eq!(driver.conversations(bed.project()).await.unwrap(), []);
        let by_folder = match cli {
            Cli::Claude => bed.driver(Claude::on_path().config_dir(home.join(".claude"))),
            _ => bed.driver(Codex::on_path().config_dir(home.join(".codex"))),
        };
        assert_eq!(by_folder.unwrap().conversations(bed.project()).await.unwrap()[0].id, id);
    }
}

#[tokio::test]
async fn claudes_parallel_tools_compaction_and_structured_answer_are_read() {
    let (bed, driver) = bed_and_driver(Cli::Claude);
    let both = shell(Cli::Claude, "echo a").and_tool("Bash", json!({ "command": "echo b" }));
    let id = driver.run(script([both, Step::say("one")])).await.unwrap().session_id;
    driver.run("/compact").interpret_prompts().resume(&id).await.unwrap();
    bed.model().queue([Step::tool("StructuredOutput", json!({}))]);
    driver.run("/literal").schema(json!({ "type": "object" })).resume(&id).await.unwrap();
    let story = story(&read(&bed, &driver, &id).await);
    for line in ["Completed a", "Completed b", "one", "Compacted", "Submit /literal"] {
        assert_eq!(story.iter().filter(|told| *told == line).count(), 1, "{line}: {story:#?}");
    }
    assert_eq!(story.iter().filter(|told| *told == "Success").count(), 2, "{story:#?}");
}

fn transcript(bed: &Testbed, entries: &[Value]) -> PathBuf {
    let project = bed.project().to_str().unwrap().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let folder = bed.home().join(".claude/projects").join(project);
    fs::create_dir_all(&folder).unwrap();
    let file = folder.join(format!("{ID}.jsonl"));
    fs::write(&file, String::from_iter(entries.iter().map(|entry| format!("{entry}\n")))).unwrap();
    file
}

#[tokio::test]
async fn what_claude_has_rewound_is_left_out_and_a_steer_joins_its_turn() {
    let (bed, driver) = bed_and_driver(Cli::Claude);
    let prompt = |uuid: &str, parent: Option<&str>| json!({ "type": "user", "uuid": uuid, "parentUuid": parent, "cwd": bed.project(), "message": { "content": uuid } });
    let reply = |uuid: &str, parent: &str| {
        let message = json!({ "id": uuid, "content": uuid, "stop_reason": "end_turn" });
        json!({ "type": "assistant", "uuid": uuid, "parentUuid": parent, "message": message })
    };
    let steer = json!({ "type": "queued_command", "prompt": "faster", "commandMode": "prompt" });
    let file = transcript(
        &bed,
        &[
            prompt("first", None),
            json!({ "type": "attachment", "uuid": "steer", "parentUuid": "first", "attachment": steer }),
            reply("one", "steer"),
            prompt("abandoned", Some("one")),
            reply("gone", "abandoned"),
            prompt("second", Some("one")),
            reply("two", "second"),
            prompt("rewound", Some("two")),
            reply("gone too", "rewound"),
            json!({ "type": "last-prompt", "leafUuid": "two", "rewound": true }),
        ],
    );
    fs::File::options().append(true).open(file).unwrap().write_all(br#"{"type":"user","mess"#).unwrap();
    let expected = ["Submit first", "Steer faster", "Joined", "one", "Success", "Submit second", "two", "Success"];
    assert_eq!(story(&read(&bed, &driver, ID).await), expected);
}

#[tokio::test]
async fn a_listing_reads_only_the_head_and_the_tail() {
    let (bed, driver) = bed_and_driver(Cli::Claude);
    let file =
        transcript(&bed, &[json!({ "type": "user", "cwd": bed.project(), "message": { "content": "é".repeat(999) } })]);
    let mut file = fs::File::options().append(true).open(file).unwrap();
    // The hole takes no room on the disk, and reading it would take minutes.
    file.set_len(1 << 40).unwrap();
    writeln!(file, "\n{}", json!({ "type": "custom-title", "customTitle": "Named" })).unwrap();
    let listed = driver.conversations(bed.project()).await.unwrap();
    assert_eq!(listed[0].label(), "Named");
    assert_eq!(listed[0].first_prompt, Some("é".repeat(200)));
}

#[tokio::test]
async fn a_codex_that_exits_is_quoted() {
    let bed = Testbed::new().unwrap();
    fs::create_dir_all(bed.home().join(".codex")).unwrap();
    let broken = bed.add_script("broken", "echo no such luck >&2; exit 1").unwrap();
    let fault = bed.driver(Codex::at(broken)).unwrap().conversations(bed.project()).await.unwrap_err();
    assert!(fault.message.contains("no such luck"), "{fault}");
}

#[tokio::test]
async fn under_a_launcher_nothing_is_read_outside_its_wrapper() {
    let (bed, codex) = bed_and_driver(Cli::Codex);
    let wrapper = bed.add_script("wrapper", r#"touch "$HOME/wrapped"; exec "$@""#).unwrap();
    let confined = |driver: Driver| {
        let wrapper = turnwise::Wrapper::new(&wrapper);
        driver.launcher(move |_| Ok(wrapper.clone()))
    };
    assert_eq!(confined(codex).conversations(bed.project()).await.unwrap(), []);
    assert!(bed.home().join("wrapped").exists());
    let claude = confined(bed.driver(Claude::at(&wrapper)).unwrap());
    assert_eq!(claude.conversations(bed.project()).await.unwrap_err().code, ErrorCode::Unsupported);
}

#[tokio::test]
async fn a_real_steer_is_read_as_one() {
    for cli in [Cli::Claude, Cli::Codex] {
        let (bed, driver) = bed_and_driver(cli);
        let (session, _events) = driver.session().open().await.unwrap();
        let id = session.ready().await.unwrap().session_id;
        // The steer may reach the agent a moment after the first reply, and the later calls give it time to join.
        let call = || shell(cli, "echo hi");
        bed.model().queue([call().held("gate"), call(), call(), Step::say("done")]);
        let turn = session.submit("Begin.").await.unwrap();
        bed.model().request(|_| true).await;
        let steered = session.steer(turn.id(), "Faster.");
        bed.model().release("gate");
        steered.await.unwrap();
        turn.await.unwrap();
        session.finish().await.unwrap();
        let mut story = story(&read(&bed, &driver, &id).await);
        story.retain(|line| !line.ends_with(" hi"));
        assert_eq!(story, ["Submit Begin.", "Steer Faster.", "Joined", "done", "Success"]);
    }
}

#[tokio::test]
async fn a_subagent_of_codex_is_a_task_that_ends_and_is_not_listed() {
    let (bed, driver) = bed_and_driver(Cli::Codex);
    let task = json!({ "message": "Reply with exactly: sub" });
    let launch = Step::default().and_namespaced_tool("multi_agent_v1", "spawn_agent", task);
    // Only this model gives its subagent a task that the scripted model can read.
    let id = driver.run(script([launch])).model("gpt-5.5").await.unwrap().session_id;
    let kinds = crate::kinds(&read(&bed, &driver, &id).await);
    assert!(kinds.contains(&"task_end") && !kinds.contains(&"error"), "{kinds:?}");
    assert_eq!(driver.conversations(bed.project()).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_prompt_with_a_document_is_read_back_as_its_own_words() {
    for cli in [Cli::Claude, Cli::Codex] {
        let (bed, driver) = bed_and_driver(cli);
        let (session, _events) = driver.session().open().await.unwrap();
        let prompt = turnwise::Prompt::from("Sum it up.").document("notes.md", "Many words.");
        session.submit(prompt).await.unwrap().await.unwrap();
        session.finish().await.unwrap();
        let id = driver.conversations(bed.project()).await.unwrap().remove(0).id;
        assert!(story(&read(&bed, &driver, &id).await)[0].starts_with("Submit Sum it up."), "{cli:?}");
    }
}
