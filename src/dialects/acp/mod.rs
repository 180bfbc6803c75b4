//! Any agent that speaks the Agent Client Protocol.

mod client;
mod profile;
mod profiles;
pub(crate) mod protocol;
mod provider;
mod servers;
mod settings;
mod task_list;
mod untrusted;

pub use provider::Acp;
