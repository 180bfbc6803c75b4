//! Installs of small made-up releases from a loopback mirror, and of the real pins.

mod command;
mod mirror;
mod network;
mod processes;
mod providers;
mod signed;
mod store;
mod tarballs;
mod world;
