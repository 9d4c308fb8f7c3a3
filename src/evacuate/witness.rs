//! A Node that is gone looks empty. This keeps what we saw on the way, so that a drain which never
//! happened, or came too late, is not reported as a success.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::drain::Drain;
use super::evacuation::View;
use crate::domain::clock::{Clock, Shift, seconds};
use crate::domain::drain::Phase;
use crate::domain::fleet::Reach;
use crate::domain::interruption::{Fate, Progress};

/// A kubelet needs a moment to report a pod that stopped just in time.
const REPORTING_LAG: SignedDuration = seconds(2);

#[derive(Default)]
pub struct Witness {
    had_node: bool,
    listed_pods: bool,
    /// Why the pods have not been listed.
    obstacle: Option<String>,
    /// Signalled in time, and still stopping when the time was up.
    outlasted: BTreeSet<String>,
}

impl Witness {
    pub fn observe(
        &mut self,
        view: &View,
        progress: &Progress,
        drain: Option<&Drain>,
        clock: &mut Clock,
    ) {
        let View { target, assessment, .. } = view;
        self.had_node |= target.node.is_some() || progress.cordoned.is_some();
        self.listed_pods |= drain.is_some_and(|drain| drain.pods.is_trusted());
        if target.has_object() {
            let unreachable = (target.reach != Reach::Reachable)
                .then(|| "its cluster cannot be reached".to_owned());
            self.obstacle = drain.and_then(|drain| drain.pods.list_error.clone()).or(unreachable);
        }
        let time_is_up = target.node.is_none()
            || assessment.is_off
            || assessment.hard_deadline().is_some_and(|at| clock.reached(at.plus(REPORTING_LAG)));
        let remaining = drain.filter(|_| time_is_up).into_iter().flat_map(Drain::remaining);
        // One that has stopped, and that only a finalizer keeps, came to no harm.
        let stopping = remaining.map(|candidate| &candidate.pod).filter(|pod| {
            pod.phase != Phase::Finished
                && pod.termination.is_none_or(|termination| termination.grace > 0)
                && progress
                    .tally
                    .fate(&pod.meta.uid)
                    .is_some_and(|fate| (Fate::Evicted..Fate::Lost).contains(&fate))
        });
        self.outlasted.extend(stopping.map(|pod| pod.meta.path()));
    }

    pub fn problems(&self) -> impl Iterator<Item = String> {
        let unseen = (!self.listed_pods && (self.had_node || self.obstacle.is_some())).then(|| {
            let cause = self.obstacle.as_deref().unwrap_or("the Node went first");
            format!("the Node's pods could not be listed: {cause}")
        });
        unseen
            .into_iter()
            .chain(self.outlasted.iter().map(|pod| format!("{pod} had not stopped in time")))
    }
}
