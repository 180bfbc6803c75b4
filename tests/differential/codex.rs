//! Codex's settings, rules, instruction files and MCP servers.

use super::{harness::exec_command, *};

const FORBID_CAT: &str =
    "# Secrets stay secret.\nprefix_rule(\n  pattern = [\"cat\"],\n  decision = \"forbidden\",\n)\n";

impl World {
    /// Adds to the user's settings. TOML wants plain keys before any table.
    pub fn configure_codex(&self, keys: &str, tables: &str) {
        let saved = fs::read_to_string(self.path("~/.codex/config.toml")).unwrap();
        self.write("~/.codex/config.toml", format!("{keys}\n{saved}\n{tables}\n"));
    }

    fn save_trust(&self, level: &str) {
        self.configure_codex("", &format!("[projects.{:?}]\ntrust_level = '{level}'", self.bed.project()));
    }

    fn try_to_read_two_files(&mut self) {
        self.write_marked(&["hidden/secret.txt", "open.txt"]);
        self.steps.extend([exec_command("cat hidden/secret.txt"), exec_command("head open.txt")]);
    }

    fn hiding_profile(&self) -> String {
        format!("[permissions.mine]\nextends = ':read-only'\nfilesystem = {{ {:?} = 'none' }}", self.path("hidden"))
    }

    fn server(&self, mark: &str) -> String {
        let program = harness::mcp_server(&self.bed, &self.touch(mark), "true");
        format!("[mcp_servers.{mark}]\ncommand = {program:?}\nrequired = true")
    }
}

#[test]
fn the_users_permission_profile_holds() {
    let set_up = |world: &mut World| {
        world.configure_codex("default_permissions = 'mine'", &world.hiding_profile());
        world.try_to_read_two_files();
    };
    compare(Cli::Codex, set_up, both(&["open"]));
}

#[test]
fn the_users_rules_and_variable_policy_hold() {
    let set_up = |world: &mut World| {
        world.write("~/.codex/rules/own.rules", FORBID_CAT);
        world.configure_codex("", "[shell_environment_policy]\nexclude = ['TERM']\nset = { WORD = 'mark-set' }");
        world.try_to_read_two_files();
        world.steps.push(exec_command("printenv WORD"));
    };
    compare(Cli::Codex, set_up, both(&["open", "set"]));
}

#[test]
fn a_policys_rules_hold() {
    let set_up = |world: &mut World| {
        let rule = "[rules]\nprefix_rules = [{ pattern = [{ token = 'cat' }], decision = 'forbidden' }]";
        world.write_policy("codex/requirements.toml", rule);
        world.try_to_read_two_files();
    };
    compare(Cli::Codex, set_up, both(&["open"]));
}

#[test]
fn a_folder_that_the_user_has_saved_as_untrusted_runs_no_command_unasked() {
    let set_up = |world: &mut World| {
        world.save_trust("untrusted");
        world.try_to_read_two_files();
    };
    compare(Cli::Codex, set_up, both(&[]));
}

#[test]
fn the_profile_and_instructions_of_a_project_that_codex_trusts_hold_without_its_servers() {
    let set_up = |world: &mut World| {
        world.save_trust("trusted");
        let keys = "default_permissions = 'mine'\ndeveloper_instructions = 'mark-developer'\nmodel = 'mark-model'";
        world.write(".codex/config.toml", format!("{keys}\n{}\n{}", world.hiding_profile(), world.server("server")));
        world.try_to_read_two_files();
    };
    let left_out = &[("server", "mcp_servers.server in .codex/config.toml")];
    compare(Cli::Codex, set_up, Expected { both: &["open", "developer", "model"], left_out });
}

#[test]
fn a_project_can_turn_off_a_server_of_the_users() {
    let set_up = |world: &mut World| {
        world.save_trust("trusted");
        world.configure_codex("", &world.server("own"));
        world.write(
            ".codex/config.toml",
            "[mcp_servers.own]\nenabled = false\n[mcp_servers.unknown]\nenabled = false\nurl = 'http://127.0.0.1:1'",
        );
    };
    compare(Cli::Codex, set_up, both(&[]));
}

#[test]
fn the_forbidding_rules_of_a_project_that_codex_trusts_hold() {
    let set_up = |world: &mut World| {
        world.save_trust("trusted");
        world.write(".codex/rules/team.rules", FORBID_CAT);
        world.write_marked(&["~/linked.md"]);
        world.link("AGENTS.md", "~/linked.md");
        world.try_to_read_two_files();
    };
    compare(Cli::Codex, set_up, Expected { both: &["open"], left_out: &[("linked", "AGENTS.md, which leads out")] });
}

#[test]
fn forbidding_rules_beside_ones_that_allow_need_trust() {
    for more in [r#"prefix_rule(pattern = ["rm"]) # "forbidden""#, r#"prefix_rule(pattern=["rm"], decision="allow")"#] {
        let world = World::new(Cli::Codex);
        world.save_trust("trusted");
        world.write(".codex/rules/team.rules", format!("{FORBID_CAT}{more}"));
        let output =
            world.command(env!("CARGO_BIN_EXE_turnwise")).args(["run", "--agent", "codex", "hi"]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && said.contains("team.rules") && said.contains("--trust"), "{said}");
    }
}

#[test]
fn instruction_files_are_found_by_the_users_settings() {
    let set_up = |world: &mut World| {
        world.configure_codex("project_doc_max_bytes = 65536\nproject_doc_fallback_filenames = ['TEAM.md']\ndeveloper_instructions = 'mark-own'", "");
        world.write("AGENTS.md", format!("{} mark-late", "word ".repeat(8000)));
        world.write("app/AGENTS.override.md", "mark-override");
        world.write("app/AGENTS.md", "mark-overridden");
        world.write_marked(&["app/core/TEAM.md"]);
        world.write("~/.codex/AGENTS.md", "mark-user");
        world.cwd = world.path("app/core");
    };
    compare(Cli::Codex, set_up, both(&["late", "override", "TEAM", "user", "own"]));
}
