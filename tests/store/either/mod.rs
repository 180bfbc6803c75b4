//! What holds on either engine.

mod claims;
mod data;
mod endings;
mod fixture;
mod handles;
mod moves;
mod profiles;
mod schema;
pub mod support;
mod upkeep;
