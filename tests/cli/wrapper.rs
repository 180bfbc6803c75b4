//! `--wrapper`, with bubblewrap and its pid namespace around the real CLIs.

use std::fs;

use turnwise::testkit::{Step, script};

use crate::{harness::*, *};

/// The agent can write only to the testbed, and cannot see the folder that the first argument names.
const WRAPPER: &str = r#"hidden=$1; shift
test -x "$TURNWISE_AGENT_PROGRAM" && test -x "$TURNWISE_HELPER_PROGRAM" || exit 9
exec bwrap --unshare-user --unshare-pid --as-pid-1 --ro-bind / / --proc /proc --dev /dev --tmpfs "$hidden" \
  --bind "$HOME" "$HOME" --bind "$PWD" "$PWD" --tmpfs "$TMPDIR" --bind "$TURNWISE_PRIVATE_DIR" "$TURNWISE_PRIVATE_DIR" -- "$@""#;

fn shell(cli: Cli, command: &str) -> Step {
    if cli == Cli::Claude { bash(command) } else { exec_command(command) }
}

#[test]
fn the_wrapper_holds_and_a_killed_host_leaves_nothing_of_it() {
    for (cli, agent) in AGENTS {
        let bed = bed(cli);
        bed.add_script("wrapper", WRAPPER).unwrap();
        let hidden = bed.bin().join("a $folder; with odd words");
        fs::create_dir(&hidden).unwrap();
        fs::write(hidden.join("note"), "").unwrap();
        let hidden = hidden.to_str().unwrap();

        // The command waits until its daemon has left the process group, which the agent may kill at the command's end.
        let daemon = r#"(setsid sh -c 'trap "" TERM; echo >started; sleep 600' >/dev/null 2>&1 &)"#;
        let command = format!("ls -a '{hidden}' > seen; mkfifo started; {daemon}; cat started");
        let prompt = script([shell(cli, &command), Step::say("never").held(FOREVER)]);
        let flags =
            ["--agent", agent, "--bypass-permissions", "--wrapper", "wrapper", "--wrapper-arg", hidden, &prompt];
        let mut host = run(&bed, &flags).spawn().unwrap();
        let has_result = |request: &turnwise::testkit::Request| {
            let body = request.body.to_string();
            body.contains(r#""type":"tool_result""#) || body.contains("function_call_output")
        };
        bed.model().wait_for_request(std::time::Duration::from_secs(120), has_result).unwrap();
        assert_eq!(fs::read_to_string(bed.project().join("seen")).unwrap(), ".\n..\n");

        let processes = Process::open(host.id()).unwrap().descendants();
        assert!(processes.len() >= 5, "two keepers, the wrapper, the agent and an orphan");
        host.kill().unwrap();
        host.wait().unwrap();
        for process in processes {
            process.wait_until_gone();
        }
        let mut left = fs::read_dir(bed.tmp()).unwrap().flatten();
        assert!(!left.any(|entry| entry.file_name().to_string_lossy().starts_with("turnwise-")));
    }
}

#[test]
fn a_wrapper_that_fails_is_named() {
    let bed = bed(Cli::Claude);
    ran(&bed, &["--wrapper", "absent", "hi"]).assert_failure(4, "absent");
    ran(&bed, &["--wrapper", "bwrap", "--wrapper-arg", "--nonsense", "hi"]).assert_failure(4, "--nonsense");
}
