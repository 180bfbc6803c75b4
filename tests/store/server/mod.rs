//! What only a database server has.
