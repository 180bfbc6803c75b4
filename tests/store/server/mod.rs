//! What only a database server has.

mod connecting;
mod cuts;
mod outages;
