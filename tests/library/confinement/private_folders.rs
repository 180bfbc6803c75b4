//! One tenant's shell cannot reach the private folder of another's agent, which holds the socket for its hooks.

use std::{fs, os::unix::fs::FileTypeExt, sync::mpsc};

use turnwise::{Claude, Driver, Isolated, PolicyDecision, testkit::Cli};

use super::{Service, bubblewrap, processes_in};

/// Bob's agent runs hooks. Ann looks for their socket by its name, and through each of Bob's processes.
async fn anothers_socket_is_out_of_reach(service: &Service, bobs_driver: Driver) {
    let (sender, private_folders) = mpsc::channel();
    let bobs_driver = bobs_driver.launcher(move |agent| {
        sender.send(agent.private_dir.to_owned())?;
        bubblewrap::confine(agent)
    });
    let mut request = service.session(bobs_driver, "bob");
    if service.cli == Cli::Codex {
        request = request.policy(|_| async { PolicyDecision::Allow });
    }
    let (bob, _events) = request.open().await.unwrap();
    let folder = private_folders.try_iter().last().unwrap();
    let mut entries = fs::read_dir(&folder).unwrap().flatten();
    let socket = entries.find(|entry| entry.file_type().unwrap().is_socket()).unwrap().path();

    let folder = folder.display();
    let socket = socket.display();
    let mut command = format!("test -e {folder} && echo folder; test -S {socket} && echo socket;");
    for pid in processes_in(&service.folder("bob", "work")) {
        command += &format!("test -S /proc/{pid}/root{socket} && echo through-proc;");
    }
    command += "echo looked";
    let confined = service.output(service.session(service.confined("ann"), "ann"), &command).await;
    assert_eq!(confined.trim(), "looked");
    let unconfined = service.output(service.session(service.unconfined("ann"), "ann"), &command).await;
    assert!(unconfined.starts_with("folder\nsocket\n"), "{unconfined}");
    bob.finish().await.unwrap();
}

#[tokio::test]
async fn the_socket_of_claudes_terminal_interface_is_hidden() {
    let service = Service::new(Cli::Claude);
    let isolated = Isolated::api_key("scripted-key").home(service.folder("bob", "home"));
    let driver = service.bed.driver(Claude::on_path().tui()).unwrap().isolated(isolated).unwrap();
    anothers_socket_is_out_of_reach(&service, driver).await;
}

#[tokio::test]
async fn the_socket_of_codexs_hooks_is_hidden() {
    let service = Service::new(Cli::Codex);
    anothers_socket_is_out_of_reach(&service, service.unconfined("bob")).await;
}
