//! TLS, and the password in a store's URL.

use std::{fs, path::Path, process::Command};

use turnwise::store::Store;

use crate::either::support::*;

/// Makes `NAME.key` and `NAME.crt`.
fn make_certificate(folder: &Path, name: &str, arguments: &[&str]) {
    let mut openssl = Command::new("openssl");
    openssl.args(["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]);
    openssl.args(["-subj", &format!("/CN={name}"), "-keyout", &format!("{name}.key"), "-out", &format!("{name}.crt")]);
    let made = printed(openssl.args(arguments).current_dir(folder));
    assert_eq!(made.code, Some(0), "{made:?}");
}

#[test]
fn tls_checks_the_authority_and_the_name() {
    let cluster = Cluster::new();
    let site = Site::on(Database::in_cluster(&cluster), Cli::Codex);
    let folder = site.bed.project();
    let verified = |authority: &str| {
        format!("{}?sslmode=verify-full&sslrootcert={}/{authority}.crt", site.database.url(), folder.display())
    };
    make_certificate(&folder, "authority", &[]);
    make_certificate(&folder, "stranger", &[]);
    let signed = ["-CA", "authority.crt", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE"];
    make_certificate(&folder, "server", &[&signed[..], &["-addext", "subjectAltName=IP:127.0.0.1"]].concat());
    let refusal = |url: &str| wait(Store::connect(url)).unwrap_err().to_string();
    assert!(refusal(&verified("authority")).contains("TLS"));

    cluster.stop();
    for (setting, name) in [("ssl_cert_file", "server.crt"), ("ssl_key_file", "server.key")] {
        let file = cluster.add_file(name, fs::read(folder.join(name)).unwrap());
        cluster.configure(&format!("{setting} = '{}'", file.display()));
    }
    let only_tls = cluster.add_file("hba.conf", "hostssl all all 127.0.0.1/32 md5\n");
    cluster.configure(&format!("ssl = on\nhba_file = '{}'", only_tls.display()));
    cluster.start();

    let url = verified("authority");
    let mut client = site.self_serving(&site.bed, &["--store", &url]);
    client.run(&echo("private")).assert_answered("private");
    client.finish_cleanly();
    for wrong in [verified("stranger"), url.replace("127.0.0.1", "localhost")] {
        let refusal = refusal(&wrong);
        assert!(refusal.contains("certificate"), "{refusal}");
    }
}

#[test]
fn the_password_is_in_nothing_that_is_printed() {
    let site = Site::new(Cli::Codex);
    let url = site.database.url();
    let store = site.store();
    let session = site.open(KEY);
    let shown = format!("{store:?} {session:?} {:?} {:?}", store.session(KEY), session.subscribe(1));
    assert!(!shown.contains(PASSWORD), "{shown}");
    for command in ["worker", "session", "sessions"] {
        assert!(!printed(&mut site.command(&site.bed, &[command, "--help"])).stdout.contains(PASSWORD));
    }

    let wrong_urls = [
        url.replace(PASSWORD, &format!("{PASSWORD}-wrong")),
        url.replace(PASSWORD, &format!("1/{PASSWORD}")),
        url.replace(PASSWORD, &format!("{PASSWORD}#1")),
        url.replace(PASSWORD, &format!("1?{PASSWORD}")),
        url.replace("postgres://", "postgre://"),
        format!("{url}-missing"),
        format!("{url}?sslmode={PASSWORD}"),
        // A misspelt option must not be ignored: it may be the one that asks for TLS.
        format!("{url}?pasword={PASSWORD}"),
    ];
    for wrong in wrong_urls {
        let refusal = wait(Store::connect(&wrong)).unwrap_err();
        assert!(!format!("{refusal} {refusal:?}").contains(PASSWORD), "{refusal:?}");
        for command in
            [&["worker", "--profile", PROFILE, "--agent", "codex"][..], &["session", "--key", KEY, "--agent", "codex"]]
        {
            let refusal = printed(site.command(&site.bed, command).env("TURNWISE_STORE", &wrong));
            assert!(refusal.code != Some(0) && !format!("{refusal:?}").contains(PASSWORD), "{refusal:?}");
        }
    }
}

#[test]
fn a_password_from_the_environment_reaches_no_agent() {
    let site = Site::new(Cli::Claude);
    let machine = site.machine();
    let url_without_password = site.database.url().replace(&format!(":{PASSWORD}"), "");
    let mut command = site.worker_command(&machine, &["--bypass-permissions"]);
    command.env("TURNWISE_STORE", url_without_password).env("PGPASSWORD", PASSWORD);
    let _worker = WorkerProcess::start(&machine, &mut command);
    site.client(KEY).run(&script([site.shell("env > environment")])).assert_answered("OK");
    let environment = fs::read_to_string(machine.project().join("environment")).unwrap();
    assert!(environment.contains("HOME=") && !environment.contains(PASSWORD));
}
