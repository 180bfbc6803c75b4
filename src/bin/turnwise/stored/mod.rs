//! The commands and flags of stored sessions.

pub mod sessions;
pub mod worker;

use futures::executor::block_on;
use turnwise::{ErrorCode, Fault, store::Store};

const URL_VARIABLE: &str = "TURNWISE_STORE";

#[derive(clap::Args)]
pub struct StoreFlag {
    /// The store: sqlite://PATH or postgres://… [default: $TURNWISE_STORE, which keeps a password out of `ps`]
    #[arg(long = "store", value_name = "URL", global = true)]
    pub url: Option<String>,
}

impl StoreFlag {
    pub fn connect(&self) -> Result<Store, Fault> {
        block_on(Store::connect(&self.url()?))
    }

    fn url(&self) -> Result<String, Fault> {
        let url = self.url.clone().or_else(|| std::env::var(URL_VARIABLE).ok()).filter(|url| !url.is_empty());
        url.ok_or_else(|| Fault::new(ErrorCode::BadOptions, format!("name the store with --store or {URL_VARIABLE}")))
    }

    /// A command that only looks at sessions must not make a store from a mistyped path.
    fn connect_to_existing(&self) -> Result<Store, Fault> {
        if let Some(path) =
            self.url()?.trim().strip_prefix("sqlite://").filter(|path| !std::path::Path::new(path).exists())
        {
            return Err(Fault::new(ErrorCode::BadOptions, format!("there is no store at {path}")));
        }
        self.connect()
    }
}
