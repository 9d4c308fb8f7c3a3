//! The calls of one evacuation. Each runs beside the others and has its own backoff, so no failed
//! step holds up a later one.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::future::{AbortHandle, BoxFuture, abortable};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::aws::{AwsError, HookAnswer};
use crate::backoff::Backoff;
use crate::cluster::ApiError;
use crate::domain::fleet::{Labels, Uid};
use crate::domain::notice::Notice;
use crate::domain::record::Change;
use crate::telemetry::{Step, Trouble};

/// A lost race is run again at once, on the version that won, this many times in a row.
const FREE_CONFLICTS: u32 = 8;

/// A step, and what it is about where there can be several of its kind.
pub type Key = (Step, String);

pub enum Done {
    Nothing,
    NodeWritten { undid: bool, refused: Option<(BTreeSet<Change>, String)> },
    MachineWritten { remediated: bool, excluded: bool },
    MachineDeleted,
    Detached,
    PodRemoved(Uid),
    Lease(Option<Timestamp>),
    NodeConfirmed(Vec<Uid>),
    Namespace(String, Labels),
    Heartbeat(Notice, HookAnswer),
    HookCompleted(Notice, HookAnswer),
}

pub struct Failure {
    pub text: String,
    is_conflict: bool,
    is_gone: bool,
    retry_after: Option<Duration>,
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self {
            text: error.to_string(),
            is_conflict: error.is_conflict(),
            is_gone: error.is_gone(),
            retry_after: error.retry_after(),
        }
    }
}

impl From<AwsError> for Failure {
    fn from(error: AwsError) -> Self {
        Self { text: error.to_string(), is_conflict: false, is_gone: false, retry_after: None }
    }
}

pub enum Finished {
    Done(Done),
    Failed { step: Step, error: String, is_news: bool },
}

#[derive(Default)]
struct State {
    running: bool,
    /// Asked for in this pass. A failure that nobody asks to retry is history.
    wanted: bool,
    abort: Option<AbortHandle>,
    conflicts: u32,
    backoff: Backoff,
    not_before: Option<Instant>,
    error: Option<String>,
    trouble: Trouble,
}

#[derive(Default)]
pub struct Steps {
    running: FuturesUnordered<BoxFuture<'static, (Key, Result<Done, Failure>)>>,
    states: HashMap<Key, State>,
}

impl Steps {
    /// Makes the call, unless it is already running or backing off.
    pub fn want<F>(&mut self, step: Step, subject: &str, call: impl FnOnce() -> F)
    where
        F: Future<Output = Result<Done, Failure>> + Send + 'static,
    {
        let key = (step, subject.to_owned());
        let state = self.states.entry(key.clone()).or_default();
        state.wanted = true;
        if !state.running && state.not_before.is_none_or(|moment| moment <= Instant::now()) {
            (state.running, state.not_before) = (true, None);
            let (call, handle) = abortable(call());
            state.abort = Some(handle);
            self.running
                .push(call.map(|result| (key, result.unwrap_or(Ok(Done::Nothing)))).boxed());
        }
    }

    pub fn begin_pass(&mut self) {
        for state in self.states.values_mut() {
            state.wanted = false;
        }
    }

    pub fn end_pass(&mut self) {
        // In a storm it is still at the gate, behind the cordon whose answer has made it needless.
        let needless = self
            .states
            .iter()
            .filter(|((step, _), state)| *step == Step::ReadNode && !state.wanted);
        needless.filter_map(|(_, state)| state.abort.as_ref()).for_each(AbortHandle::abort);
        self.states.retain(|_, state| state.wanted || state.running);
    }

    /// Calls that have not left yet never will.
    pub fn abandon(&mut self) {
        *self = Self::default();
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn error(&self, step: Step) -> Option<&str> {
        self.states
            .iter()
            .filter(|((kind, _), _)| *kind == step)
            .find_map(|(_, state)| state.error.as_deref())
    }

    pub fn has_failed(&self, step: Step, subject: &str) -> bool {
        self.states.get(&(step, subject.to_owned())).is_some_and(|state| state.error.is_some())
    }

    /// Whether it has been asked for in this pass, or is still running from an earlier one.
    pub fn is_open(&self, step: Step) -> bool {
        self.states
            .iter()
            .any(|((kind, _), state)| *kind == step && (state.wanted || state.running))
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.states.values().filter_map(|state| state.not_before).min()
    }

    pub async fn next(&mut self) -> Finished {
        let Some(((step, subject), result)) = self.running.next().await else {
            return std::future::pending().await;
        };
        let key = (step, subject);
        let mut state = self.states.remove(&key).unwrap_or_default();
        let failure = match result {
            Ok(done) => return Finished::Done(done),
            // The index has already dropped the object.
            Err(failure)
                if failure.is_gone
                    && matches!(
                        step,
                        Step::WriteNode | Step::WriteMachine | Step::DeleteMachine
                    ) =>
            {
                return Finished::Done(Done::Nothing);
            }
            Err(failure) => failure,
        };
        state.running = false;
        state.conflicts += u32::from(failure.is_conflict);
        let finished = if failure.is_conflict && state.conflicts <= FREE_CONFLICTS {
            Finished::Done(Done::Nothing)
        } else {
            state.not_before = Some(Instant::now() + state.backoff.next(failure.retry_after));
            state.error = Some(failure.text.clone());
            Finished::Failed {
                step,
                is_news: state.trouble.is_news(&failure.text),
                error: failure.text,
            }
        };
        self.states.insert(key, state);
        finished
    }
}
