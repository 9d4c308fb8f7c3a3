//! The receive loop: one long poll, and more beside it while there is a backlog.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tracing::{info, warn};

use super::{HEALTH_PART, Intake};
use crate::aws::{AwsError, Fault, Queue};
use crate::backoff::Backoff;
use crate::telemetry::{Health, Step, Trouble};

const LONG_POLL: Duration = Duration::from_secs(20);
/// A poll that was added for a backlog ends when it finds none.
const BACKLOG_POLL: Duration = Duration::from_secs(1);
const MAX_BACKLOG_POLLS: usize = 31;
/// SQS often gives less than a full batch although more is waiting.
const SIGN_OF_BACKLOG: usize = Queue::BATCH / 2;

pub async fn run(intake: Arc<Intake>) -> Result<(), AwsError> {
    let (mut backoff, mut trouble) = (Backoff::default(), Trouble::default());
    let mut backlog_polls = JoinSet::new();
    let mut has_worked = false;
    // A short poll shows at once whether the queue can be read.
    let mut wait = Duration::ZERO;
    loop {
        intake.health.note_round();
        if intake.receipts.is_full() {
            backoff.wait().await;
            continue;
        }
        match intake.queue.receive(wait).await {
            Ok(messages) => {
                if trouble.clear() {
                    info!("the queue is back");
                }
                intake.health.set(HEALTH_PART, None);
                (backoff, wait, has_worked) = (Backoff::default(), LONG_POLL, true);
                while backlog_polls.try_join_next().is_some() {}
                if messages.len() >= SIGN_OF_BACKLOG {
                    let more =
                        (backlog_polls.len() + 1).min(MAX_BACKLOG_POLLS - backlog_polls.len());
                    for _ in 0..more {
                        backlog_polls.spawn(work_off_backlog(intake.clone()));
                    }
                }
                intake.take_in(messages);
            }
            Err(error) if !has_worked && error.fault != Fault::Passing => return Err(error),
            Err(error) => {
                intake.evacuations.cx.metrics.count_error(Step::Receive);
                report(&intake.health, &mut trouble, &error);
                wait = Duration::ZERO;
                backoff.wait().await;
            }
        }
    }
}

/// Failures are left to the long poll, which meets them too.
async fn work_off_backlog(intake: Arc<Intake>) {
    while !intake.receipts.is_full() {
        match intake.queue.receive(BACKLOG_POLL).await {
            Ok(messages) if !messages.is_empty() => {
                let more = messages.len() >= SIGN_OF_BACKLOG;
                intake.take_in(messages);
                if !more {
                    return;
                }
            }
            _ => return,
        }
    }
}

pub fn report(health: &Health, trouble: &mut Trouble, error: &AwsError) {
    let error = error.to_string();
    if trouble.is_news(&error) {
        warn!(error, "the queue cannot be read");
    }
    health.set(HEALTH_PART, Some(error));
}
