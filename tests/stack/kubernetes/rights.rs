//! What [`User::Spotdrain`](super::User) may do, enforced by the API server's own RBAC.

use serde_json::{Value, json};

use super::ControlPlane;
use super::access::SPOTDRAIN_USER;
use super::kind::{ACCESS_REVIEW, CLUSTER_ROLE, CLUSTER_ROLE_BINDING};
use crate::host::in_repository;
use crate::wait::eventually;

const VERBS: &[&str] = &["get", "list", "watch", "create", "update", "patch", "delete"];

/// RBAC cannot deny, so "all but one right" has to name all the others.
const RESOURCES: &[&str] = &[
    "awsmachines",
    "awsmachines/status",
    "clusters",
    "daemonsets",
    "deployments",
    "events",
    "leases",
    "machinedeployments",
    "machinedrainrules",
    "machinepools",
    "machines",
    "machinesets",
    "namespaces",
    "nodes",
    "poddisruptionbudgets",
    "pods",
    "pods/eviction",
    "pods/status",
    "replicasets",
    "secrets",
    "statefulsets",
];

impl ControlPlane {
    /// Takes one more right away, such as `("create", "pods/eviction")`.
    pub async fn revoke(&self, verb: &str, resource: &str) {
        assert!(VERBS.contains(&verb), "no such verb: {verb}");
        assert!(RESOURCES.contains(&resource), "add {resource} to RESOURCES");
        self.revoked.lock().push((verb.to_owned(), resource.to_owned()));
        let revoked = self.revoked.lock().clone();
        let rules = RESOURCES.iter().map(|&resource| {
            let is_kept = |verb: &&&str| !revoked.contains(&((**verb).into(), resource.into()));
            let verbs: Vec<_> = VERBS.iter().filter(is_kept).collect();
            json!({"apiGroups": ["*"], "resources": [resource], "verbs": verbs})
        });
        self.grant_only(rules.filter(|rule| rule["verbs"] != json!([])).collect()).await;
    }

    pub async fn restore_rights(&self) {
        self.revoked.lock().clear();
        self.grant_only(every_right()).await;
    }

    /// Leaves only the rights of the ClusterRole that users install.
    pub async fn grant_only_shipped_role(&self) {
        let text = std::fs::read_to_string(in_repository("deploy/rbac.yaml")).unwrap();
        let manifests: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        let role = manifests.iter().find(|manifest| manifest["kind"] == CLUSTER_ROLE.name);
        self.grant_only(role.unwrap()["rules"].as_array().unwrap().clone()).await;
    }

    /// Replaces all rights with a ClusterRole's `rules`, and waits until they are in force.
    pub async fn grant_only(&self, mut rules: Vec<Value>) {
        // Cluster API, which can be the same user, probes this path.
        rules.push(json!({"nonResourceURLs": ["/"], "verbs": ["get"]}));
        // The authorizer reads a cache. A right that only this version has shows when it is there.
        let marker = format!("/rights/{}", fastrand::u64(..));
        rules.push(json!({"nonResourceURLs": [marker], "verbs": ["mark"]}));
        self.api(CLUSTER_ROLE).patch(SPOTDRAIN_USER, json!({"rules": rules})).await;
        let review = json!({"spec": {
            "user": SPOTDRAIN_USER,
            "nonResourceAttributes": {"path": marker, "verb": "mark"},
        }});
        eventually("the new rights are in force", async || {
            self.api(ACCESS_REVIEW).create(review.clone()).await["status"]["allowed"] == true
        })
        .await;
    }

    pub(super) async fn create_role(&self) {
        let metadata = json!({"name": SPOTDRAIN_USER});
        self.api(CLUSTER_ROLE).create(json!({"metadata": metadata})).await;
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"kind": CLUSTER_ROLE.name, "name": SPOTDRAIN_USER},
            "subjects": [{"kind": "User", "name": SPOTDRAIN_USER}],
        });
        self.api(CLUSTER_ROLE_BINDING).create(binding).await;
        self.restore_rights().await;
    }
}

fn every_right() -> Vec<Value> {
    vec![json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]})]
}
