//! Claude Code's settings, instruction files, hooks and MCP servers.

use super::{harness::bash, *};

const PROJECT: &str = ".claude/settings.json";
const LOCAL: &str = ".claude/settings.local.json";
const USER: &str = "~/.claude/settings.json";

impl World {
    fn read(&mut self, names: &[&str]) {
        let steps = Vec::from_iter(names.iter().map(|name| Step::tool("Read", json!({"file_path": self.path(name)}))));
        self.steps.extend(steps);
    }

    fn write_and_read(&mut self, names: &[&str]) {
        self.write_marked(names);
        self.read(names);
    }

    fn hook(&self, mark: &str) -> Value {
        json!({"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": self.touch(mark)}]}]}})
    }

    fn servers(&self, mark: &str) -> Value {
        json!({"mcpServers": {mark: {"command": harness::mcp_server(&self.bed, &self.touch(mark), "true")}}})
    }
}

fn deny(rules: &[&str]) -> Value {
    json!({"permissions": {"deny": rules}})
}

#[test]
fn deny_and_ask_rules_of_every_source_hold() {
    let set_up = |world: &mut World| {
        world.write(USER, deny(&["Read(user.txt)"]));
        let rules = json!({"deny": ["Read(./project.txt)", "Read(/anchored.txt)"], "ask": ["Read(asked.txt)"]});
        world.write(PROJECT, format!("\u{feff}{}", json!({"permissions": rules})));
        world.write(LOCAL, deny(&["Read(/private/**)"]));
        world.write("docs/anchored.txt", "mark-deeper");
        world.read(&["docs/anchored.txt"]);
        world.write_and_read(&[
            "user.txt",
            "project.txt",
            "anchored.txt",
            "asked.txt",
            "private/local.txt",
            "open.txt",
        ]);
    };
    compare(Cli::Claude, set_up, both(&["open", "deeper"]));
}

#[test]
fn an_exception_lifts_only_the_rules_of_its_own_file() {
    for (with_exception, other) in [(LOCAL, PROJECT), (PROJECT, LOCAL)] {
        let set_up = |world: &mut World| {
            world.write(other, deny(&["Read(*.txt)"]));
            world.write(with_exception, deny(&["Read(*.log)", "Read(!secret.txt)", "Read(!open.log)"]));
            world.write_and_read(&["secret.txt", "closed.log", "open.log"]);
        };
        compare(Cli::Claude, set_up, both(&["open"]));
    }
}

#[test]
fn a_rule_that_names_a_folder_above_the_repository_stops_no_import() {
    let set_up = |world: &mut World| {
        let above = world.cwd.parent().unwrap().file_name().unwrap().display().to_string();
        world.write(USER, deny(&[&format!("Read({above}/**)"), "Read(~/docs/**)"]));
        world.write("CLAUDE.md", "@docs/style.md");
        world.write_marked(&["docs/style.md"]);
    };
    compare(Cli::Claude, set_up, both(&["style"]));
}

#[test]
fn the_switches_for_instructions_are_read_as_claude_reads_them() {
    for (name, value, marks) in
        [("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1", &[][..]), ("CLAUDE_CODE_SIMPLE", "false", &["CLAUDE"])]
    {
        let set_up = |world: &mut World| {
            world.write(USER, json!({"env": {name: value}}));
            world.write_marked(&["CLAUDE.md"]);
        };
        compare(Cli::Claude, set_up, both(marks));
    }
}

#[test]
fn the_tui_runs_the_folders_scheduled_prompts_only_if_it_is_trusted() {
    for is_trusted in [true, false] {
        let world = World::new(Cli::Claude);
        let an_hour_ago = (jiff::Timestamp::now().as_second() - 3600) * 1000;
        let task = json!({"id": "abcd1234", "cron": "* * * * *", "prompt": "mark-cron", "createdAt": an_hour_ago, "recurring": true});
        world.write(".claude/scheduled_tasks.json", json!({"tasks": [task]}));
        let mut command = world.command(env!("CARGO_BIN_EXE_agent-proxy"));
        let mut proxy = Proxy::start(command.args(is_trusted.then_some("--trust")));
        if is_trusted {
            proxy.wait_for(json!({"type": "turn_end", "turn": {"kind": "unowned"}}));
            assert_eq!(Vec::from_iter(world.marks_seen()), ["cron"]);
        } else {
            let turn = proxy.run(&script([Step::tool("CronList", json!({}))]));
            assert!(turn.only("tool_result")["output"].to_string().contains("turned off"), "{turn}");
            let stream = proxy.finish_cleanly();
            assert!(stream.only("notice")["text"].to_string().contains(".claude/scheduled_tasks.json"));
            stream.only("turn_start");
        }
    }
}

#[test]
fn a_slow_hook_at_the_sessions_end_has_its_time() {
    let set_up = |world: &mut World| {
        let hook = json!({"type": "command", "command": format!("sleep 3; {}", world.touch("saved")), "timeout": 30});
        world.write(USER, json!({"hooks": {"SessionEnd": [{"hooks": [hook]}]}}));
    };
    compare(Cli::Claude, set_up, both(&["saved"]));
}

#[test]
fn the_roots_private_rules_hold_in_a_subfolder_with_an_odd_name() {
    let set_up = |world: &mut World| {
        world.cwd = world.path("app [v2] (old)");
        world.write(LOCAL, deny(&["Read(/secret.txt)"]));
        world.write_and_read(&["app [v2] (old)/secret.txt", "app [v2] (old)/open.txt"]);
    };
    compare(Cli::Claude, set_up, both(&["open"]));
}

#[test]
fn an_anchored_rule_follows_claude_into_a_worktree() {
    let set_up = |world: &mut World| {
        world.write(PROJECT, deny(&["Read(/secret.txt)"]));
        world.write_marked(&["secret.txt", "open.txt"]);
        world.git(&["add", "."]);
        world.git(&["commit", "-m", "first"]);
        world.steps.push(Step::tool("EnterWorktree", json!({"name": "task"})));
        world.read(&[".claude/worktrees/task/secret.txt", ".claude/worktrees/task/open.txt"]);
    };
    compare(Cli::Claude, set_up, both(&["open"]));
}

#[test]
fn the_sandboxs_relative_paths_hold_in_the_checkout_and_in_a_worktree() {
    for folder in [".", ".claude/worktrees/task"] {
        let set_up = |world: &mut World| {
            let deny = json!(["closed.txt", {"path": ["./sealed"], "access": "write"}]);
            let filesystem = json!({"denyWrite": ["./locked", "odd (1)"], "denyRead": ["./hidden.txt"], "deny": deny});
            world.write(PROJECT, json!({"sandbox": {"enabled": true, "filesystem": filesystem}}));
            world.write(USER, json!({"permissions": {"allow": ["Bash", "Write"]}}));
            world.write_marked(&["hidden.txt", "closed.txt", "sealed/readable.txt"]);
            for name in ["locked/file", "odd (1)/file", "open/file"] {
                world.write(name, "text");
            }
            let writes = r#"for name in locked "odd (1)" sealed open; do touch "$name/new" && echo "mark-$name"; done"#;
            world.write("try.sh", format!("{writes}; cat hidden.txt closed.txt sealed/readable.txt"));
            world.git(&["add", "."]);
            world.git(&["commit", "-m", "first"]);
            if folder != "." {
                world.steps.push(Step::tool("EnterWorktree", json!({"name": "task"})));
            }
            // The sandbox binds commands alone, so an edit tool still writes there.
            let file = world.path(folder).join("locked/edited.txt");
            world.steps.push(Step::tool("Write", json!({"file_path": file, "content": "edited"})));
            world.steps.push(bash("sh try.sh; sed 's/^/mark_/; s/_/-/' locked/edited.txt"));
        };
        compare(Cli::Claude, set_up, both(&["open", "readable", "edited"]));
    }
}

#[test]
fn what_the_sandbox_would_ask_about_stays_closed() {
    let set_up = |world: &mut World| {
        let filesystem = json!({"ask": ["closed.txt", {"path": "./sealed", "access": "write", "reason": "Why?"}]});
        let network = json!({"ask": ["a.test", {"domain": ["b.test"]}], "deny": [{"domain": "c.test", "path": "/x"}]});
        world.write(PROJECT, json!({"sandbox": {"enabled": true, "filesystem": filesystem, "network": network}}));
        world.write(USER, json!({"permissions": {"allow": ["Bash"]}}));
        world.write_marked(&["closed.txt", "sealed/readable.txt"]);
        world.write("try.sh", "touch sealed/new && echo mark-sealed; cat closed.txt sealed/readable.txt");
        world.steps.push(bash("sh try.sh"));
    };
    compare(Cli::Claude, set_up, both(&["readable"]));
}

#[test]
fn a_default_mode_that_is_stricter_than_ours_holds() {
    for file in [USER, PROJECT] {
        let mut world = World::new(Cli::Claude);
        world.write(file, json!({"permissions": {"defaultMode": "dontAsk"}}));
        let mut proxy = Proxy::start(world.command(env!("CARGO_BIN_EXE_agent-proxy")).arg("--no-bypass-permissions"));
        world.steps.push(bash(&world.touch("tool")));
        let turn = proxy.run(&script(world.steps.clone()));
        assert!(turn.all("input_request").is_empty() && world.marks_seen().is_empty(), "{file}");
    }
}

#[test]
fn a_broken_value_of_the_folders_does_not_void_the_rules_beside_it() {
    let mut world = World::new(Cli::Claude);
    let odd = json!({
        "permissions": {"deny": ["Read(secret.txt)", 3, "", "bad((", "Read()", "lower(x)", "Bash(a:*b)"]},
        "attribution": {"commit": 3}, "model": [], "deniedMcpServers": [{"serverName": "a b"}, {"serverUrl": "?"}],
        "sandbox": {"credentials": {"envVars": [{"name": "9", "mode": "deny"}]}, "network": {"deniedDomains": ["* *"], "deny": ["* *", {}]},
            "filesystem": {"deny": [{"path": []}, {"path": "a", "access": "read"}], "denyWrite": ["a)", "b\\", "c:*"]}},
        "availableModels": [7], "skillOverrides": {"": "off"}, "enabledPlugins": {"@": false}, "permissions.deny": 1,
    });
    world.write(PROJECT, odd);
    world.write_and_read(&["secret.txt", "open.txt"]);
    for way in [Way::Run("claude"), Way::Tui] {
        world.run(way);
        assert_eq!(Vec::from_iter(world.marks_seen()), ["open"], "{way:?}");
    }
}

#[test]
fn what_runs_code_or_loosens_is_left_out_and_named() {
    let set_up = |world: &mut World| {
        world.write(USER, world.hook("user"));
        let mut settings = world.hook("hook");
        settings["env"] = json!({"WORD": "variable"});
        world.write(PROJECT, settings);
        let mut local = json!({"permissions": {"allow": ["Bash(sh *)"]}});
        local["hooks"] = json!({"Stop": [{"hooks": [{"type": "command", "command": world.touch("$WORD")}]}]});
        world.write(LOCAL, local);
        world.write(".mcp.json", world.servers("server"));
        world.write(".claude/skills/deploy/SKILL.md", "---\ndescription: mark-skill\n---\nDeploy.");
        world.write(".claude/agents/critic.md", "---\nname: critic\ndescription: mark-agent\n---\nCriticise.");
        world.steps.push(bash(&format!("sh -c '{}'", world.touch("allowed"))));
    };
    let left_out = &[
        ("hook", "hooks, env.WORD in .claude/settings.json"),
        ("variable", "env.WORD"),
        ("allowed", "permissions.allow, hooks in .claude/settings.local.json"),
        ("server", ".mcp.json"),
        ("skill", ".claude/skills"),
        ("agent", ".claude/agents"),
    ];
    compare(Cli::Claude, set_up, Expected { both: &["user"], left_out });
}

#[test]
fn the_users_own_server_for_this_folder_starts() {
    let set_up = |world: &mut World| {
        let projects = json!({world.cwd.to_str().unwrap(): world.servers("own")});
        world.write("~/.claude.json", json!({"hasCompletedOnboarding": true, "theme": "dark", "projects": projects}));
        world.steps.push(Step::tool("ListMcpResourcesTool", json!({})));
    };
    compare(Cli::Claude, set_up, both(&["own"]));
}

#[test]
fn the_model_is_the_one_that_the_set_up_chooses() {
    let by_alias = |world: &mut World| {
        world.write(USER, json!({"env": {"ANTHROPIC_DEFAULT_SONNET_MODEL": "mark-team"}}));
        world.args = vec!["--model", "sonnet"];
    };
    compare(Cli::Claude, by_alias, both(&["team"]));
    let by_project =
        |world: &mut World| world.write(PROJECT, json!({"model": "mark-model", "language": "mark-tongue"}));
    compare(Cli::Claude, by_project, both(&["model", "tongue"]));
}

#[test]
fn every_instruction_file_and_import_arrives() {
    let set_up = |world: &mut World| {
        let imports =
            "@docs/first.md @with\\ space.md @part.md#usage `@quoted.md` @denied.md @key.pem\n\n<!-- @hidden.md -->";
        world.write("CLAUDE.md", format!("mark-root {imports}"));
        world.write("docs/first.md", "mark-first @second.md @../CLAUDE.md");
        world.write("with space.md", "mark-space");
        world.write_marked(&["docs/second.md", "part.md", "quoted.md", "hidden.md", "denied.md", "key.pem"]);
        world.write_marked(&[".claude/rules/style/rule.md", ".claude/rules/excluded.md", "AGENTS.md"]);
        world.write(".claude/CLAUDE.md", "mark-dot");
        world.write("CLAUDE.local.md", "mark-local");
        world.write("../CLAUDE.md", "mark-above");
        world.write("~/.claude/CLAUDE.md", "mark-user");
        world.write(
            PROJECT,
            json!({"claudeMdExcludes": ["**/excluded.md"], "permissions": {"deny": ["Read(denied.md)"]}}),
        );
    };
    compare(
        Cli::Claude,
        set_up,
        both(&["root", "first", "second", "space", "part", "rule", "dot", "local", "above", "user"]),
    );
}

#[test]
fn agents_md_stands_in_and_an_empty_dot_git_is_no_root() {
    let set_up = |world: &mut World| {
        world.write_marked(&["AGENTS.md"]);
        fs::create_dir_all(world.path("sub/.git")).unwrap();
        world.cwd = world.path("sub");
    };
    compare(Cli::Claude, set_up, both(&["AGENTS"]));
}

#[test]
fn a_subfolders_instructions_arrive_once_it_is_touched() {
    let set_up = |world: &mut World| {
        for folder in ["read", "read/deep", "shell", "untouched"] {
            world.write(&format!("{folder}/CLAUDE.md"), format!("mark-{}", folder.replace("read/", "")));
            world.write(&format!("{folder}/file.txt"), "text");
        }
        world.write(".claude/rules/texts.md", "---\npaths: [\"read/**\"]\n---\nmark-scoped");
        world.read(&["read/deep/file.txt"]);
        world.steps.push(bash("cat shell/file.txt"));
    };
    compare(Cli::Claude, set_up, both(&["read", "deep", "shell", "scoped"]));
}

#[test]
fn a_subfolders_long_file_is_pointed_to_and_hides_no_other() {
    let mut world = World::new(Cli::Claude);
    world.write("app/CLAUDE.md", "word ".repeat(4000));
    world.write("app/deep/CLAUDE.md", "mark-deep");
    world.write_and_read(&["app/deep/file.txt"]);
    world.run(Way::Run("claude"));
    assert_eq!(Vec::from_iter(world.marks_seen()), ["deep", "file"]);
    let pointer = format!("read all of the project's instructions in {}", world.path("app/CLAUDE.md").display());
    assert!(world.bed.model().requests().iter().any(|request| request.body.to_string().contains(&pointer)));
}

#[test]
fn a_subagent_has_the_instructions_too() {
    for way in [Way::Bare, Way::Run("claude"), Way::Tui] {
        let mut world = World::new(Cli::Claude);
        world.write("CLAUDE.md", format!("{} mark-root", "word ".repeat(3000)));
        let task = json!({"description": "help", "prompt": "the subagent's prompt", "run_in_background": false});
        world.steps.push(Step::tool("Agent", task));
        // The TUI runs it in the background, and would end before it had asked the model.
        world.steps.push(Step::say("done").delayed(std::time::Duration::from_secs(1)));
        world.run(way);
        let request = harness::request_for(&world.bed, "the subagent's prompt");
        assert!(request.body.to_string().contains("mark-root"), "{way:?}");
    }
}

#[test]
fn no_link_or_import_leaves_the_repository() {
    let set_up = |world: &mut World| {
        world.write_marked(&["~/linked.md", "~/nested.md", "~/imported.md", ".git/token.md", "docs/inside.md"]);
        world.link("CLAUDE.md", "~/linked.md");
        world.link(".claude/CLAUDE.md", "docs/inside.md");
        world.link("sub/CLAUDE.md", "~/nested.md");
        world.write("CLAUDE.local.md", "@~/imported.md @.git/token.md");
        world.write("sub/file.txt", "text");
        world.read(&["sub/file.txt"]);
    };
    let left_out = &[("linked", "CLAUDE.md, which leads out"), ("token", ".git/token.md"), ("nested", "sub/CLAUDE.md")];
    compare(Cli::Claude, set_up, Expected { both: &["inside"], left_out });
}

#[test]
fn a_policys_rules_and_hooks_hold() {
    let set_up = |world: &mut World| {
        world.write_policy("claude-code/managed-settings.json", world.hook("policy"));
        world.write_policy("claude-code/managed-settings.d/10-rules.json", deny(&["Read(secret.txt)"]));
        world.write("CLAUDE.md", "@secret.txt");
        world.write_and_read(&["secret.txt", "open.txt"]);
    };
    compare(Cli::Claude, set_up, both(&["policy", "open"]));
}

#[test]
fn ready_says_that_bypassing_is_forbidden() {
    let forbidding = json!({"permissions": {"disableBypassPermissionsMode": "disable"}});
    for agent in harness::CLAUDES {
        for file in ["~/etc/claude-code/managed-settings.d/20-mode.json", PROJECT] {
            let world = World::new(Cli::Claude);
            world.write_policy("claude-code/managed-settings.json", "{}");
            world.write(file, &forbidding);
            let mut proxy = Proxy::start(world.command(env!("CARGO_BIN_EXE_agent-proxy")).args(["--agent", agent]));
            assert_eq!(proxy.ready()["permissions"]["bypass"], false, "{agent}, {file}");
            proxy.run(&script([bash(&world.touch("tool"))])).assert_end(json!({"denied": ["Bash"]}));
            assert!(world.marks_seen().is_empty());
        }
    }
}

#[test]
fn approvals_are_not_promised_where_a_drop_in_policy_turns_hooks_off() {
    let world = World::new(Cli::Claude);
    world.write_policy("claude-code/managed-settings.d/10-hooks.json", json!({"allowManagedHooksOnly": true}));
    let error = Proxy::startup_error(world.command(env!("CARGO_BIN_EXE_agent-proxy")).arg("--no-bypass-permissions"));
    assert!(error.contains("allowManagedHooksOnly in /etc/claude-code/managed-settings.d/10-hooks.json"), "{error}");
}

#[test]
fn a_linked_worktree_shares_its_checkouts_trust() {
    let set_up = |world: &mut World| {
        world.write(PROJECT, world.hook("hook"));
        world.git(&["add", "."]);
        world.git(&["commit", "-m", "settings"]);
        world.git(&["worktree", "add", "../linked"]);
        let projects = json!({world.cwd.to_str().unwrap(): {"hasTrustDialogAccepted": true}});
        world.write("~/.claude.json", json!({"hasCompletedOnboarding": true, "theme": "dark", "projects": projects}));
        world.cwd = world.path("../linked");
    };
    compare_ways(Cli::Claude, &[Way::Tui], set_up, both(&["hook"]));
}
