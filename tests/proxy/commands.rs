//! Reading commands: framing, `ref`, and the ones that are refused.

use serde_json::{Value, json};
use turnwise::testkit::{Act, Tui};

use crate::harness::*;

const LINE_LIMIT: usize = 32 << 20;

#[test]
fn a_bad_command_gets_an_error_and_the_session_goes_on() {
    let bed = claude_bed(INSTANT);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    proxy.assert_next_turn_is_clean();
    for (command, error) in [
        (json!({"type": "dance"}), "unknown command type: 'dance'"),
        (json!({}), "unknown command type: None"),
        (json!({"type": "submit"}), "submit needs a non-empty 'text'"),
        (json!({"type": "submit", "text": " \n"}), "submit needs a non-empty 'text'"),
        (json!({"type": "submit", "text": 7}), "submit needs a non-empty 'text'"),
        (json!({"type": "cancel"}), "cancel needs a 'turn' id"),
        (json!({"type": "cancel", "turn": "t-9"}), "no turn 't-9'"),
        (json!({"type": "cancel", "turn": "t-1"}), "t-1 has already ended"),
        (json!({"type": "answer"}), "answer needs a 'request' id"),
        (json!({"type": "answer", "request": "i-1", "dismiss": true}), "user input is not enabled"),
    ] {
        let reply = proxy.ask(command);
        assert_has(&reply, json!({"type": "error", "error": error, "turn": null}));
        assert!(reply["code"].is_string(), "{reply}");
    }
    proxy.write(b"{not json\n\xff\xfe\n[1]\n");
    proxy.assert_next_turn_is_clean();

    let Ended { code, stream } = proxy.finish();
    let unreadable = stream.matching(&json!({"type": "error", "ref": null}));
    let errors = Vec::from_iter(unreadable.0.iter().map(|error| text(&error["error"])));
    assert_eq!(errors, ["stdin line is not JSON", "stdin line is not JSON", "stdin line is not a JSON object"]);
    assert_eq!(code, Some(0));
}

#[test]
fn any_json_value_is_a_ref_and_only_the_reply_carries_it() {
    let bed = claude_bed(INSTANT);
    let mut proxy = Proxy::start(&mut agent_proxy(&bed));
    let tokens = [json!(0), json!(false), json!(""), json!([1, {"a": null}]), json!({"b": 1.5}), Value::Null];
    for token in &tokens {
        proxy.send(json!({"type": "status", "ref": token, "unknown": "field"}));
    }
    proxy.send(json!({"type": "submit", "text": "hello", "ref": "mine"}));

    let stream = proxy.finish_cleanly();
    let echoed = Vec::from_iter(stream.all("state").into_iter().map(|state| state.get("ref")));
    assert_eq!(echoed, Vec::from_iter(tokens.iter().map(|token| Some(token).filter(|token| !token.is_null()))));
    assert_eq!(stream.matching(&json!({"ref": "mine"})).types(), ["ack"]);
}

#[test]
fn crlf_a_byte_order_mark_blank_lines_and_no_last_newline_are_ordinary() {
    let faked = Faked::idle();
    let mut proxy = Proxy::spawn(&mut faked.proxy());
    let status = |token| json!({"type": "status", "ref": token});
    proxy.write(format!("\u{feff}{}\r\n\r\n\n  \t\n{}\n{}", status(1), status(2), status(3)));

    let stream = proxy.finish_cleanly();
    assert_eq!(stream.types(), ["ready", "state", "state", "state"]);
    assert_has(
        stream.all("state")[2],
        json!({"ref": 3, "turns": [], "tasks": [], "orphans": [], "input_requests": null}),
    );
}

#[test]
fn a_line_over_the_limit_is_refused_without_being_buffered() {
    let faked = Faked::idle();
    let mut proxy = Proxy::start(&mut faked.proxy());
    let sent = 8 * LINE_LIMIT;
    let megabyte = vec![b'x'; 1 << 20];
    proxy.write(r#"{"type":"submit","text":""#);
    (0..sent / megabyte.len()).for_each(|_| proxy.write(&megabyte));
    proxy.write("\"}\n");
    assert_has(&proxy.status(), json!({"type": "state", "turns": []}));

    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.process.pid)).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")).unwrap();
    assert!(peak.trim().parse::<usize>().unwrap() * 1024 < sent / 2, "peak memory was {peak} kB");

    let padding = "x".repeat(LINE_LIMIT - 100);
    assert_has(&proxy.ask(json!({"type": "status", "padding": padding})), json!({"type": "state"}));
    let Ended { code, stream } = proxy.finish();
    assert!(text(&stream.only("error")["error"]).contains("32 MiB"), "{stream}");
    assert_eq!(code, Some(0));
}

#[test]
fn a_client_that_stops_reading_loses_nothing_and_can_still_cancel() {
    const BLOCKS: usize = 200;
    let (written, interrupted) = (Fifo::new(), Fifo::new());
    let block = |number: usize| format!("{number} {}", "x".repeat(50_000));
    let interruption = json!({"type": "user", "message": {"role": "user", "content": [
        {"type": "text", "text": "[Request interrupted by user]"},
    ]}});
    let mut acts = Vec::from([Tui::Start, Tui::ReadPrompt, Tui::AcceptPrompt].map(Act::from));
    acts.extend((0..BLOCKS).map(|number| Tui::Say(block(number)).into()));
    acts.extend([Act::Run(written.sender("all")), Act::Await("\x1b[27u".into()), Act::Run(interrupted.sender("seen"))]);
    acts.extend([Tui::Entry(interruption).into(), Tui::State("idle".into()).into(), Act::AwaitEof]);
    let faked = Faked::new(acts);

    let mut proxy = Proxy::start(&mut faked.proxy());
    let id = proxy.submit("flood me");
    proxy.wait_in(&id, "turn_start");
    written.receive();
    proxy.send(json!({"type": "cancel", "turn": id}));
    interrupted.receive();

    let turn = proxy.turn(&id);
    turn.assert_end(json!({"outcome": "cancelled", "basis": "marker:interrupted"}));
    assert!(turn.said().into_iter().eq((0..BLOCKS).map(block)), "blocks were lost or reordered");
    proxy.finish_cleanly();
}
