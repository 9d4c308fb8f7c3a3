//! Whatever is on the queue ends in one outcome.

mod readable;
mod unreadable;

const MESSAGES: &str = "spotdrain_messages_total";
