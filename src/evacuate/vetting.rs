//! A notice long past its deadline may be a replay. The Node's Lease shows whether the instance
//! outlived it.

use jiff::{SignedDuration, Timestamp};

use super::evacuation::Evacuation;
use super::steps::Done;
use crate::domain::assessment::Live;
use crate::domain::clock::{Clock, Shift, seconds};
use crate::domain::fleet::{Reach, Target};
use crate::domain::interruption::End;
use crate::domain::notice::Notice;
use crate::telemetry::Step;

/// A kubelet renews its Lease every ten seconds.
const NEXT_RENEWAL: SignedDuration = seconds(15);
/// Without a readable Lease we act, and go on trying. The deadline is minutes past, so there is
/// more to lose by haste.
const PATIENCE: SignedDuration = seconds(10);

#[derive(Default)]
pub struct Vetting {
    /// Met while still fresh, or already checked. These are acted on while the Lease is read.
    trusted: Vec<Notice>,
    /// What the running read is for, each with the moment after which a renewal outlives it.
    asked: Vec<(Notice, Timestamp)>,
    last_read: Option<Timestamp>,
    doubting_since: Option<Timestamp>,
}

impl Evacuation {
    /// Returns the notices that must wait for the Lease.
    pub(super) fn vet_by_lease(
        &mut self,
        target: &Target,
        live: &[Live],
        clock: &mut Clock,
    ) -> Vec<Notice> {
        let vetting = &mut self.vetting;
        vetting.trusted.retain(|notice| live.iter().any(|live| live.entry.notice == *notice));
        let (mut doubted, mut suspects, mut look_again) = (Vec::new(), Vec::new(), false);
        for live in live {
            let (notice, Some(moment)) = (&live.entry.notice, live.demand.outlived_after) else {
                continue;
            };
            let overdue = clock.reached(moment);
            if !vetting.trusted.contains(notice) {
                let has_lease = target.node.is_some() || target.reach == Reach::Connecting;
                if overdue && has_lease { &mut doubted } else { &mut vetting.trusted }
                    .push(notice.clone());
            }
            // A Node that is still Ready, or Ready again, may have outlived what we acted on.
            if let Some(ready_since) = target.node.as_ref().and_then(|node| node.turned_ready) {
                let due = moment.max(ready_since).plus(NEXT_RENEWAL);
                look_again |= vetting.last_read < Some(due) && clock.reached(due);
            }
            suspects.extend(overdue.then(|| (notice.clone(), moment)));
        }
        vetting.doubting_since =
            (!doubted.is_empty()).then(|| vetting.doubting_since.unwrap_or(clock.now()));
        if vetting.doubting_since.is_some_and(|since| clock.elapsed(since, PATIENCE)) {
            vetting.trusted.append(&mut doubted);
        }
        if let Some(node) = target.node.clone().filter(|_| look_again || !doubted.is_empty()) {
            let (fleet, site) = (self.cx.fleet.clone(), target.site.clone());
            self.steps.want(Step::ReadLease, "", || {
                vetting.asked = suspects;
                async move { Ok(Done::Lease(fleet.lease_renewed(&site, &node).await?)) }
            });
        }
        doubted
    }

    pub(super) fn note_lease(&mut self, renewed: Option<Timestamp>) {
        self.vetting.last_read = Some(Timestamp::now());
        for (notice, moment) in self.vetting.asked.drain(..) {
            if renewed > Some(moment) {
                self.store.current.notices.end(&notice, End::Void);
            } else {
                self.vetting.trusted.push(notice);
            }
        }
    }
}
