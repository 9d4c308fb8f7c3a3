//! spotdrain's JSON log: one flat object a line.

use std::ops::Deref;
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use crate::host::workdir::whole_lines;

/// Index it for a field: `line["node"]`.
#[derive(Clone, Debug)]
pub struct LogLine(Value);

impl LogLine {
    pub fn message(&self) -> &str {
        self["message"].as_str().unwrap_or_default()
    }

    pub fn time(&self) -> Timestamp {
        self["timestamp"].as_str().unwrap().parse().unwrap()
    }

    /// Whether its message contains `message` and it has these fields, compared as text.
    pub fn matches(&self, message: &str, fields: &[(&str, &str)]) -> bool {
        self.message().contains(message)
            && fields.iter().all(|&(key, wanted)| match &self[key] {
                Value::String(text) => text == wanted,
                other => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *other),
            })
    }
}

impl Deref for LogLine {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

pub(super) fn read(file: &Path, skipped_lines: usize) -> Vec<LogLine> {
    let lines = whole_lines(file).into_iter().skip(skipped_lines);
    lines.filter_map(|line| serde_json::from_str(&line).ok().map(LogLine)).collect()
}

/// Where it says that it listens.
pub(super) fn address(file: &Path, skipped_lines: usize) -> Option<String> {
    let mut lines = whole_lines(file).into_iter().skip(skipped_lines);
    let line = lines.find(|line| line.contains("listening"))?;
    // Found by its shape, so that a test can start it with the text format too.
    let (_, after_host) = line.split_once("127.0.0.1:")?;
    let port = after_host.split(|character: char| !character.is_ascii_digit()).next()?;
    Some(format!("127.0.0.1:{port}"))
}
