//! Enters what became of each pod into the record.

use jiff::Timestamp;
use tracing::warn;

use super::drain::Drain;
use crate::domain::drain::{Phase, Pod, Role};
use crate::domain::interruption::{Fate, Progress};

pub fn update(
    progress: &mut Progress,
    drain: &mut Drain,
    hard_deadline: Option<Timestamp>,
    now: Timestamp,
) {
    let fate = |pod: &Pod, grace, at, overridden| {
        Fate::of_signal(pod, grace, at, overridden, hard_deadline)
    };
    let tally = &mut progress.tally;
    for given in drain.pods.given.drain(..) {
        let fate = fate(&given.pod, given.grace, given.at, given.overrode.is_some());
        tally.note(&given.pod.meta.uid, fate);
        tally.note_signal(given.at);
        if let Some(hold) =
            given.overrode.filter(|_| matches!(fate, Fate::Overridden | Fate::OverriddenCutShort))
        {
            warn!(
                pod = given.pod.meta.path(),
                held_by = hold.to_string(),
                grace = given.grace,
                "pod deleted at its last moment"
            );
            tally.name_overridden(given.pod.meta.path(), hold.to_string());
        }
    }
    for candidate in drain.candidates.iter().filter(|candidate| {
        drain.pods.is_trusted()
            && (candidate.pod.node_bound || drain.pods.is_cleared(&candidate.pod))
    }) {
        let (pod, uid) = (&candidate.pod, &candidate.pod.meta.uid);
        match (candidate.role, pod.termination) {
            (Role::Skip, _) | (Role::Returning, None) => tally.note(uid, Fate::Skipped),
            // The answer to our own call is still to come, or has been entered.
            _ if candidate.attempt.is_in_flight() || tally.fate(uid) >= Some(Fate::Evicted) => {}
            // Cluster API's drain, or anyone else, was quicker.
            (_, Some(termination)) => {
                let grace = if termination.grace == 0 { pod.grace } else { termination.grace };
                tally.note(uid, fate(pod, grace, termination.signalled, false));
                tally.note_signal(termination.signalled.max(progress.started).min(now));
            }
            (Role::Own, None) => {}
            (_, None) if pod.phase == Phase::Finished => tally.note(uid, Fate::Evicted),
            (_, None) => tally.note(uid, Fate::Waiting),
        }
    }
    if drain.pods.table.is_listed() && drain.is_idle() {
        let in_time = hard_deadline.is_none_or(|deadline| now <= deadline);
        tally.settle(
            drain.pods.table.iter().map(|pod| &*pod.meta.uid),
            if in_time { Fate::Evicted } else { Fate::Lost },
        );
    }
}
