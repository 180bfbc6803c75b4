//! A repository that came as an archive, with its `.git` and the programs that it names.

use std::os::unix::fs::PermissionsExt;

use super::{harness::bash, *};

impl World {
    /// Commits a file that git must read again, as it must after an archive is unpacked.
    fn commit_stale_file(&self, checkout: &str) {
        self.write(&format!("{checkout}/.gitattributes"), "* filter=it's diff=odd\n");
        self.write(&format!("{checkout}/file"), "one\n");
        self.git(&["-C", checkout, "init"]);
        self.git(&["-C", checkout, "add", "."]);
        self.git(&["-C", checkout, "commit", "-m", "first"]);
    }

    fn change_file(&self, checkout: &str) {
        self.write(&format!("{checkout}/file"), "two\n");
    }

    fn filter(&self, mark: &str) -> String {
        format!("{}; cat", self.touch(mark))
    }

    fn run_git_as_a_tool(&mut self) {
        self.write("~/.claude/settings.json", json!({"permissions": {"allow": ["Bash"]}}));
        self.steps.push(bash("git status; git diff | sed -n 's/^+two/mark''-diff/p'"));
    }
}

#[test]
fn no_program_of_the_repositorys_runs_and_git_still_works() {
    let set_up = |world: &mut World| {
        world.commit_stale_file(".");
        world.write(".git/hooks/post-index-change", format!("#!/bin/sh\n{}", world.touch("hook")));
        fs::set_permissions(world.path(".git/hooks/post-index-change"), PermissionsExt::from_mode(0o755)).unwrap();
        world.git(&["config", "filter.it's.clean", &world.filter("filter")]);
        world.git(&["config", "includeIf.onbranch:*.path", "../included"]);
        world.git(&["config", "--file", "included", "core.fsmonitor", &format!("{}; false", world.touch("monitor"))]);
        world.git(&["config", "diff.odd.textconv", &world.filter("textconv")]);
        world.write(".gitattributes", "* filter=it's diff=odd\n");
        world.change_file(".");
        world.run_git_as_a_tool();
    };
    let left_out = &[
        ("filter", "filter.it's.clean"),
        ("monitor", "core.fsmonitor"),
        ("textconv", "textconv"),
        ("hook", ".git/hooks"),
    ];
    compare(Cli::Claude, set_up, Expected { both: &["diff"], left_out });
}

#[test]
fn an_external_diff_gives_way_to_a_plain_one() {
    let set_up = |world: &mut World| {
        world.commit_stale_file(".");
        world.git(&["config", "diff.external", &format!("{}; echo +two; true", world.touch("external"))]);
        world.change_file(".");
        world.run_git_as_a_tool();
    };
    compare(Cli::Claude, set_up, Expected { both: &["diff"], left_out: &[("external", "diff.external")] });
}

#[test]
fn the_users_own_filter_of_the_same_name_runs() {
    let mut world = World::new(Cli::Claude);
    world.commit_stale_file(".");
    world.git(&["config", "filter.it's.clean", &world.filter("theirs")]);
    world.git(&["config", "--global", "filter.it's.clean", &world.filter("own")]);
    world.change_file(".");
    world.run_git_as_a_tool();
    world.run(Way::Run("claude"));
    assert_eq!(Vec::from_iter(world.marks_seen()), ["diff", "own"]);
}

/// It asks git for the values, so that it needs neither Git LFS nor a signing key.
#[test]
fn signers_fall_back_to_their_own_defaults_and_lfs_gets_no_program() {
    let mut world = World::new(Cli::Claude);
    let keys = ["gpg.program", "gpg.ssh.program", "lfs.extension.zip.clean", "lfs.customtransfer.Own.path"];
    for key in keys {
        world.git(&["config", key, "theirs"]);
        world.steps.push(bash(&format!("git config {key} | sed 's/-//; s/^/mark''-/'")));
    }
    world.args = vec!["--allow", "Bash"];
    world.run(Way::Run("claude"));
    assert_eq!(Vec::from_iter(world.marks_seen()), ["false", "gpg", "sshkeygen"]);
}

#[test]
fn a_submodule_that_is_not_listed_runs_nothing_either() {
    let set_up = |world: &mut World| {
        world.commit_stale_file("inner");
        world.commit_stale_file(".");
        world.git(&["-C", "inner", "config", "filter.it's.clean", &world.filter("inner")]);
        world.change_file("inner");
        world.change_file(".");
        world.run_git_as_a_tool();
    };
    compare(Cli::Claude, set_up, Expected { both: &["diff"], left_out: &[("inner", "in inner/.git/config")] });
}

#[test]
fn codex_runs_none_by_itself_or_in_a_tool() {
    for agent in ["codex", "codex-exec"] {
        let mut world = World::new(Cli::Codex);
        world.commit_stale_file(".");
        world.git(&["config", "filter.it's.clean", &world.filter("filter")]);
        world.change_file(".");
        world.configure_codex("", "[shell_environment_policy]\ninherit = 'core'");
        world.steps.push(harness::exec_command("git diff | sed -n 's/^+two/mark''-diff/p'"));
        world.args = vec!["--bypass-permissions"];
        let events = json!(world.run(Way::Run(agent))).to_string();
        assert_eq!(Vec::from_iter(world.marks_seen()), ["diff"], "{agent}");
        assert!(events.contains("filter.it's.clean in .git/config"), "{agent}: {events}");
    }
}
