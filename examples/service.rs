//! A support desk for several shops. Each shop is a tenant, with its own folder, session, tool and policy.
//!
//! Run `cargo run --example service -- claude FOLDER`, or with `codex`, and type requests:
//!
//! ```text
//! acme ask Where is order 7?
//! acme steer Answer in French.
//! globex triage The parcel came broken.
//! ```

use std::{collections::HashMap, fs, io, path::PathBuf, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use turnwise::{
    Claude, Codex, Driver, PendingCall, PolicyDecision, Pool, PoolOptions, PooledSession, SteerOutcome, ToolAction,
    TurnId, Verdict,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Each order's shop, number and state.
const ORDERS: [(&str, u32, &str); 3] = [("acme", 7, "shipped"), ("acme", 8, "lost"), ("globex", 7, "being packed")];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    /// The order's number.
    id: u32,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Triage {
    is_urgent: bool,
    team: String,
}

struct Tenant {
    session: PooledSession,
    last_turn: Option<TurnId>,
}

pub(crate) struct Service {
    driver: Driver,
    pool: Pool,
    root: PathBuf,
    tenants: HashMap<&'static str, Tenant>,
}

impl Service {
    pub(crate) fn new(driver: Driver, root: PathBuf) -> Result<Self> {
        let pool = Pool::new(PoolOptions { max_agents: 4, ..PoolOptions::default() })?;
        Ok(Self { driver, pool, root, tenants: HashMap::new() })
    }

    /// Takes a request in, and gives the future of its reply. The next request need not wait for that.
    pub(crate) async fn accept(&mut self, line: &str) -> Result<BoxFuture<'static, Result<String>>> {
        let [name, verb, text] = Vec::from_iter(line.splitn(3, ' '))[..] else {
            return Err("a request is SHOP ask|triage|steer TEXT".into());
        };
        let tenant = self.tenant(name).await?;
        Ok(match verb {
            "ask" => {
                let turn = tenant.session.ask(text).submit().await?;
                tenant.last_turn = Some(turn.id());
                async { Ok(succeeded(turn.await?)?.text) }.boxed()
            }
            "triage" => {
                let turn = tenant.session.ask(format!("Triage this: {text}")).typed::<Triage>().submit().await?;
                tenant.last_turn = Some(turn.id());
                async {
                    let triage = succeeded(turn.await?)?.structured.ok_or("there is no answer")?;
                    Ok(format!("for {}, {}", triage.team, if triage.is_urgent { "now" } else { "later" }))
                }
                .boxed()
            }
            "steer" => {
                let steer = tenant.session.steer(tenant.last_turn.ok_or("there is no turn to steer")?, text);
                async {
                    Ok(match steer.await? {
                        SteerOutcome::Joined => "the steer has joined its turn".to_owned(),
                        SteerOutcome::Requeued(turn) => turn.await?.answer.ok_or("the steer got no answer")?,
                        SteerOutcome::Dropped => "the steer was dropped".to_owned(),
                    })
                }
                .boxed()
            }
            _ => return Err(format!("{verb:?} is not ask, triage or steer").into()),
        })
    }

    /// A shop's session is opened on its first request. Its closures hold its name, so the model cannot choose another.
    async fn tenant(&mut self, name: &str) -> Result<&mut Tenant> {
        let (shop, ..) = ORDERS.into_iter().find(|(shop, ..)| *shop == name).ok_or("there is no such shop")?;
        if self.tenants.get(shop).is_none_or(|tenant| self.pool.get(tenant.session.key()).is_none()) {
            fs::create_dir_all(self.root.join(shop))?;
            let folder = self.root.join(shop).canonicalize()?;
            let request = (self.driver.session().cwd(&folder))
                .tool("order", "Finds an order.", move |args: Lookup| find_order(shop, args.id))
                .policy(move |call| judge(folder.clone(), call));
            self.tenants.insert(shop, Tenant { session: self.pool.start(request).await?, last_turn: None });
        }
        Ok(self.tenants.get_mut(shop).expect("it is open by now"))
    }
}

async fn find_order(shop: &str, id: u32) -> Result<String> {
    let (.., state) = ORDERS.iter().find(|order| order.0 == shop && order.1 == id).ok_or("There is no such order.")?;
    Ok(format!("Order {id} is {state}."))
}

/// The model may use the tool, and read in the shop's own folder. A path is resolved first, since it may be a link.
async fn judge(folder: PathBuf, call: PendingCall) -> PolicyDecision {
    let is_inside = |path: &PathBuf| path.canonicalize().is_ok_and(|path| path.starts_with(&folder));
    match &call.action {
        ToolAction::Host => PolicyDecision::Allow,
        ToolAction::Read { paths } if paths.iter().all(is_inside) => PolicyDecision::Allow,
        _ => PolicyDecision::deny("You may only look up orders and read this shop's files."),
    }
}

fn succeeded<T>(verdict: Verdict<T>) -> Result<Verdict<T>> {
    verdict.error.clone().map_or(Ok(verdict), |error| Err(error.into()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut service = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [agent, root] if agent == "claude" => Service::new(Driver::new(Claude::on_path())?, root.into()),
        [agent, root] if agent == "codex" => Service::new(Driver::new(Codex::on_path())?, root.into()),
        _ => Err("usage: service claude|codex FOLDER".into()),
    }?;
    let mut replies = tokio::task::JoinSet::new();
    for (line, number) in io::stdin().lines().zip(1..) {
        let accepted = service.accept(&line?).await;
        replies.spawn(async move {
            match async { accepted?.await }.await {
                Ok(reply) => println!("{number}: {reply}"),
                Err(error) => println!("{number}: failed: {error}"),
            }
        });
    }
    replies.join_all().await;
    service.pool.shutdown(Duration::from_secs(5)).await;
    Ok(())
}
