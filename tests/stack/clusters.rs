//! Finds each kind of object in the cluster where it lives.

use serde_json::json;

use crate::kind::{EVENT, Kind, MACHINE, NAMESPACE, NODE, POD};
use crate::{ControlPlane, Kubelet, Object, Objects, eventually};

/// A management cluster and a workload cluster, which may be the same: a [`Stack`](crate::Stack),
/// one [`ControlPlane`], or a pair `(&management, &workload)`.
#[expect(async_fn_in_trait, reason = "tests need no Send bound")]
pub trait Clusters {
    /// Where spotdrain runs, and where Cluster API's objects and kubeconfig Secrets are.
    fn management(&self) -> &ControlPlane;

    /// Where the Nodes and pods are.
    fn workload(&self) -> &ControlPlane;

    /// Cluster API's and the provider's kinds in the management cluster; all others in the
    /// workload cluster.
    fn objects(&self, kind: Kind) -> Objects {
        if kind.is_management() { self.management() } else { self.workload() }.api(kind)
    }

    fn nodes(&self) -> Objects {
        self.objects(NODE)
    }

    fn pods(&self) -> Objects {
        self.objects(POD)
    }

    fn machines(&self) -> Objects {
        self.objects(MACHINE)
    }

    fn kubelet(&self) -> &Kubelet {
        &self.workload().kubelet
    }

    async fn pods_on(&self, node: &str) -> Vec<Object> {
        let mut pods = self.pods().list().await;
        pods.retain(|pod| pod.node_name() == Some(node));
        pods
    }

    /// In both clusters.
    async fn create_namespace(&self, name: &str) {
        for plane in [self.management(), self.workload()] {
            if !plane.api(NAMESPACE).exists(name).await {
                plane.api(NAMESPACE).create(json!({"metadata": {"name": name}})).await;
            }
        }
    }

    /// The Kubernetes Events about an object, from any source, with `reason`, `message` and `type`.
    async fn events(&self, kind: Kind, name: &str) -> Vec<Object> {
        let plane = if kind.is_management() { self.management() } else { self.workload() };
        let mut events = plane.api(EVENT).list().await;
        events.retain(|event| {
            event["involvedObject"]["kind"] == kind.name && event["involvedObject"]["name"] == name
        });
        events
    }

    async fn until_event(&self, kind: Kind, name: &str, reason: &str) -> Object {
        eventually(&format!("an Event {reason} on {} {name}", kind.name), async || {
            self.events(kind, name).await.into_iter().find(|event| event["reason"] == reason)
        })
        .await
    }
}

impl Clusters for ControlPlane {
    fn management(&self) -> &ControlPlane {
        self
    }

    fn workload(&self) -> &ControlPlane {
        self
    }
}

impl Clusters for (&ControlPlane, &ControlPlane) {
    fn management(&self) -> &ControlPlane {
        self.0
    }

    fn workload(&self) -> &ControlPlane {
        self.1
    }
}
