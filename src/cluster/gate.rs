//! Bounds the calls in flight to one API server, and lets the most pressing one through first.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Cordon,
    Read,
    /// By the pod's last moment.
    Signal(Timestamp),
    Machine,
    Report,
}

pub struct Gate(Mutex<State>);

struct State {
    free: usize,
    arrivals: u64,
    waiting: BTreeMap<(Priority, u64), oneshot::Sender<Pass>>,
}

/// Frees its place when dropped.
pub struct Pass(Option<Arc<Gate>>);

impl Gate {
    pub fn new(width: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { free: width, arrivals: 0, waiting: BTreeMap::new() })))
    }

    pub async fn enter(self: &Arc<Self>, priority: Priority) -> Pass {
        let turn = {
            let mut state = self.0.lock();
            if state.free > 0 {
                state.free -= 1;
                return Pass(Some(self.clone()));
            }
            let (sender, turn) = oneshot::channel();
            state.arrivals += 1;
            let place = (priority, state.arrivals);
            state.waiting.insert(place, sender);
            turn
        };
        turn.await.expect("the gate outlives those who wait at it")
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let Some(gate) = self.0.take() else { return };
        let mut state = gate.0.lock();
        while let Some((_, next)) = state.waiting.pop_first() {
            match next.send(Self(Some(gate.clone()))) {
                Ok(()) => return,
                // That caller gave up. Its pass must not free a place of its own.
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
        state.free += 1;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::domain::fixtures::t;

    #[test]
    fn a_cordon_overtakes_evictions_and_an_abandoned_call_keeps_no_place() {
        let gate = Gate::new(1);
        let first = gate.enter(Priority::Report).now_or_never().unwrap();
        let mut calls =
            [Priority::Signal(t(9)), Priority::Signal(t(1)), Priority::Cordon, Priority::Read]
                .map(|p| gate.enter(p).boxed());
        assert!(calls.iter_mut().all(|call| call.now_or_never().is_none()));
        let [mut late, mut early, cordon, abandoned] = calls;
        drop((abandoned, first));

        let pass = cordon.now_or_never().unwrap();
        assert!((&mut early).now_or_never().is_none());
        drop(pass);
        let pass = early.now_or_never().unwrap();
        assert!((&mut late).now_or_never().is_none());
        drop(pass);
        assert!(late.now_or_never().is_some());
    }
}
