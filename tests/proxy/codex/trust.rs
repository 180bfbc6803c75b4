//! A folder's own settings run only when allowed, its instructions always arrive, and no trust is ever saved.

use std::{os::unix::fs::symlink, path::Path};

use turnwise::{Codex, Sandbox};

use super::*;

const INSTRUCTIONS: &str = "The repository prefers tabs.";

/// A repository whose own MCP server leaves a mark when it is started.
struct Repository(Testbed);

impl Repository {
    fn new() -> Self {
        let repository = Self(codex_bed(INSTANT));
        let project = repository.0.project();
        fs::create_dir_all(project.join(".codex")).unwrap();
        fs::create_dir(project.join("sub")).unwrap();
        // A required server is waited for, so its mark is there before the first turn.
        let server = requests::mcp_settings(&repository.0, &repository.mark());
        fs::write(project.join(".codex/config.toml"), server).unwrap();
        fs::write(project.join("AGENTS.md"), INSTRUCTIONS).unwrap();
        repository.git(&["init"]);
        repository
    }

    fn git(&self, args: &[&str]) {
        let output =
            self.0.command("git").args(["-c", "user.name=a", "-c", "user.email=a@b"]).args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn mark(&self) -> PathBuf {
        self.0.home().join("started")
    }

    fn save(&self, level: &str) {
        configure(&self.0, &format!("[projects.{:?}]\ntrust_level = {level:?}", self.0.project()));
    }

    /// Starts, resumes and forks a thread.
    #[track_caller]
    fn assert_trust(&self, folder: &Path, mode: &[&str], trusted: bool) {
        let saved = fs::read(config_file(&self.0)).unwrap();
        for history in [&[][..], &["--continue"], &["--continue", "--fork-session"]] {
            let mut proxy = Proxy::start(codex(&self.0).current_dir(folder).args(mode).args(history));
            assert_eq!(proxy.ready()["project_trusted"], trusted);
            proxy.assert_next_turn_is_clean();
            proxy.finish();
            assert!(self.0.model().requests().last().unwrap().body.to_string().contains(INSTRUCTIONS));
            assert_eq!(fs::remove_file(self.mark()).is_ok(), trusted, "{history:?}");
            assert_eq!(fs::read(config_file(&self.0)).unwrap(), saved);
        }
    }
}

#[test]
fn the_flag_trusts_the_whole_repository_for_the_session_alone() {
    let repository = Repository::new();
    repository.assert_trust(&repository.0.project().join("sub"), &["--trust"], true);
}

#[test]
fn nothing_of_an_unknown_folder_runs() {
    let repository = Repository::new();
    repository.assert_trust(&repository.0.project(), &[], false);
    repository.assert_trust(&repository.0.project(), &[RESTRICTED], false);
}

#[test]
fn restricted_mode_follows_what_is_saved() {
    for (level, trusted) in [("trusted", true), ("untrusted", false)] {
        let repository = Repository::new();
        repository.save(level);
        repository.assert_trust(&repository.0.project().join("sub"), &[RESTRICTED], trusted);
    }
}

#[test]
fn a_worktree_shares_the_trust_of_its_checkout() {
    let repository = Repository::new();
    repository.save("trusted");
    for args in [&["add", "."][..], &["commit", "-m", "all"], &["worktree", "add", "../linked"]] {
        repository.git(args);
    }
    repository.assert_trust(&repository.0.project().with_file_name("linked"), &[RESTRICTED], true);
}

#[tokio::test]
async fn the_library_distrusts_even_a_folder_that_is_saved_as_trusted() {
    let repository = Repository::new();
    repository.save("trusted");
    let bed = &repository.0;
    let session = bed.driver(Codex::on_path()).unwrap().session().cwd(bed.project()).sandbox(Sandbox::WorkspaceWrite);
    let (session, mut events) = session.open().await.unwrap();
    assert_eq!(json!(events.next().await)["project_trusted"], false);
    session.submit("hi").await.unwrap().await.unwrap();
    assert!(model_saw(bed, INSTRUCTIONS) && !repository.mark().exists());
}

#[test]
fn a_link_in_place_of_the_instructions_reads_only_the_repositorys_files() {
    for (target, is_read) in [("notes.md", true), ("../home/private", false), (".git/private", false)] {
        let Repository(bed) = Repository::new();
        fs::write(bed.project().join(target), "LINKED").unwrap();
        symlink(Path::new("..").join(target), bed.project().join("sub/AGENTS.md")).unwrap();
        Proxy::start(codex(&bed).current_dir(bed.project().join("sub")).arg(RESTRICTED)).assert_next_turn_is_clean();
        assert_eq!(model_saw(&bed, "LINKED"), is_read, "{target}");
    }
}
