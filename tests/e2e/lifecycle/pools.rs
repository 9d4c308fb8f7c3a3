//! MachinePools, whose Auto Scaling group replaces an instance by itself.

use stack::prelude::*;

use super::*;

#[tokio::test]
async fn the_nodes_of_a_pool_without_machines_and_of_an_eks_managed_pool_are_only_drained() {
    // With no Machine, only the pools say that this workload cluster is ours to watch.
    let stack = Stack::builder().reconcilers().separate_workload().start().await;
    let mut doomed = Vec::new();
    for pool in [machine_pool("plain"), machine_pool("eks").eks_managed()] {
        let instance = new_instance_id();
        let pool = pool.instance(&instance).create(&stack).await;
        pod(pool.name()).on(pool.name()).create(&stack).await;
        doomed.push(node(pool.name()).instance(&instance).create(&stack).await);
    }
    let spotdrain = stack.spotdrain().start().await;

    for node in &doomed {
        warn(&stack, node);
        until_drained(&spotdrain, node, 1).await;
        assert!(stack.nodes().get(node.name()).await.is_cordoned());
    }

    assert_eq!(signalled(&stack), ["eks", "plain"]);
    let mut writes = stack.management().writes();
    writes.retain(|write| write.resource != "events");
    assert!(writes.is_empty(), "{writes:#?}");
}

#[tokio::test]
async fn a_pools_machine_is_deleted_and_never_detached() {
    let stack = Stack::builder().reconcilers().start().await;
    let node = node("a").create(&stack).await;
    let pool = machine_pool("pool").instance(node.instance_id()).create(&stack).await;
    let doomed = machine("a").on(&node).of_pool(&pool).create(&stack).await;
    pod("web").on("a").stops_in(secs(2)).create(&stack).await;
    let spotdrain = stack.spotdrain().args(&["--replace-first"]).start().await;

    warn(&stack, &doomed);

    until_drained(&spotdrain, &doomed, 1).await;
    until_retired(&stack, &doomed).await;
    for patch in calls_about(&stack, "patch", "machines", "a") {
        assert!(patch.body["metadata"].get("ownerReferences").is_none());
    }
    let now = stack.objects(MACHINE_POOL).get("pool").await;
    assert_eq!(now.resource_version(), pool.resource_version());
}
