//! What an operator sees from outside: logs, metrics and health.

mod health;
pub mod log;
mod metrics;
mod server;
mod trouble;

pub use health::Health;
pub use metrics::{Metrics, Occupancy, Step};
pub use server::serve;
pub use trouble::{Trouble, causes};
