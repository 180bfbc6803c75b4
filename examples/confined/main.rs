//! Runs a tenant's prompt in bubblewrap, where its tools can read no other tenant's files. It needs Linux and `bwrap`.
//!
//! `TENANT_KEY=... cargo run --example confined -- claude /tmp/tenants/acme "What can you see in the folder above?"`

mod bubblewrap;

use std::path::Path;

use turnwise::{Claude, Codex, Driver, Isolated};

const USAGE: &str = "give `claude` or `codex`, the tenant's folder, and a prompt";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [agent, tenant, prompt] = args.as_slice() else {
        return Err(USAGE.into());
    };
    let driver = match agent.as_str() {
        "claude" => Driver::new(Claude::on_path())?,
        "codex" => Driver::new(Codex::on_path())?,
        _ => return Err(USAGE.into()),
    };
    let key = std::env::var("TENANT_KEY").map_err(|_| "set TENANT_KEY to the tenant's API key")?;
    let work = Path::new(tenant).join("work");
    std::fs::create_dir_all(&work)?;

    let driver = driver.isolated(Isolated::api_key(key).home(Path::new(tenant).join("home")))?;
    let driver = driver.launcher(bubblewrap::confine);
    // The wrapper is the guard here, so no tool needs an approval.
    let verdict = driver.run(prompt.as_str()).cwd(work).bypass_permissions().await?;
    println!("{}", verdict.error.unwrap_or(verdict.text));
    Ok(())
}
