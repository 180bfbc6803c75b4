//! A login shell that prints as it starts, which spoils the reply of every command hook.

use turnwise::Wrapper;

use super::{
    policy::{allow, deny_touch},
    *,
};

/// Codex takes the shell from `/etc/passwd`, so it runs in a mount namespace where that names bash.
fn driver_with_printing_shell(bed: &Bed) -> Driver {
    let user = rustix::process::getuid().as_raw();
    let group = rustix::process::getgid().as_raw();
    let passwd = bed.home().join("passwd");
    fs::write(&passwd, format!("tester:x:{user}:{group}::{}:/bin/bash\n", bed.home().display())).unwrap();
    let arguments = unshare_arguments(r#"mount --bind "$0" /etc/passwd"#, passwd.to_str().unwrap());
    let banner = bed.add_script("banner", "echo welcome").unwrap();
    let driver = bed.driver_with(Codex::on_path(), &[("BASH_ENV", banner.to_str().unwrap())]);
    driver.launcher(move |_| Ok(Wrapper::new("unshare").args(&arguments)))
}

#[tokio::test]
async fn the_hooks_are_heard() {
    let bed = bed();
    let driver = driver_with_printing_shell(&bed);
    let run = driver.run(script([command("true")])).cwd(bed.project());
    let run = run.at_stop(1, |stop| async move { (stop.continuations == 0).then(|| "{go} on".to_owned()) });
    succeed(run.after_tool(|_| async { Some("a word after the tool".to_owned()) })).await;
    assert!(bed.model_saw("{go} on"));
    assert!(bed.model().requests()[1].body.to_string().contains("a word after the tool"));
}

#[tokio::test]
async fn a_decision_holds_and_a_rewrite_denies() {
    let bed = bed();
    let driver = driver_with_printing_shell(&bed);
    let run = driver.run(script([command("touch made")])).cwd(bed.project()).bypass_permissions();
    succeed(Seen::default().judge(run.clone(), deny_touch)).await;
    assert!(bed.model_saw("{no} touching"));
    succeed(Seen::default().judge(run.clone(), |_| PolicyDecision::Rewrite(json!({"command": "true"})))).await;
    assert!(bed.model_saw("BASH_ENV") && !bed.project().join("made").exists());
    succeed(Seen::default().judge(run, allow)).await;
    assert!(bed.project().join("made").exists());
}
