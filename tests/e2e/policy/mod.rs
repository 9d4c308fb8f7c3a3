//! Which action a notice gets, and which instances a deployment manages.

mod actions;
mod scope;
