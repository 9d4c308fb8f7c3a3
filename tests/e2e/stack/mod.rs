//! Tests of the stack itself, with no spotdrain. Other tests mean nothing unless these hold.

mod aws;
mod cluster_api;
mod control_plane;
mod proxy;

use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use stack::prelude::*;

/// A client that reaches the cluster as spotdrain would.
async fn client_of(plane: &ControlPlane, user: User) -> kube::Client {
    let kubeconfig = Kubeconfig::from_yaml(&plane.kubeconfig(user)).unwrap();
    let options = KubeConfigOptions::default();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await.unwrap();
    config.default_retry = false;
    config.proxy_url = None;
    config.try_into().unwrap()
}

/// Cordons a Node, and returns the HTTP status.
async fn cordon(client: &kube::Client, node: &str) -> u16 {
    let patch = json!({"spec": {"unschedulable": true}}).to_string().into_bytes();
    let request = http::Request::patch(format!("/api/v1/nodes/{node}"))
        .header("content-type", "application/merge-patch+json")
        .body(patch.into())
        .unwrap();
    client.send(request).await.unwrap().status().as_u16()
}
