//! What the watches have told us, and the way from an instance ID to its Machine and Node.

mod index;
mod objects;
mod table;
mod target;
#[cfg(test)]
mod tests;

pub use index::{Index, Link};
pub use objects::*;
pub use table::{Object, Table, Update};
pub use target::{Reach, Target};
