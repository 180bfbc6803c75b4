//! What only a database server has.

mod connecting;
