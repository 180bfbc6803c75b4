//! The Agent Client Protocol on five real agents and a real client. Most of them need Node 24.

mod kit;
