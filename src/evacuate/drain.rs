//! Feeds the plan with one Node's pods, and carries it out.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use super::Context;
use super::evacuation::{Evacuation, View};
use super::pods::Pods;
use super::steps::Done;
use crate::cluster::Connection;
use crate::domain::clock::{Clock, Shift, seconds};
use crate::domain::drain::{
    Attempt, Candidate, Claims, Cover, Plan, Pod, Role, Rules, Situation, plan,
};
use crate::domain::fleet::{Labels, Node, Site, Target, Uid};
use crate::domain::instance::InstanceId;
use crate::domain::machine_steps::DrainState;
use crate::domain::node_edit::{OUT_OF_SERVICE, TAINT};
use crate::domain::policy::Action;
use crate::telemetry::Step;

/// How long a Machine's deletion waits for our first evictions.
const HEAD_START: SignedDuration = seconds(2);
/// How long failing signals are retried on an instance that is off before we go on without them.
const LAST_TRIES: SignedDuration = seconds(5);

pub struct Drain {
    cx: Arc<Context>,
    instance: InstanceId,
    node: Uid,
    connection: Arc<Connection>,
    pub pods: Pods,
    pub namespaces: HashMap<String, Labels>,
    /// As of the last pass, like `plan`.
    pub candidates: Vec<Candidate>,
    pub plan: Plan,
    budgets: watch::Receiver<()>,
    burst: watch::Receiver<()>,
    held_by_burst: bool,
    /// When the cordon was answered and no burst held us any more.
    released: Option<Timestamp>,
    cordon_answered: bool,
    under_way: bool,
    own_node: bool,
    protected: bool,
    /// Controllers that sent a pod back past the cordon. Once we have signalled one such pod, its
    /// successors are left alone, or the two of us would take turns until the end.
    bounced: HashMap<Uid, HashSet<Uid>>,
    removed: HashSet<Uid>,
}

impl Drain {
    pub fn start(
        cx: &Arc<Context>,
        instance: &InstanceId,
        site: &Site,
        node: &Node,
    ) -> Option<Self> {
        let connection = cx.fleet.connection(site)?;
        Some(Self {
            cx: cx.clone(),
            instance: instance.clone(),
            node: node.meta.uid.clone(),
            pods: Pods::watch(cx.clone(), connection.clone(), &node.meta.name),
            namespaces: HashMap::new(),
            candidates: Vec::new(),
            plan: Plan::default(),
            budgets: connection.budgets_changed.subscribe(),
            burst: cx.pacing.burst_changed.subscribe(),
            connection,
            held_by_burst: false,
            released: None,
            cordon_answered: false,
            under_way: false,
            own_node: false,
            protected: true,
            bounced: HashMap::new(),
            removed: HashSet::new(),
        })
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            () = self.pods.changed() => {}
            _ = self.budgets.changed(), if !self.plan.waiting.is_empty() => {}
            _ = self.burst.changed(), if self.held_by_burst => {}
        }
    }

    pub fn is_idle(&self) -> bool {
        !self.pods.has_calls()
    }

    /// The pods that the Node is not empty with.
    pub fn remaining(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates
            .iter()
            .filter(|candidate| candidate.role.order().is_some())
    }

    pub fn is_empty(&self) -> bool {
        self.pods.table.is_listed() && self.is_idle() && self.remaining().next().is_none()
    }

    /// Every pod that can have its signal now has had an answer.
    fn is_quiet(&self) -> bool {
        let all_cleared = self
            .remaining()
            .all(|candidate| candidate.is_signalled() || self.pods.is_cleared(&candidate.pod));
        self.pods.table.is_listed() && self.released.is_some() && self.is_idle() && all_cleared
    }

    pub fn others_are_signalled(&self) -> bool {
        self.pods.table.is_listed() && self.remaining().all(Candidate::is_signalled)
    }

    pub fn own_pod_is_next(&self) -> bool {
        self.own_node && self.others_are_signalled()
    }

    pub fn protects_no_pod(&self) -> bool {
        !self.protected
    }

    pub fn has_pods_to_remove(&self) -> bool {
        !self.pods.table.is_listed() || self.pods_to_remove().next().is_some()
    }

    /// Pods that would only be made again on this Node are left out. So are those with no grace
    /// left, which only a finalizer keeps.
    fn pods_to_remove(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.table.iter().filter(|pod| {
            let returns =
                pod.node_bound || (!self.pods.is_resident(pod) && pod.tolerates_cordon(true));
            !returns
                && !self.removed.contains(&pod.meta.uid)
                && pod
                    .termination
                    .is_none_or(|termination| termination.grace > 0)
        })
    }

    pub fn note_removed(&mut self, pod: Uid) {
        self.removed.insert(pod);
    }

    /// Gives each pod its role.
    pub fn cast(&mut self, target: &Target, node: &Node, cordoned: Option<Timestamp>) {
        let rules = Rules::for_target(&self.cx.fleet.index(), target);
        let own = self
            .cx
            .own_pod
            .as_ref()
            .filter(|_| target.site == Site::Home);
        let role = |pod: &Pod| {
            // Creation times are cut to the second.
            let is_new = !self.pods.is_resident(pod)
                || cordoned.is_some_and(|at| pod.meta.created > at.plus(seconds(1)));
            let siblings = pod
                .controller
                .as_ref()
                .and_then(|controller| self.bounced.get(controller));
            match rules.role(pod, &self.namespaces) {
                Role::Skip => Role::Skip,
                _ if own.is_some_and(|own| {
                    own.name == pod.meta.name && own.namespace == pod.meta.namespace
                }) =>
                {
                    Role::Own
                }
                role if !is_new || !pod.tolerates_cordon(node.taint(TAINT).is_some()) => role,
                _ if siblings.is_some_and(|first| !first.contains(&pod.meta.uid)) => Role::Skip,
                _ => Role::Returning,
            }
        };
        let cast = self.pods.table.iter().map(|pod| Candidate {
            role: role(pod),
            attempt: self.pods.attempt(pod),
            pod: pod.clone(),
        });
        self.candidates = cast.collect();
        self.own_node |= self
            .candidates
            .iter()
            .any(|candidate| candidate.role == Role::Own);
    }

    pub fn make_plan(&mut self, view: &View, pre_drain_hook: bool, clock: &mut Clock) {
        self.budgets.mark_unchanged();
        let mut budgets = self.connection.budgets.lock();
        let situation = Situation {
            instance: &self.instance,
            deadline: view.assessment.drain_deadline,
            budgets: &budgets,
            pre_drain_hook,
            cordons_pending: self.held_by_burst,
            settings: &self.cx.settings.drain,
        };
        self.plan = plan(&self.candidates, situation, clock);
        self.protected = !self.pods.table.is_listed()
            || self
                .remaining()
                .any(|candidate| budgets.cover(&candidate.pod) != Cover::None);
        if budgets.claim(&self.instance, self.plan.claims.clone()) {
            self.connection.budgets_changed.send_replace(());
        }
    }

    fn carry_out(&mut self, view: &View, now: Timestamp) {
        let pods = &self.pods;
        self.plan
            .evict
            .retain(|signal| pods.is_cleared(&signal.pod));
        self.plan
            .delete
            .retain(|(signal, _)| pods.is_cleared(&signal.pod));
        let signals = self
            .plan
            .evict
            .iter()
            .chain(self.plan.delete.iter().map(|(signal, _)| signal));
        let returning = || {
            self.candidates
                .iter()
                .filter(|candidate| candidate.role == Role::Returning)
                .map(|candidate| &candidate.pod)
        };
        for pod in
            signals.filter_map(|signal| returning().find(|pod| Arc::ptr_eq(pod, &signal.pod)))
        {
            let first = || {
                returning()
                    .filter(|other| other.controller == pod.controller)
                    .map(|other| other.meta.uid.clone())
                    .collect()
            };
            if let Some(controller) = pod.controller.clone() {
                self.bounced.entry(controller).or_insert_with(first);
            }
        }
        self.pods
            .carry_out(&self.plan, view.assessment.drain_deadline, now);
    }
}

impl Drop for Drain {
    fn drop(&mut self) {
        if self
            .connection
            .budgets
            .lock()
            .claim(&self.instance, Claims::default())
        {
            self.connection.budgets_changed.send_replace(());
        }
    }
}

impl Evacuation {
    /// Starts or ends the watch on the Node's pods, and takes in what became of them.
    pub(super) fn follow_pods(&mut self, view: &View, clock: &mut Clock) {
        let View {
            target, assessment, ..
        } = view;
        let drains = assessment.action >= Action::Drain && self.store.current.evacuation.is_some();
        let node = target
            .node
            .as_deref()
            .filter(|_| !view.paused && (drains || assessment.is_dead));
        if let Some(drain) = &mut self.drain {
            let progress = self.store.current.evacuation.as_mut().filter(|_| drains);
            if let Some(node) = node {
                drain.cast(
                    target,
                    node,
                    progress.as_ref().and_then(|progress| progress.cordoned),
                );
            }
            if let Some(progress) = progress {
                super::tally::update(progress, drain, assessment.hard_deadline(), clock.now());
            }
        }
        if self.drain.as_ref().map(|drain| &drain.node) != node.map(|node| &node.meta.uid) {
            self.drain =
                node.and_then(|node| Drain::start(&self.cx, &self.instance, &target.site, node));
        }
        self.waits.power_off = assessment
            .is_off
            .then(|| self.waits.power_off.unwrap_or(clock.now()));
    }

    pub(super) fn drive_drain(&mut self, view: &View, clock: &mut Clock) -> DrainState {
        let View {
            target, assessment, ..
        } = view;
        // The write was guarded, so its answer also shows that the Node's name is still its own.
        let write_answered = !self.node_is_behind() || self.node_write_is_stuck(clock);
        let pre_drain_hook = target.machine.as_ref().is_some_and(|machine| {
            let about_to_delete = assessment.action == Action::Replace
                && !machine.is_control_plane()
                && !target.is_capi_paused()
                && self.steps.error(Step::DeleteMachine).is_none();
            machine.has_pre_drain_hook() && (machine.meta.deleting || about_to_delete)
        });
        let progress = self
            .store
            .current
            .evacuation
            .as_mut()
            .filter(|_| assessment.action >= Action::Drain);
        let Some(drain) = &mut self.drain else {
            let gone = progress.filter(|_| target.has_no_node());
            let empty_since = gone.map(|progress| *progress.emptied.get_or_insert(clock.now()));
            return DrainState {
                under_way: !view.paused,
                empty_since,
                own_node: false,
            };
        };
        drain.burst.mark_unchanged();
        drain.held_by_burst = self
            .cx
            .pacing
            .burst_holds(&target.site, &self.instance, clock);
        drain.cordon_answered |= write_answered;
        if drain.cordon_answered && !drain.held_by_burst {
            drain.released.get_or_insert(clock.now());
        }
        let mut empty_since = None;
        if let Some(progress) = progress.filter(|_| drain.cordon_answered) {
            drain.make_plan(view, pre_drain_hook, clock);
            drain.carry_out(view, clock.now());
            empty_since = drain
                .is_empty()
                .then(|| *progress.emptied.get_or_insert(clock.now()));
        }
        drain.under_way = drain.under_way
            || drain.is_quiet()
            || drain
                .released
                .is_some_and(|at| clock.elapsed(at, HEAD_START));
        let state = DrainState {
            under_way: drain.under_way,
            empty_since,
            own_node: drain.own_node,
        };
        self.read_for_drain(view);
        self.remove_pods_of_dead_node(view);
        state
    }

    /// Reads what the plan could not do without.
    pub(super) fn read_for_drain(&mut self, view: &View) {
        let (Some(drain), Some(node)) = (&self.drain, &view.target.node) else {
            return;
        };
        let (fleet, site) = (&self.cx.fleet, &view.target.site);
        let is_wanted = |candidate: &&Candidate| {
            !candidate.pod.node_bound && (candidate.role != Role::Skip || view.assessment.is_dead)
        };
        let newcomers = drain
            .candidates
            .iter()
            .filter(is_wanted)
            .filter(|candidate| !drain.pods.is_cleared(&candidate.pod));
        let newcomers: Vec<Uid> = newcomers
            .map(|candidate| candidate.pod.meta.uid.clone())
            .collect();
        if !newcomers.is_empty() {
            let (fleet, site, node) = (fleet.clone(), site.clone(), node.clone());
            self.steps.want(Step::ReadNode, "", || async move {
                // If the Node cannot be read, the index is the best that we have.
                _ = fleet.read_node(&site, &node).await;
                Ok(Done::NodeConfirmed(newcomers))
            });
        }
        for candidate in drain
            .candidates
            .iter()
            .filter(|candidate| candidate.role == Role::Undecided)
        {
            let (fleet, site, name) = (
                fleet.clone(),
                site.clone(),
                candidate.pod.meta.namespace.clone(),
            );
            self.steps.want(
                Step::ReadNamespace,
                &candidate.pod.meta.namespace,
                || async move {
                    let labels = fleet.namespace_labels(&site, &name).await?;
                    Ok(Done::Namespace(name, labels))
                },
            );
        }
    }

    /// The taint frees volumes only while the Node exists, and only once their pods are gone.
    fn remove_pods_of_dead_node(&mut self, view: &View) {
        let out_of_service = view.assessment.is_dead
            && view
                .target
                .node
                .as_ref()
                .is_some_and(|node| node.taint(OUT_OF_SERVICE).is_some());
        let Some(drain) = self
            .drain
            .as_ref()
            .filter(|drain| out_of_service && drain.is_idle())
        else {
            return;
        };
        for pod in drain
            .pods_to_remove()
            .filter(|pod| drain.pods.is_cleared(pod))
        {
            let (connection, doomed) = (drain.connection.clone(), pod.clone());
            self.steps
                .want(Step::RemovePod, &pod.meta.uid, || async move {
                    connection.remove_pod(&doomed).await?;
                    Ok(Done::PodRemoved(doomed.meta.uid.clone()))
                });
        }
    }

    /// However late a notice is, each pod is signalled before anything cuts the drain short.
    pub(super) fn signals_are_out(&self, clock: &mut Clock) -> bool {
        let Some(drain) = self
            .drain
            .as_ref()
            .filter(|_| self.store.current.evacuation.is_some())
        else {
            return true;
        };
        let failing = drain.candidates.iter().any(|candidate| {
            !candidate.is_signalled() && matches!(candidate.attempt, Attempt::Failed { .. })
        });
        let unasked = drain.plan.waiting.len() + drain.plan.evict.len() + drain.plan.delete.len()
            == 0
            && !drain.others_are_signalled();
        let settled = drain.is_quiet()
            && !failing
            && !unasked
            && drain.plan.evict.is_empty()
            && drain.plan.delete.is_empty();
        settled
            || (drain.is_idle()
                && self
                    .waits
                    .power_off
                    .is_some_and(|since| clock.elapsed(since, LAST_TRIES)))
    }
}
