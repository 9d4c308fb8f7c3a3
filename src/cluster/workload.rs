//! One link to each workload cluster, each on its own task so that none can delay another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tracing::{info, warn};

use super::api::Api;
use super::error::ApiError;
use super::fleet::{Connection, Fleet};
use super::kubeconfig::{KubeconfigSecret, cluster_uid};
use super::watch::{Seen, Source, follow};
use crate::backoff::Backoff;
use crate::domain::fleet::{ClusterKey, Index, Link, Site};
use crate::domain::record::Stored;
use crate::telemetry::{Step, Trouble};

/// Finding the clusters in use reads every Machine, so a batch of changes shares one look.
const SETTLE: Duration = Duration::from_millis(20);

pub async fn watch_workload_clusters(fleet: Arc<Fleet>) {
    let mut links: HashMap<Arc<ClusterKey>, JoinHandle<()>> = HashMap::new();
    loop {
        let in_use = fleet.index().clusters_in_use();
        let unused: Vec<_> = links
            .extract_if(|key, _| !in_use.contains(key) && !still_matters(&fleet.index(), key))
            .collect();
        for (key, task) in unused {
            task.abort();
            // Its last update must land before its Nodes are forgotten.
            _ = task.await;
            fleet.set_link(&key, None);
        }
        for key in in_use {
            links.entry(key).or_insert_with_key(|key| {
                fleet.set_link(key, Some(Link::Connecting));
                tokio::spawn(link(fleet.clone(), key.clone()))
            });
        }
        fleet.clusters_changed.notified().await;
        tokio::time::sleep(SETTLE).await;
    }
}

/// A Cluster's last Machine may be gone while its Node is still being drained.
fn still_matters(index: &Index, key: &Arc<ClusterKey>) -> bool {
    let nodes =
        index.nodes.get(&Site::Workload(key.clone())).into_iter().flat_map(|table| table.iter());
    let evacuating = || nodes.into_iter().any(|node| node.record != Stored::Absent);
    matches!(index.links.get(key), Some(Link::Watching | Link::Home))
        && (index.cluster(key).is_some() || evacuating())
}

async fn link(fleet: Arc<Fleet>, key: Arc<ClusterKey>) {
    let cluster = key.to_string();
    let mut trouble = Trouble::default();
    let mut fail = |error: &ApiError| {
        let link = if matches!(error, ApiError::Kubeconfig(_)) {
            Link::NoKubeconfig
        } else {
            Link::Failing
        };
        fleet.set_link(&key, Some(link));
        fleet.metrics.count_error(Step::Connect);
        if trouble.is_news(&error.to_string()) {
            warn!(cluster, error = error.to_string(), "a workload cluster cannot be watched");
        }
    };
    let secret = KubeconfigSecret { management: fleet.home.api.clone(), cluster: key.clone() };
    let transport = until_it_works(|| secret.transport(), &mut fail).await;
    let api = Arc::new(Api::new(transport, Some(secret)));
    let uid = until_it_works(|| cluster_uid(&api), &mut fail).await;
    if uid.is_some() && uid == fleet.home_uid {
        info!(cluster, "the workload cluster is the one that we run in");
        fleet.set_link(&key, Some(Link::Home));
        return;
    }

    let (site, connection) = (Site::Workload(key.clone()), Connection::new(api.clone()));
    fleet.connect(site.clone(), connection.clone());
    let nodes =
        follow(&api, Source { keep: fleet.keep(), ..Source::all("/api/v1/nodes") }, |seen| {
            match seen {
                Seen::Update(update) => fleet.update_nodes(&site, update),
                Seen::Watching if fleet.index().links.get(&key) == Some(&Link::Watching) => {}
                Seen::Watching => {
                    info!(cluster, "watching a workload cluster");
                    fleet.set_link(&key, Some(Link::Watching));
                }
                Seen::Failed(error) => fail(&error),
            }
        });
    let mut budget_trouble = Trouble::default();
    let budgets =
        follow(&api, Source::all("/apis/policy/v1/poddisruptionbudgets"), |seen| match seen {
            Seen::Update(update) => connection.update_budgets(update),
            // Any other failure shows on the watch of the Nodes too.
            Seen::Failed(error)
                if error.code() == Some(403) && budget_trouble.is_news(&error.to_string()) =>
            {
                warn!(
                    cluster,
                    resource = "poddisruptionbudgets",
                    error = error.to_string(),
                    "a watch is failing"
                );
            }
            Seen::Watching | Seen::Failed(_) => {}
        });
    tokio::join!(nodes, budgets);
}

async fn until_it_works<T, F>(attempt: impl Fn() -> F, fail: &mut impl FnMut(&ApiError)) -> T
where
    F: Future<Output = Result<T, ApiError>>,
{
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => fail(&error),
        }
        backoff.wait().await;
    }
}
