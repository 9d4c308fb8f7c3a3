//! When the Machine is deleted.

use stack::prelude::*;

use super::*;

#[tokio::test]
async fn our_evictions_come_first_and_a_pod_that_blocks_cluster_apis_drain_is_saved() {
    let stack = with_reconcilers().await;
    let old = machine_deployment("workers").create(&stack).await.remove(0);
    let lengthy = pod("lengthy").on(old.name()).grace(600).stops_in(secs(3));
    lengthy.create(&stack).await;
    held_pod(&stack, "held", old.name(), 60).await;
    let spotdrain = stack.spotdrain().start().await;

    let last_moment = warn_with_last_moment_in(&stack, &old, secs(10));

    let deletion = until_deletion(&stack, "machines", old.name()).await;
    assert_eq!(deletion.body["propagationPolicy"], "Background");
    assert_eq!(deletion.body["preconditions"]["uid"], old.uid());
    // Cluster API would have given it the full ten minutes.
    assert!(until_evicted(&stack, "lengthy").await.grace <= 70);
    let draining = until_deleting_at(&stack, old.name(), "DrainingNode").await;
    assert_eq!(draining["metadata"]["finalizers"], old["metadata"]["finalizers"]);
    let annotations = draining["metadata"]["annotations"].to_string();
    assert!(!annotations.contains("hook.machine") && !annotations.contains("exclude-"));

    until_overridden(&stack, "held", last_moment).await;
    let fields = json!({"result": "drained", "evicted": 1, "overridden": 1, "lost": 0});
    until_result(&spotdrain, &old, fields).await;
    let ended = until_retired(&stack, &old).await;
    for pod in ["lengthy", "held"] {
        assert!(until_stopped(&stack, pod).await <= ended);
    }
    eventually("a new Machine has a Node", async || {
        let machines = stack.machines().list().await;
        machines.iter().any(|new| new.node_name().is_some())
    })
    .await;
    assert_eq!(results_of(&spotdrain, &old).len(), 1);
}

#[tokio::test]
async fn unanswered_evictions_delay_the_deletion_by_two_seconds_and_cluster_api_drains_instead() {
    let stack = Stack::builder().reconcilers().proxied().start().await;
    let doomed = machine("a").create(&stack).await;
    pod("web").on("a").grace(5).create(&stack).await;
    stack.proxy().on("POST", "/eviction").hang();
    let spotdrain = stack.spotdrain().start().await;

    let sent = Timestamp::now();
    warn(&stack, &doomed);

    assert!(until_deletion(&stack, "machines", "a").await.at >= sent + secs(2));
    until_evicted(&stack, "web").await;
    until_drained(&spotdrain, &doomed, 1).await;
}

#[tokio::test]
async fn a_hold_keeps_the_instance_after_its_node_is_empty_but_not_past_the_deadline() {
    let stack = Stack::builder().reconcilers().start().await;
    let (early, late) =
        (machine("early").create(&stack).await, machine("late").create(&stack).await);
    pod("web").on("early").stops_in(secs(2)).create(&stack).await;
    pod("logs").on("early").of_daemon_set("logs").create(&stack).await;

    let brief_hold = stack.spotdrain().flag("--hold", "4s").start().await;
    warn(&stack, &early);
    let emptied = until_stopped(&stack, "web").await;
    assert!(until_retired(&stack, &early).await >= emptied + secs(4));
    assert_eq!(signalled(&stack), ["web"]);
    until_drained(&brief_hold, &early, 1).await;
    stack.aws.until_queue_is_empty().await;
    drop(brief_hold);

    let _long_hold = stack.spotdrain().flag("--hold", "1h").start().await;
    let deadline = warn_with_time_left(&stack, &late, secs(5)).deadline();
    let deleted = until_deletion(&stack, "machines", "late").await.at;
    // A minute after the deadline, the instance would count as off in any case.
    assert!((deadline..deadline + secs(60)).contains(&deleted));
    until_retired(&stack, &late).await;
}

/// spotdrain as the pod `ops/spotdrain` of the Machine `a`. The stand-in kubelet only notes that
/// pod's signal; it is for the test to pass it on.
async fn start_on_the_doomed_node(stack: &Stack) -> Spotdrain {
    stack.create_namespace("ops").await;
    let own = pod("spotdrain").in_namespace("ops").on("a");
    own.create(stack).await;
    start_as(stack, "spotdrain").await
}

async fn start_as(stack: &Stack, pod: &str) -> Spotdrain {
    stack.spotdrain().flag("--pod-name", pod).flag("--pod-namespace", "ops").start().await
}

#[tokio::test]
async fn our_own_pod_goes_after_every_other_signal_and_its_machine_once_the_others_are_gone() {
    let stack = with_reconcilers().await;
    let doomed = machine("a").create(&stack).await;
    let held = pod("held").on("a").app("held").grace(60).stops_in(secs(3));
    held.create(&stack).await;
    full_budget(&stack, "held", 1).await;
    let spotdrain = start_on_the_doomed_node(&stack).await;

    let last_moment = warn_with_last_moment_in(&stack, &doomed, secs(5));

    let other = until_overridden(&stack, "held", last_moment).await;
    assert!(until_evicted(&stack, "spotdrain").await.at >= other.at);
    let deleted = until_deletion(&stack, "machines", "a").await.at;
    assert!(deleted >= until_stopped(&stack, "held").await);
    until_result(&spotdrain, &doomed, json!({"result": "drained", "lost": 0})).await;
}

#[tokio::test]
async fn when_our_own_pod_is_stopped_the_machine_is_still_deleted_and_the_next_pod_reports() {
    let stack = Stack::builder().reconcilers().start().await;
    let doomed = machine("a").create(&stack).await;
    let slow = pod("slow").on("a").grace(100).stops_in(secs(100));
    slow.create(&stack).await;
    let mut first = start_on_the_doomed_node(&stack).await;

    warn(&stack, &doomed);
    until_evicted(&stack, "spotdrain").await;
    assert!(first.terminate().await.success());

    let next = stack.spotdrain().start().await;
    next.until_logged("carrying on from the record", &[]).await;
    assert_eq!(stack.provider().ended_at(doomed.instance_id()), None);
    stack.pods().remove("slow").await;
    until_drained(&next, &doomed, 2).await;
    until_deletion(&stack, "machines", "a").await;
    assert!(results_of(&first, &doomed).is_empty());
}

#[tokio::test]
async fn our_next_pod_does_not_evict_itself_when_it_lands_past_the_cordon_on_the_same_node() {
    let stack = Stack::builder().cluster_api(V1Beta2).start().await;
    let doomed = machine("a").on(&node("a").create(&stack).await).create(&stack).await;
    pod("slow").on("a").grace(100).stops_in(secs(100)).create(&stack).await;
    let mut first = start_on_the_doomed_node(&stack).await;
    warn(&stack, &doomed);
    until_evicted(&stack, "spotdrain").await;
    assert!(first.terminate().await.success());

    // Only its creation time, in whole seconds, shows that it came after the cordon.
    tokio::time::sleep(secs(2)).await;
    pod("successor").in_namespace("ops").on("a").tolerating_everything().create(&stack).await;
    let next = start_as(&stack, "successor").await;
    next.until_logged("carrying on from the record", &[]).await;
    stack.pods().remove("slow").await;

    until_result(&next, &doomed, json!({"result": "drained", "lost": 0})).await;
    pod("late").on("a").create_without_waiting(&stack).await;
    until_evicted(&stack, "late").await;
    assert_eq!(signalled(&stack), ["late", "slow", "spotdrain"]);
}
