//! How the two minutes are spent on one Node: the cordon, the plan for each pod, and the result.
//!
//! Every budget here is kept by the real disruption controller.

mod answers;
mod budgets;
mod cordon;
mod last_moment;
mod pods;
mod result;
pub mod support;
