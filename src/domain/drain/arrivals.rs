//! Pods that come to a Node after its cordon.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::plan::Candidate;
use super::pod::{Pod, Role};
use crate::domain::clock::{Shift, seconds};
use crate::domain::fleet::{Node, Uid};
use crate::domain::node_edit::TAINT;

#[derive(Debug, Default)]
pub struct Arrivals {
    /// The pods of the first list.
    residents: HashSet<Uid>,
    /// For each controller, the pods that it had sent past the cordon when we first signalled one.
    /// Their successors are left alone, or the two of us would take turns until the end.
    bounced: HashMap<Uid, HashSet<Uid>>,
}

impl Arrivals {
    pub fn after(residents: impl Iterator<Item = Uid>) -> Self {
        Self {
            residents: residents.collect(),
            bounced: HashMap::new(),
        }
    }

    pub fn is_resident(&self, pod: &Pod) -> bool {
        self.residents.contains(&pod.meta.uid)
    }

    /// The role of a pod that would only come back. After a restart its age has to tell.
    pub fn role(&self, pod: &Pod, node: &Node, cordoned: Option<Timestamp>) -> Option<Role> {
        // Creation times are cut to the second.
        let is_new = !self.is_resident(pod)
            || cordoned.is_some_and(|at| pod.meta.created > at.plus(seconds(1)));
        let first_wave = pod
            .controller
            .as_ref()
            .and_then(|controller| self.bounced.get(controller));
        let is_successor = first_wave.is_some_and(|pods| !pods.contains(&pod.meta.uid));
        let returns = is_new && pod.tolerates_cordon(node.taint(TAINT).is_some());
        returns.then_some(if is_successor {
            Role::Skip
        } else {
            Role::Returning
        })
    }

    pub fn note_signal(&mut self, pod: &Pod, candidates: &[Candidate]) {
        let returning = candidates
            .iter()
            .filter(|candidate| candidate.role == Role::Returning);
        let siblings = returning.filter(|candidate| candidate.pod.controller == pod.controller);
        let wave: HashSet<Uid> = siblings
            .map(|candidate| candidate.pod.meta.uid.clone())
            .collect();
        if let Some(controller) = pod
            .controller
            .clone()
            .filter(|_| wave.contains(&pod.meta.uid))
        {
            self.bounced.entry(controller).or_insert(wave);
        }
    }
}
