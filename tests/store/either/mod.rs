//! What holds on either engine.

mod chaos;
mod claims;
mod data;
mod endings;
mod fixture;
mod handles;
mod moves;
mod profiles;
mod runs;
mod schema;
mod stalls;
pub mod support;
mod upkeep;
