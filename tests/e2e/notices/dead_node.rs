//! The out-of-service taint, which frees a dead Node's volumes and would corrupt a live Node's.

use stack::fixtures::worker::*;
use stack::prelude::*;

use super::{OUT_OF_SERVICE, minutes, stack_with_machines, until_said};

#[tokio::test]
async fn only_a_terminated_or_a_stopped_and_silent_node_is_put_out_of_service() {
    let stack = stack_with_machines().await;
    let mut workers = Vec::new();
    for name in ["terminated", "stopped", "shutting-down", "stopping", "overdue"] {
        workers.push(worker(name).pod(|pod| pod.grace(600)).create(&stack).await);
    }
    let [terminated, stopped, shutting_down, stopping, overdue] = &workers[..] else {
        unreachable!()
    };
    stack.kubelet().power_off("terminated");
    stack.kubelet().power_off("stopped");
    // These may only be cut off from the API server.
    for maybe_alive in [shutting_down, stopping, overdue] {
        stack.kubelet().die(maybe_alive.name()).await;
    }
    let spotdrain = stack.spotdrain().start().await;
    let is_out = |node: &Object| node.taint(OUT_OF_SERVICE).is_some();
    let assert_in_service = async |worker: &Worker<'_>| {
        assert!(!is_out(&worker.node().await), "{}", worker.name());
        assert!(stack.pods().exists(worker.name()).await, "{}", worker.name());
    };

    stack.aws.send(&notice::spot_warning(overdue.id()).ago(minutes(5)));
    for worker in [stopped, shutting_down, stopping] {
        stack.aws.send(&notice::state_change(worker.id(), worker.name()));
    }
    for worker in [overdue, stopped] {
        until_said(&spotdrain, "evacuation ended", worker).await;
    }
    stack.aws.send(&notice::state_change(terminated.id(), "terminated"));
    let dead = terminated.until_node("is out of service", is_out).await;
    assert_eq!(dead.taint(OUT_OF_SERVICE).unwrap()["effect"], "NoExecute");
    stack.pods().until_gone("terminated").await;
    for key in ["exclude-node-draining", "exclude-wait-for-node-volume-detach"] {
        let key = format!("machine.cluster.x-k8s.io/{key}");
        let has_it = |machine: &Object| machine.annotation(&key).is_some();
        stack.machines().until("terminated", &key, has_it).await;
        assert!(!has_it(&stack.machines().get("stopped").await), "its Machine is kept");
    }
    assert_in_service(stopped).await;

    stack.kubelet().set_ready("stopped", "Unknown").await;
    stopped.until_node("is out of service", is_out).await;
    stack.pods().until_gone("stopped").await;
    stack.kubelet().boot("stopped").await;
    stopped.until_restored().await;

    for maybe_alive in [shutting_down, stopping, overdue] {
        assert_in_service(maybe_alive).await;
    }
}
