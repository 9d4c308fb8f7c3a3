//! Which action each kind of notice gets, and who may say so.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator, IntoStaticStr, VariantNames};

use super::fleet::{Labels, Target};
use super::settings::Settings;

/// `spotdrain/action.<kind>`: an annotation on a Cluster or Machine, a label on a Node.
pub const ACTION_PREFIX: &str = "spotdrain/action.";
pub const KARPENTER_LABEL: &str = "karpenter.sh/nodepool";

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Kind {
    Spot,
    CapacityReservation,
    NthTaint,
    Terminated,
    Stopped,
    TerminateHook,
    Rebalance,
    Retirement,
    Maintenance,
    ScheduledChange,
    Drill,
}

/// In order of strength: each includes what the one before it achieves.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    IntoStaticStr,
    VariantNames,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Action {
    Ignore,
    Mark,
    Cordon,
    Drain,
    Replace,
}

impl Kind {
    fn default_action(self) -> Action {
        match self {
            Self::Spot | Self::CapacityReservation | Self::NthTaint => Action::Replace,
            Self::Terminated | Self::Retirement => Action::Replace,
            Self::Stopped | Self::TerminateHook | Self::Maintenance => Action::Drain,
            // A drill keeps the Machine unless the notice itself asks for its deletion.
            Self::Drill => Action::Replace,
            Self::Rebalance | Self::ScheduledChange => Action::Mark,
        }
    }
}

pub fn parse_rule(kind: &str, action: &str) -> Result<(Kind, Action), String> {
    let (kind, action) = (kind.trim(), action.trim());
    let unknown = |what: &str, text: &str, known: &[&str]| {
        format!("{text:?} is no {what}; use one of {}", known.join(", "))
    };
    Ok((
        kind.parse().map_err(|_| unknown("kind of notice", kind, Kind::VARIANTS))?,
        action.parse().map_err(|_| unknown("action", action, Action::VARIANTS))?,
    ))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
pub enum Place {
    Cluster,
    Machine,
    Node,
}

/// A wrong annotation or label. It is passed over, so the level below it applies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mistake {
    pub place: Place,
    pub key: String,
    pub problem: String,
}

#[derive(Debug)]
pub struct Policy {
    actions: BTreeMap<Kind, Action>,
    pub mistakes: Vec<Mistake>,
}

impl Policy {
    /// The defaults, then the flags, then the Cluster, then the Machine or, without one, the Node.
    pub fn resolve(settings: &Settings, target: &Target) -> Self {
        let mut policy = Self {
            actions: Kind::iter().map(|kind| (kind, kind.default_action())).collect(),
            mistakes: Vec::new(),
        };
        policy.actions.extend(settings.scope.actions.iter().copied());
        if settings.scope.cordon_only {
            policy.limit(Action::Cordon);
        }
        let node_labels = target.node.as_ref().map(|node| &node.meta.labels);
        let karpenters = node_labels.is_some_and(|labels| labels.contains_key(KARPENTER_LABEL));
        if karpenters && !settings.scope.karpenter_nodes {
            policy.limit(Action::Ignore);
        }
        if let Some(cluster) = &target.cluster {
            policy.read(Place::Cluster, &cluster.meta.annotations);
        }
        match (&target.machine, node_labels) {
            (Some(machine), _) => policy.read(Place::Machine, &machine.meta.annotations),
            (None, Some(labels)) => policy.read(Place::Node, labels),
            (None, None) => {}
        }
        policy
    }

    pub fn action(&self, kind: Kind) -> Action {
        self.actions[&kind]
    }

    fn limit(&mut self, ceiling: Action) {
        for action in self.actions.values_mut() {
            *action = ceiling.min(*action);
        }
    }

    fn read(&mut self, place: Place, entries: &Labels) {
        for (key, value) in entries {
            let Some(kind) = key.strip_prefix(ACTION_PREFIX) else {
                continue;
            };
            match parse_rule(kind, value) {
                Ok((kind, action)) => _ = self.actions.insert(kind, action),
                Err(problem) => self.mistakes.push(Mistake { place, key: key.clone(), problem }),
            }
        }
    }
}
