//! Against the real services, with your own signed-in `claude` and `codex`. Each test sends a short prompt on your
//! account, so `cargo test` leaves these out. Run them with `cargo test --test live`, or add `claude` or `codex`.

use turnwise::{Claude, Codex, Driver, dialects::Provider};

async fn answers(provider: impl Provider, model: &str) {
    let folder = tempfile::tempdir().unwrap();
    let run = Driver::new(provider).unwrap().run("Reply with exactly: PONG").model(model).cwd(folder.path());
    let verdict = run.await.unwrap();
    assert!(verdict.is_success() && verdict.text.contains("PONG") && verdict.usage.output_tokens > 0, "{verdict:?}");
}

#[tokio::test]
async fn claude_headless() {
    answers(Claude::on_path(), "haiku").await;
}

#[tokio::test]
async fn claude_tui() {
    answers(Claude::on_path().tui(), "haiku").await;
}

#[tokio::test]
async fn codex_app_server() {
    answers(Codex::on_path(), "luna").await;
}

#[tokio::test]
async fn codex_exec() {
    answers(Codex::on_path().exec(), "luna").await;
}
