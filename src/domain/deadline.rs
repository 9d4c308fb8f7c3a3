//! When the instance goes, and how sure that is.

use std::fmt;

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    /// The instance is certain to go.
    Hard(Timestamp),
    /// The instance may stay, so nothing is forced.
    Soft(Timestamp),
}

impl Deadline {
    pub fn at(self) -> Timestamp {
        match self {
            Self::Hard(at) | Self::Soft(at) => at,
        }
    }

    pub fn hard(self) -> Option<Timestamp> {
        match self {
            Self::Hard(at) => Some(at),
            Self::Soft(_) => None,
        }
    }

    pub fn soft(self) -> Option<Timestamp> {
        match self {
            Self::Hard(_) => None,
            Self::Soft(at) => Some(at),
        }
    }
}

impl fmt::Display for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.hard().is_some() { "hard" } else { "soft" };
        write!(f, "{:.0} ({kind})", self.at())
    }
}
