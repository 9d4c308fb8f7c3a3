//! What the stand-in kubelet says about its Nodes. It sends no heartbeats: a Node keeps its
//! status, and has no Lease, until the test says otherwise.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Kubelet;
use crate::fixtures::new_uuid;
use crate::kubernetes::kind::{LEASE, NODE};

impl Kubelet {
    /// The instance is off: its pods get no signal and stay. Its Node still says Ready.
    pub fn power_off(&self, node: &str) {
        self.shared.power_off(node);
    }

    /// [`power_off`](Self::power_off), and Ready=Unknown as the node controller would set it.
    pub async fn die(&self, node: &str) {
        self.power_off(node);
        self.set_ready(node, "Unknown").await;
    }

    /// The instance starts or reboots: a new `bootID`, Ready, and a fresh Lease.
    pub async fn boot(&self, node: &str) {
        self.renew_lease(node, Timestamp::now()).await;
        self.shared.api(NODE).patch_status(node, healthy_status()).await;
        self.power_on(node).await;
    }

    pub(crate) async fn power_on(&self, node: &str) {
        self.shared.power_on(node).await;
    }

    /// Sets the Ready condition to `True`, `False` or `Unknown`.
    pub async fn set_ready(&self, node: &str, status: &str) {
        let conditions = json!({"conditions": [condition("Ready", status)]});
        self.shared.api(NODE).patch_status(node, conditions).await;
    }

    pub async fn renew_lease(&self, node: &str, at: Timestamp) {
        let leases = self.shared.api(LEASE).in_namespace("kube-node-lease");
        let lease = json!({
            "metadata": {"name": node},
            "spec": {
                "holderIdentity": node,
                "leaseDurationSeconds": 40,
                "renewTime": format!("{at:.6}"),
            },
        });
        if leases.exists(node).await {
            leases.patch(node, lease).await;
        } else {
            leases.create(lease).await;
        }
    }
}

/// The status of a Node that has just booted, with room for any test's pods.
pub(crate) fn healthy_status() -> Value {
    let room = json!({"cpu": "64", "memory": "256Gi", "pods": "1000"});
    json!({
        "capacity": room,
        "allocatable": room,
        "nodeInfo": {"bootID": new_uuid(), "kubeletVersion": "v1.34.0"},
        "conditions": [
            condition("Ready", "True"),
            condition("MemoryPressure", "False"),
            condition("DiskPressure", "False"),
            condition("PIDPressure", "False"),
        ],
    })
}

fn condition(kind: &str, status: &str) -> Value {
    let now = Timestamp::now();
    json!({
        "type": kind,
        "status": status,
        "reason": "StandInKubelet",
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    })
}
