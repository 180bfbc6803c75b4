//! What holds on either engine.

mod moves;
