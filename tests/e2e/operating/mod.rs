//! What an operator sees: outcomes, logs, Events, metrics and health, and a dry run.

mod messages;
mod reports;
