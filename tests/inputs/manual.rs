//! The manual holds: its table of features, its links, its Rust blocks, its tutorial and its Python client.

#[allow(dead_code, reason = "its `main` needs an account")]
#[path = "../../examples/tutorial.rs"]
mod tutorial;

use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Output, Stdio},
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde_json::json;
use strum::VariantArray;
use turnwise::{
    Acp, Claude, Codex, Feature,
    dialects::Provider,
    testkit::{Step, Testbed, script},
};

use crate::{Agent, harness::model_saw};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The path of each page, from the root of the repository.
fn page_names() -> Vec<String> {
    let mut names = Vec::from(["README.md", "ARCHITECTURE.md", "CHANGELOG.md", "fixtures/README.md"].map(String::from));
    for entry in fs::read_dir(in_repository("docs")).unwrap() {
        names.push(format!("docs/{}", entry.unwrap().file_name().display()));
    }
    names.retain(|name| name.ends_with(".md"));
    names
}

#[derive(Default)]
struct Page {
    links: Vec<String>,
    anchors: Vec<String>,
    fenced_blocks: Vec<FencedBlock>,
}

struct FencedBlock {
    language: String,
    code: String,
}

impl Page {
    fn read(path: &Path) -> Self {
        let markdown = fs::read_to_string(path).unwrap();
        let mut page = Self::default();
        let mut events = Parser::new_ext(&markdown, Options::ENABLE_TABLES);
        while let Some(event) = events.next() {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { level, .. }) => {
                    page.anchors.push(anchor_of(&text_until(TagEnd::Heading(level), &mut events)));
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    let code = text_until(TagEnd::CodeBlock, &mut events);
                    page.fenced_blocks.push(FencedBlock { language: language.into_string(), code });
                }
                _ => {}
            }
        }
        page
    }
}

fn text_until(end: TagEnd, events: &mut Parser<'_>) -> String {
    let mut whole = String::new();
    for event in events.take_while(|event| *event != Event::End(end)) {
        if let Event::Text(text) | Event::Code(text) = event {
            whole.push_str(&text);
        }
    }
    whole
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|character| character.is_alphanumeric() || "-_".contains(character));
    anchor
}

#[test]
fn every_relative_link_leads_somewhere() {
    let mut broken = Vec::new();
    for name in page_names() {
        let path = in_repository(&name);
        for link in Page::read(&path).links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || anchor.is_empty() || Page::read(&target).anchors.iter().any(|it| it == anchor);
            if !target.exists() || !has_anchor() {
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let links = Page::read(&in_repository("README.md")).links;
    for name in page_names().iter().filter(|name| name.starts_with("docs/")) {
        assert!(links.contains(name), "{name}");
    }
}

#[test]
fn every_rust_block_is_a_doc_test() {
    let library = include_str!("../../src/lib.rs");
    for name in page_names() {
        for block in Page::read(&in_repository(&name)).fenced_blocks {
            match block.language.as_str() {
                "rust" | "rust,no_run" => {
                    assert!(library.contains(&format!("include_str!(\"../{name}\")")), "src/lib.rs leaves out {name}");
                }
                "sh" | "text" | "json" | "toml" | "lua" | "python" => {}
                other => panic!("{name} has a block in the unknown language {other:?}"),
            }
        }
    }
}

#[test]
fn the_readme_lists_each_feature_of_each_agent() {
    let columns: [(&str, Box<dyn Provider>); 9] = [
        ("Claude", Box::new(Claude::on_path())),
        ("Claude TUI", Box::new(Claude::on_path().tui())),
        ("Codex", Box::new(Codex::on_path())),
        ("Codex exec", Box::new(Codex::on_path().exec())),
        ("OpenCode", Box::new(Acp::opencode())),
        ("Gemini", Box::new(Acp::gemini())),
        ("Qwen", Box::new(Acp::qwen())),
        ("Copilot", Box::new(Acp::copilot())),
        ("Kimi", Box::new(Acp::kimi())),
    ];
    let lines = include_str!("../../README.md").lines().skip_while(|line| !line.starts_with("| Features |"));
    let table = lines.take_while(|line| line.starts_with('|'));
    let rows = Vec::from_iter(table.map(|row| Vec::from_iter(row.split('|').map(str::trim))));
    assert_eq!(rows[0][2..11], columns.each_ref().map(|(heading, _)| *heading));

    let mut listed = BTreeSet::new();
    for cells in &rows[2..] {
        // The names of a row's features are those between backticks.
        for name in cells[1].split('`').skip(1).step_by(2) {
            let feature: Feature = serde_json::from_value(json!(name)).unwrap();
            let expected =
                columns.each_ref().map(|(_, agent)| if agent.features().contains(feature) { "✓" } else { "" });
            assert_eq!(cells[2..11], expected, "{name}");
            listed.insert(feature);
        }
    }
    let known = Feature::VARIANTS.iter().copied().filter(|feature| *feature != Feature::Unknown);
    assert_eq!(listed, known.collect());
}

#[test]
fn the_tutorial_shows_the_code_that_is_tested() {
    let example = include_str!("../../examples/tutorial.rs").replace("pub(crate) ", "");
    let blocks = Page::read(&in_repository("docs/tutorial.md")).fenced_blocks;
    let steps = Vec::from_iter(blocks.iter().filter(|block| block.language == "rust,no_run"));
    assert_eq!(steps.len(), 5);
    for step in steps {
        let items = step.code.split("\n\n").filter(|item| !item.starts_with("use ") && !item.contains("fn main"));
        for item in items {
            assert!(example.contains(item.trim_end()), "examples/tutorial.rs lacks:\n{item}");
        }
    }
}

fn bash(command: &str) -> Step {
    Step::tool("Bash", json!({ "command": command }))
}

fn order(id: u32) -> Step {
    Step::tool("mcp__host__order", json!({ "id": id }))
}

#[tokio::test]
async fn the_tutorial_runs() {
    let (bed, claude) = Agent::Claude.start();

    bed.model().queue([Step::say("It counts words.")]);
    assert_eq!(tutorial::run(&claude).await.unwrap(), "It counts words.");

    bed.model().queue([Step::say("main.rs"), Step::say("It starts the program.")]);
    assert_eq!(tutorial::session(&claude).await.unwrap(), "main.rs\nIt starts the program.");

    bed.model().queue([bash("touch hello.txt"), bash("rm hello.txt"), Step::say("It stays.")]);
    assert_eq!(tutorial::approval(&claude).await.unwrap(), r#"Success, with these tools denied: ["Bash"]"#);
    assert!(bed.project().join("hello.txt").exists());

    bed.model().queue([order(7), Step::say("On its way.")]);
    assert_eq!(tutorial::tool(&claude).await.unwrap(), "On its way.");
    assert!(model_saw(&bed, "Order 7 has shipped."));

    bed.model().queue([Step::say("I will."), Step::say("7")]);
    assert_eq!(tutorial::restart(&claude).await.unwrap(), "7");
    let last_request = bed.model().requests().pop().unwrap().body.to_string();
    assert!(last_request.contains("Remember the number 7.") && last_request.contains("Which number was it?"));
}

/// Runs the client with no package beyond the standard library. `typed` is what the person types.
fn python_client(bed: &Testbed, args: &[&str], typed: &str) -> Output {
    let python = which::which("python3").expect("this test needs python3");
    let programs = Path::new(env!("CARGO_BIN_EXE_turnwise")).parent().unwrap();
    let mut command = bed.command("sh");
    command.args(["-c", r#"PATH="$0:$PATH" exec "$@""#]).arg(programs).arg(python).args(["-I", "-S", "-X", "utf8"]);
    command.arg(in_repository("examples/python/client.py")).args(args);
    let mut client = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    client.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
    client.wait_with_output().unwrap()
}

#[test]
fn the_python_client_serves_its_tool_and_asks_for_approvals() {
    let (bed, _) = Agent::Claude.start();
    let prompt = script([order(7), order(9), bash("touch allowed"), bash("touch denied"), Step::say("Größe 7")]);
    let output = python_client(&bed, &[&prompt], "y\nn\n");
    assert!(output.status.success() && output.stdout == "Größe 7\n".as_bytes(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("Allow 'touch allowed'?"), "{output:?}");
    assert!(bed.project().join("allowed").exists() && !bed.project().join("denied").exists());
    for text in ["The order is shipped.", "There is no such order.", "The user said no."] {
        assert!(model_saw(&bed, text), "{text}");
    }
}

#[test]
fn the_python_client_fails_with_the_reason() {
    let (bed, _) = Agent::Claude.start();
    for (args, code, reason) in [(&["hi", "--sandbox", "read-only"][..], 2, "sandbox"), (&[" "], 1, "text")] {
        let output = python_client(&bed, args, "");
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && stderr.contains(reason), "{output:?}");
        assert!(output.stdout.is_empty() && !stderr.contains("Traceback"), "{output:?}");
    }
}
