//! The host, which is outside the wrapper, follows no link or path of Ann's into Bob's folders.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use turnwise::{
    Claude, ErrorCode, Fault, Isolated, Trust,
    testkit::{Cli, script},
};

use super::{Service, bubblewrap};

const CONVERSATION: &str = "0a0a0a0a-0a0a-4a0a-8a0a-0a0a0a0a0a0a";

impl Service {
    /// Writes a file, by its name below the folder of all tenants.
    fn write(&self, name: &str, text: &str) {
        let file = self.bed.project().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        let link = self.bed.project().join(name);
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        symlink(self.bed.project().join(target), link).unwrap();
    }

    fn make_repository(&self, tenant: &str, more_config: &str) {
        let work = self.folder(tenant, "work");
        assert!(Command::new("git").args(["init", "-q"]).current_dir(&work).env_clear().status().unwrap().success());
        let config = work.join(".git/config");
        fs::write(&config, fs::read_to_string(&config).unwrap() + more_config).unwrap();
    }
}

#[track_caller]
fn assert_refused(checked: Result<(), Fault>, name: &str) {
    let fault = checked.expect_err(name);
    assert_eq!(fault.code, ErrorCode::Startup, "{fault}");
    assert!(fault.message.contains(&format!("{name} leads out of the agent's folders")), "{fault}");
}

#[tokio::test]
async fn a_link_in_place_of_settings_is_refused_only_under_a_launcher() {
    let cases = [
        (Cli::Claude, Trust::No, "work/.claude/settings.json", "{}"),
        (Cli::Claude, Trust::Yes, "work/.claude/settings.local.json", "{}"),
        (Cli::Claude, Trust::No, "home/.claude/remote-settings.json", "{}"),
        (Cli::Codex, Trust::Yes, "work/.codex/config.toml", ""),
        (Cli::Codex, Trust::No, "home/.codex/config.toml", ""),
    ];
    for (cli, trust, name, text) in cases {
        let service = Service::new(cli);
        service.write(&format!("bob/{name}"), text);
        service.link(&format!("ann/{name}"), &format!("bob/{name}"));
        let confined = service.session(service.confined("ann"), "ann").trust(trust);
        assert_refused(confined.check().await, &format!("ann/{name}"));
        service.session(service.unconfined("ann"), "ann").trust(trust).check().await.unwrap();
    }
}

#[tokio::test]
async fn a_link_in_place_of_the_profile_is_refused() {
    for (cli, profile) in [(Cli::Claude, "home/.claude"), (Cli::Codex, "home/.codex")] {
        let service = Service::new(cli);
        let bobs = service.folder("bob", profile);
        let driver = service.confined("ann");
        fs::remove_dir_all(service.folder("ann", profile)).unwrap();
        service.link(&format!("ann/{profile}"), &format!("bob/{profile}"));
        let opened = service.session(driver, "ann").open().await;
        assert_refused(opened.map(drop), &format!("ann/{profile}"));
        assert_eq!(fs::read_dir(bobs).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn a_link_in_place_of_a_working_directory_is_refused() {
    let service = Service::new(Cli::Claude);
    service.folder("bob", "work");
    service.link("ann/home/work", "bob/work");
    let request = service.confined("ann").session().cwd(service.folder("ann", "home").join("work"));
    assert_refused(request.check().await, "ann/home/work");
}

#[tokio::test]
async fn a_link_among_the_tenants_own_folders_is_followed() {
    let service = Service::new(Cli::Claude);
    service.write("ann/work/dotfiles/remote-settings.json", "{}");
    service.link("ann/home/.claude", "ann/work/dotfiles");
    let output = service.output(service.session(service.confined("ann"), "ann"), "echo ran").await;
    assert_eq!(output.trim(), "ran");
    assert!(service.folder("ann", "work/dotfiles").join("turnwise.lock").exists());
}

#[tokio::test]
async fn a_transcript_behind_a_link_is_not_resumed() {
    let service = Service::new(Cli::Claude);
    service.write(&format!("bob/home/.claude/projects/work/{CONVERSATION}.jsonl"), "{}\n");
    service.link("ann/home/.claude/projects", "bob/home/.claude/projects");
    let request = service.session(service.confined("ann"), "ann").resume(CONVERSATION);
    assert_refused(request.check().await, &format!("{CONVERSATION}.jsonl"));
}

#[tokio::test]
async fn a_transcript_that_becomes_a_link_ends_the_session() {
    let service = Service::new(Cli::Claude);
    service.write("bob/home/transcript.jsonl", "{}\n");
    let isolated = Isolated::api_key("scripted-key").home(service.folder("ann", "home"));
    let driver = service.bed.driver(Claude::on_path().tui()).unwrap().isolated(isolated).unwrap();
    let request = service.session(driver.launcher(bubblewrap::confine), "ann").session_id(CONVERSATION);
    let (session, mut events) = request.open().await.unwrap();
    service.run(&session, "true").await;

    let bobs = service.folder("bob", "home").join("transcript.jsonl");
    let swap = format!("ln -sf {} ~/.claude/projects/*/{CONVERSATION}.jsonl; sleep 600", bobs.display());
    session.submit(script([service.shell(&swap)])).await.unwrap();
    let mut seen = String::new();
    while let Some(event) = events.next().await {
        seen += &serde_json::to_string(&event).unwrap();
    }
    assert!(seen.contains(&format!("{CONVERSATION}.jsonl leads out of the agent's folders")), "{seen}");
}

#[tokio::test]
async fn git_is_not_asked_about_another_tenants_repository() {
    let plant_pointer = |service: &Service, bobs: &Path| {
        service.write("ann/work/.git", &format!("gitdir: {}\n", bobs.display()));
    };
    let plant_include = |service: &Service, bobs: &Path| {
        service.make_repository("ann", &format!("[include]\npath = {}/config\n", bobs.display()));
    };
    let plant_link = |service: &Service, _: &Path| service.link("ann/work/.git", "bob/work/.git");
    let plants: [fn(&Service, &Path); 3] = [plant_pointer, plant_include, plant_link];
    for plant in plants {
        let service = Service::new(Cli::Claude);
        service.make_repository("bob", "[alias]\nbobs-secret = status\n");
        plant(&service, &service.folder("bob", "work/.git"));
        let fault = service.session(service.confined("ann"), "ann").trust(Trust::No).check().await.unwrap_err();
        assert!(fault.message.contains("leads out of") && !fault.message.contains("bobs-secret"), "{fault}");
    }
}

#[tokio::test]
async fn another_tenants_git_settings_do_not_reach_the_agents_environment() {
    let service = Service::new(Cli::Claude);
    service.write("bob/home/.gitconfig", "[core]\npager = bobs-secret\n");
    service.link("ann/home/.gitconfig", "bob/home/.gitconfig");
    service.make_repository("ann", "[core]\npager = less\n");
    let overrides_under = async |driver| {
        service.output(service.session(driver, "ann").trust(Trust::No), "printenv GIT_CONFIG_PARAMETERS").await
    };
    let confined = overrides_under(service.confined("ann")).await;
    assert!(confined.contains("core.pager") && !confined.contains("bobs-secret"), "{confined}");
    assert!(overrides_under(service.unconfined("ann")).await.contains("bobs-secret"));
}
