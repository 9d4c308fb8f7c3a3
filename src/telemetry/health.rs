//! The truth behind `/healthz` and `/readyz`.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Twice what one round of the receive loop can take, its timeout and backoff included.
const STALLED: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Health {
    last_round: Mutex<Option<Instant>>,
    problems: Mutex<BTreeMap<String, String>>,
}

impl Health {
    /// A round that failed counts too: a restart would not bring SQS back.
    pub fn note_round(&self) {
        *self.last_round.lock() = Some(Instant::now());
    }

    pub fn set(&self, part: &str, problem: Option<String>) {
        let mut problems = self.problems.lock();
        match problem {
            Some(problem) => problems.insert(part.to_owned(), problem),
            None => problems.remove(part),
        };
    }

    pub fn liveness(&self) -> Result<(), String> {
        match self.last_round.lock().map(|at| at.elapsed()) {
            Some(silence) if silence > STALLED => {
                Err(format!("the receive loop has stood still for {} s\n", silence.as_secs()))
            }
            _ => Ok(()),
        }
    }

    pub fn readiness(&self) -> Result<(), String> {
        self.liveness()?;
        let lines: Vec<_> = self
            .problems
            .lock()
            .iter()
            .map(|(part, problem)| format!("{part}: {problem}\n"))
            .collect();
        if lines.is_empty() { Ok(()) } else { Err(lines.concat()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn liveness_follows_the_receive_loop() {
        let health = Health::default();
        *health.last_round.lock() = Instant::now().checked_sub(STALLED + Duration::from_secs(1));
        assert!(health.liveness().unwrap_err().contains("receive loop"));
        assert!(health.readiness().is_err());
        health.note_round();
        assert_eq!(health.readiness(), Ok(()));
    }
}
