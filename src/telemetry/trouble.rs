//! Reports a failure that is being retried without filling the log with it.

use std::error::Error;
use std::time::{Duration, Instant};

const REMINDER: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Trouble(Option<(String, Instant)>);

impl Trouble {
    /// Whether this error is worth a line: it is new, or was last logged a minute ago.
    pub fn is_news(&mut self, error: &str) -> bool {
        let known =
            self.0.as_ref().is_some_and(|(last, at)| last == error && at.elapsed() < REMINDER);
        if !known {
            self.0 = Some((error.to_owned(), Instant::now()));
        }
        !known
    }

    /// Returns whether there was any.
    pub fn clear(&mut self) -> bool {
        self.0.take().is_some()
    }
}

/// An error and its sources on one line. Libraries repeat a source in their own message.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let mut line = String::new();
    for cause in anyhow::Chain::new(error) {
        let text = cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
        if !line.contains(&text) {
            line += if line.is_empty() { "" } else { ": " };
            line += &text;
        }
    }
    line
}
