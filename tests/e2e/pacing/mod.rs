//! Notices that can wait take turns; those that cannot never wait.

mod caps;
mod turns;
