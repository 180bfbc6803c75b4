//! Which credential reaches the model, and where it does not go.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};
use turnwise::Isolated;

use super::*;

const KEY: &str = "sk-made-up-isolated";

on_both!(an_isolated_key_reaches_the_model_and_nothing_else, a_login_that_is_rejected_is_refreshed);

/// A run on Codex's own provider, sent to the loopback model, from a host that is full of other credentials.
fn isolated_run(bed: &Bed, codex: Codex, isolated: Isolated, step: Step) -> Request<ForRun> {
    bed.log_in(FAR_FUTURE);
    let profile = bed.profile("");
    let host =
        [("HOST_SECRET", "of-the-host"), ("CODEX_API_KEY", "of-the-host"), ("CODEX_HOME", profile.to_str().unwrap())];
    let proxies = bed.env().into_iter().filter(|(name, _)| name.to_str().unwrap().ends_with("_PROXY"));
    let isolated = proxies.fold(isolated, |isolated, (name, value)| isolated.variable(name, value));
    let driver = bed.driver_with(codex, &host).isolated(isolated.home(bed.tmp().join("private"))).unwrap();
    assert_eq!(driver.concurrency_limit(), None);
    let url = bed.model().url();
    let addresses = [format!("openai_base_url={url}/v1"), format!("chatgpt_base_url={url}")];
    let off = ["analytics.enabled", "features.plugins", "features.apps", "features.enable_request_compression"];
    let overrides = addresses.into_iter().chain(off.map(|name| format!("{name}=false")));
    driver.run(script([step])).cwd(bed.project()).args(overrides.flat_map(|pair| ["-c".to_owned(), pair]))
}

async fn assert_only_the_model_gets(bed: &Bed, isolated: Isolated, secret: &str) {
    let agent_env = bed.home().join("agent-env");
    let wrapper = bed.add_script("wrapper", &format!("env >{agent_env:?}; exec codex \"$@\"")).unwrap();
    let look = command("env >tool-env; cp -r ~ home-meanwhile");
    succeed(isolated_run(bed, Codex::at(wrapper), isolated, look).bypass_permissions()).await;
    assert_eq!(bed.last_request().credentials, [format!("Bearer {secret}")]);
    for env in [agent_env, bed.project().join("tool-env")].map(|file| fs::read_to_string(file).unwrap()) {
        assert!(env.contains("/private") && !env.contains("of-the-host"), "{env}");
    }
    assert!(!is_written_under(&bed.project(), secret) && !is_written_under(&bed.tmp(), secret));
}

async fn an_isolated_key_reaches_the_model_and_nothing_else(bed: Bed) {
    assert_only_the_model_gets(&bed, Isolated::api_key(KEY), KEY).await;
    assert!(bed.codex().isolated(Isolated::api_key(KEY).variable("CODEX_API_KEY", "another")).is_err());
}

#[tokio::test]
async fn an_oauth_token_reaches_the_model_and_nothing_else() {
    let token = token(FAR_FUTURE + 1);
    assert_only_the_model_gets(&Bed::new(Interface::AppServer), Isolated::oauth_token(&token), &token).await;
}

#[tokio::test]
async fn a_rejected_oauth_token_is_a_block() {
    let (bed, isolated) = (Bed::new(Interface::AppServer), Isolated::oauth_token(token(FAR_FUTURE)));
    let (verdict, _) = observe(isolated_run(&bed, Codex::on_path(), isolated, Step::http_error(401, "no", "no"))).await;
    assert_eq!(verdict.failure, Some(Failure::Rejected), "{:?}", verdict.error);
}

#[tokio::test]
async fn an_oauth_token_that_cannot_be_used_is_refused() {
    for (interface, token, named) in
        [(Interface::AppServer, "opaque".to_owned(), "JWT"), (Interface::Exec, token(FAR_FUTURE), "OAuth")]
    {
        let bed = Bed::new(interface);
        let run = isolated_run(&bed, Codex::on_path(), Isolated::oauth_token(token), Step::say("hi"));
        assert!(refusal(run).await.contains(named));
    }
}

async fn a_login_that_is_rejected_is_refreshed(bed: Bed) {
    bed.log_in(FAR_FUTURE);
    bed.use_default_retries();
    let (listener, fresh) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), token(FAR_FUTURE + 1));
    let url = format!("http://{}/token", listener.local_addr().unwrap());
    let body = json!({"access_token": fresh, "refresh_token": "made-up-again"}).to_string();
    tokio::spawn(async move {
        let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        while let Ok((mut client, _)) = listener.accept().await {
            _ = client.read(&mut [0; 4096]).await;
            _ = client.write_all(reply.as_bytes()).await;
            _ = client.read_to_end(&mut Vec::new()).await;
        }
    });
    let driver = bed.driver_with(Codex::on_path(), &[("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &url)]);
    let (verdict, _) = observe(driver.run(script([Step::http_error(401, "no", "no")])).cwd(bed.project())).await;
    // The model rejects the new token too, and only that ends the run.
    assert_eq!(verdict.failure, Some(Failure::Rejected));
    assert_eq!(bed.last_request().credentials, [format!("Bearer {fresh}")]);
}
