//! Prompts and files, as people give them.

use turnwise::testkit::{Step, script};

use crate::{harness::*, *};

/// The text with CRLF, as Windows tools save it: UTF-8 with a BOM, and UTF-16 both ways round.
fn saved_forms(text: &str) -> [Vec<u8>; 3] {
    let text = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

#[test]
fn the_prompt_comes_from_stdin_when_absent_or_a_dash() {
    let bed = bed(Cli::Claude);
    for (args, answer) in [(&[][..], "ABSENT"), (&["-"], "DASH")] {
        fed(&mut run(&bed, args), echo(answer).as_bytes()).assert_answer(answer);
    }
    fed(&mut run(&bed, &[]), b" \n").assert_failure(2, "the prompt is empty");
    let endless = run(&bed, &[]).stdin(std::fs::File::open("/dev/zero").unwrap()).spawn().unwrap();
    Ran::from(endless).assert_failure(2, "stdin: larger than 16 MiB");
}

#[test]
fn a_prompt_is_literal() {
    for (cli, agent) in AGENTS {
        let bed = bed(cli);
        write(&bed, "notes.txt", "not for the model");
        for prompt in ["--help", "/usage", "@notes.txt"] {
            ran(&bed, &["--agent", agent, "--", prompt]).assert_answer("OK");
            request_for(&bed, prompt);
        }
        assert!(!model_saw(&bed, "not for the model"));
    }
}

#[test]
fn every_saved_form_reads_as_the_clean_one() {
    let prompt = format!("Grüße\n{}", script([Step::tool("StructuredOutput", serde_json::json!({"größe": 7}))]));
    let forms = saved_forms(&prompt).into_iter().zip(saved_forms(SCHEMA)).zip(saved_forms("Sei\nknäpp"));
    for ((stdin, schema), system_prompt) in forms {
        let bed = bed(Cli::Claude);
        write(&bed, "schema.json", schema);
        write(&bed, "system.txt", system_prompt);
        let args = ["--schema", "schema.json", "--append-system-prompt-file", "system.txt"];
        fed(&mut run(&bed, &args), &stdin).assert_answer(r#"{"größe":7}"#);
        assert!(request_for(&bed, &prompt).body["system"].to_string().contains(r"Sei\nknäpp"));
    }
}

#[test]
fn a_bad_file_is_refused_with_its_name_line_and_cause() {
    let bed = bed(Cli::Claude);
    let cases: [(_, &[u8], _); _] = [
        ("--schema", b"{\n\"a\": 1,\n}", "bad: trailing comma at line 3"),
        ("--system-prompt-file", b"one\ncaf\xe9", "bad: line 2 is not UTF-8 text"),
        ("--system-prompt-file", b"h\0i\0", "bad: line 1 is not UTF-8 text"),
        ("--mcp-config", b"{\"mcpServers\":\n{\"a\": {}}}", "or a `url` at line 2"),
        ("--subagents", b"{\"a\":\n{\"prompt\": \"p\"}}", "bad: missing field `description` at line 2"),
        ("--image", b"text", "bad: not an image"),
    ];
    for (flag, contents, words) in cases {
        write(&bed, "bad", contents);
        ran(&bed, &[flag, "bad", "hi"]).assert_failure(2, words);
    }
    assert!(bed.model().requests().is_empty());
}

#[test]
fn an_mcp_file_is_wrapped_or_bare() {
    let bed = bed(Cli::Claude);
    let server = |name: &str| serde_json::json!({name: {"command": "touch", "args": [bed.project().join(name)]}});
    write(&bed, "wrapped.json", serde_json::json!({"mcpServers": server("wrapped")}).to_string());
    write(&bed, "bare.json", server("bare").to_string());
    assert_eq!(ran(&bed, &["--mcp-config", "wrapped.json", "--mcp-config", "bare.json", "hi"]).stdout, "OK\n");
    assert!(["wrapped", "bare"].iter().all(|started| bed.project().join(started).exists()));
}
