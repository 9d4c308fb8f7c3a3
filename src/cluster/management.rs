//! The watches on the cluster that we run in, started and stopped as discovery finds their CRDs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::bail;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::api::escape;
use super::discovery::{Served, discover};
use super::error::ApiError;
use super::fleet::Fleet;
use super::watch::{Seen, Source, follow};
use super::wire::Wire;
use crate::domain::fleet::{Site, Update};
use crate::telemetry::{Step, Trouble};

const DISCOVERY_INTERVAL: Duration = Duration::from_secs(3);
/// CRDs are installed one by one, so the first to appear is followed by a few more looks.
const LOOKS_AFTER_INSTALL: u32 = 10;
/// Without these we could touch the wrong thing, so nothing starts before they are listed.
const ESSENTIAL: [&str; 4] = ["discovery", "nodes", "machines", "clusters"];
/// These hold us back, by the pause and by rules, so they are waited for unless we may not read them.
const RESTRAINTS: [&str; 2] = ["namespaces", "machinedrainrules"];

#[derive(Clone, Debug)]
pub enum State {
    Listing,
    Listed,
    Failed(ApiError),
}

pub type States = BTreeMap<&'static str, State>;

/// Starts the watches, and returns how far each has got with its first list.
pub fn watch_management(
    fleet: &Arc<Fleet>,
    own_namespace: &str,
) -> (impl Future<Output = ()> + use<>, watch::Receiver<States>) {
    let (states, first_lists) = watch::channel(States::from([("discovery", State::Listing)]));
    let watches = Watches { fleet: fleet.clone(), states };
    let nodes = Source { keep: fleet.keep(), ..Source::all("/api/v1/nodes") };
    let namespace = Source {
        field_selector: Some(format!("metadata.name={own_namespace}")),
        ..Source::all("/api/v1/namespaces")
    };
    let budgets = Source::all("/apis/policy/v1/poddisruptionbudgets");
    let fixed = [
        watches.spawn("nodes", nodes, |fleet, update| fleet.update_nodes(&Site::Home, update)),
        watches.spawn("poddisruptionbudgets", budgets, |fleet, update| {
            fleet.home.update_budgets(update)
        }),
        watches.spawn("namespaces", namespace, Fleet::update_own_namespace),
    ];
    let task = async move {
        let _running = fixed;
        watches.follow_discovery().await;
    };
    (task, first_lists)
}

/// Waits until enough is known to act. A missing right that rules that out ends the start.
pub async fn first_sync(
    fleet: &Fleet,
    mut first_lists: watch::Receiver<States>,
) -> anyhow::Result<()> {
    loop {
        let mut waiting = false;
        for (name, state) in &*first_lists.borrow_and_update() {
            let essential = ESSENTIAL.contains(name);
            waiting |= match state {
                State::Listing => true,
                State::Listed => false,
                State::Failed(error) if essential && error.code() == Some(403) => {
                    bail!("cannot watch {name}: {error}")
                }
                State::Failed(error) => {
                    essential || (RESTRAINTS.contains(name) && error.code() != Some(403))
                }
            };
        }
        if !waiting {
            fleet.synced.store(true, Ordering::Relaxed);
            return Ok(());
        }
        first_lists.changed().await?;
    }
}

#[derive(Clone)]
struct Watches {
    fleet: Arc<Fleet>,
    states: watch::Sender<States>,
}

impl Watches {
    async fn follow_discovery(&self) {
        let mut served: Option<Served> = None;
        let mut running = HashMap::new();
        let mut trouble = Trouble::default();
        let mut looks_left = 0;
        loop {
            match discover(&self.fleet.home.api).await {
                Ok(found) => {
                    if served.as_ref() != Some(&found) {
                        looks_left = if served.is_some() { LOOKS_AFTER_INSTALL } else { 0 };
                        self.adjust(&mut running, &found);
                    }
                    let settled =
                        found.capi_version.is_some() && (found.is_complete() || looks_left == 0);
                    served = Some(found);
                    self.note("discovery", None, &mut trouble);
                    self.states.send_modify(|states| _ = states.insert("discovery", State::Listed));
                    looks_left = looks_left.saturating_sub(1);
                    if settled {
                        self.wait_for_reason_to_look(
                            served.as_ref().is_some_and(Served::is_complete),
                        )
                        .await;
                        continue;
                    }
                }
                Err(error) => self.note("discovery", Some(error), &mut trouble),
            }
            sleep(DISCOVERY_INTERVAL).await;
        }
    }

    /// A watch has got a 404, or a new Machine hints at a CRD that we still miss.
    async fn wait_for_reason_to_look(&self, complete: bool) {
        let mut states = self.states.subscribe();
        let vanished = |states: &States| {
            states
                .values()
                .any(|state| matches!(state, State::Failed(error) if error.code() == Some(404)))
        };
        tokio::select! {
            _ = states.wait_for(vanished) => {}
            () = self.fleet.rediscover.notified(), if !complete => {}
        }
        // Machines come in batches, and one look serves them all.
        sleep(Duration::from_secs(1)).await;
    }

    fn adjust(
        &self,
        running: &mut HashMap<&'static str, (String, AbortOnDropHandle<()>)>,
        served: &Served,
    ) {
        match served.capi_version {
            Some(version) => {
                *self.fleet.capi_version.write() = version;
                info!(version, "found Cluster API");
            }
            None => {
                info!("Cluster API is not installed; Nodes are cordoned and drained without it")
            }
        }
        self.adjust_one("machines", running, served, Fleet::update_machines);
        self.adjust_one("clusters", running, served, Fleet::update_clusters);
        self.adjust_one("machinepools", running, served, Fleet::update_pools);
        self.adjust_one("machinedrainrules", running, served, Fleet::update_rules);
        self.adjust_one("awsmachines", running, served, Fleet::update_aws_machines);
    }

    fn adjust_one<T: Wire>(
        &self,
        name: &'static str,
        running: &mut HashMap<&'static str, (String, AbortOnDropHandle<()>)>,
        served: &Served,
        apply: fn(&Fleet, Update<T>),
    ) {
        let group = served.resources.get(name);
        if running.get(name).map(|(group, _)| group) == group {
            return;
        }
        running.remove(name);
        let Some(group) = group else {
            apply(&self.fleet, Update::Replace(Vec::new()));
            self.fleet.health.set(name, None);
            self.states.send_modify(|states| _ = states.remove(name));
            return;
        };
        let namespace = self
            .fleet
            .scope
            .namespace
            .as_deref()
            .map(|namespace| format!("namespaces/{}/", escape(namespace)));
        let source = Source {
            keep: self.fleet.keep(),
            ..Source::all(format!("/apis/{group}/{}{name}", namespace.unwrap_or_default()))
        };
        running.insert(name, (group.clone(), self.spawn(name, source, apply)));
    }

    fn spawn<T: Wire>(
        &self,
        name: &'static str,
        source: Source,
        apply: fn(&Fleet, Update<T>),
    ) -> AbortOnDropHandle<()> {
        self.states.send_modify(|states| _ = states.insert(name, State::Listing));
        let this = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            let mut trouble = Trouble::default();
            let tell = |seen| match seen {
                Seen::Update(update) => apply(&this.fleet, update),
                Seen::Watching => {
                    this.note(name, None, &mut trouble);
                    this.states.send_modify(|states| _ = states.insert(name, State::Listed));
                }
                Seen::Failed(error) => this.note(name, Some(error), &mut trouble),
            };
            follow(&this.fleet.home.api, source, tell).await;
        }))
    }

    fn note(&self, name: &'static str, error: Option<ApiError>, trouble: &mut Trouble) {
        let text = error.as_ref().map(ApiError::to_string);
        if ESSENTIAL.contains(&name) {
            self.fleet.health.set(name, text.clone());
        }
        let (Some(error), Some(text)) = (error, text) else {
            if trouble.clear() {
                info!(resource = name, "the watch is back");
            }
            return;
        };
        self.fleet.metrics.count_error(Step::Watch);
        // That one ends the start, with a line of its own.
        let fatal = error.code() == Some(403)
            && ESSENTIAL.contains(&name)
            && !self.fleet.synced.load(Ordering::Relaxed);
        if !fatal && trouble.is_news(&text) {
            warn!(resource = name, error = text, "a watch is failing");
        }
        self.states.send_modify(|states| _ = states.insert(name, State::Failed(error)));
    }
}
