//! Pods that are not plain running pods, or were not there at the cordon.

use stack::prelude::*;

use super::support::*;

#[tokio::test]
async fn the_nodes_own_pods_stay_and_finished_or_pending_ones_go_whatever_their_budget() {
    let stack = with_budgets().start().await;
    let doomed = node("a").create(&stack).await;
    pod("logs").on("a").of_daemon_set("logs").create(&stack).await;
    pod("static").on("a").mirror().create(&stack).await;
    pod("neighbour").on("b").create(&stack).await;
    let job = |name| pod(name).on("a").app("job");
    job("succeeded").finished("Succeeded").create(&stack).await;
    job("failed").finished("Failed").create(&stack).await;
    job("pending").starts_in(secs(600)).create(&stack).await;
    full_budget(&stack, "job", 3).await;
    let spotdrain = stack.spotdrain().start().await;

    warn(&stack, &doomed);

    assert_eq!(until_drained(&spotdrain, &doomed, 3).await["skipped"], 2);
    let left = stack.pods().list().await;
    let left: Vec<_> = left.iter().map(Object::name).collect();
    assert_eq!(left, ["logs", "neighbour", "static"]);
    assert_eq!(signalled(&stack), ["pending"]);
}

#[tokio::test]
async fn a_pod_with_a_finalizer_is_signalled_once_and_is_gone_only_when_its_uid_is() {
    let stack = Stack::start().await;
    let doomed = node("a").create(&stack).await;
    let kept = pod("kept").on("a").finalizer("example.com/backup");
    kept.create(&stack).await;
    pod("slow").on("a").stops_in(secs(2)).create(&stack).await;
    let spotdrain = stack.spotdrain().start().await;

    warn(&stack, &doomed);
    until_stopped(&stack, "kept").await;
    stack.pods().until_gone("slow").await;
    let kept = stack.pods().get("kept").await;
    assert_eq!(kept["metadata"]["finalizers"], json!(["example.com/backup"]));
    let released = Timestamp::now();
    let no_finalizer = json!({"metadata": {"finalizers": null}});
    stack.pods().patch("kept", no_finalizer).await;

    assert!(until_drained(&spotdrain, &doomed, 2).await.time() >= released);
    assert_eq!(evictions_of(&stack, "kept").len(), 1);
}

#[tokio::test]
async fn pods_that_bind_late_are_caught_but_one_that_tolerates_the_cordon_holds_up_nothing() {
    let stack = with_budgets().start().await;
    let doomed = node("a").create(&stack).await;
    held_pod(&stack, "held", "a", 1).await;
    let tolerant = |name| pod(name).on("a").tolerating_everything();
    tolerant("resident").create(&stack).await;
    let spotdrain = stack.spotdrain().start().await;

    let last_moment = warn_with_last_moment_in(&stack, &doomed, secs(10));
    until_evicted(&stack, "resident").await;
    for (name, grace) in [("due-soon", 60), ("due-last", 1)] {
        let newcomer = tolerant(name).grace(grace);
        newcomer.create_without_waiting(&stack).await;
    }
    pod("late").on("a").create_without_waiting(&stack).await;
    until_evicted(&stack, "late").await;
    lower_budget(&stack, "held", 0).await;

    until_result(&spotdrain, &doomed, json!({"result": "drained", "lost": 0})).await;
    let after_the_result = pod("later").on("a");
    after_the_result.create_without_waiting(&stack).await;
    until_evicted(&stack, "later").await;
    assert!(stack.kubelet().until_signalled("due-soon").await.at >= last_moment);
    assert!(stack.kubelet().signal("due-last").is_none());
    assert_eq!(results_of(&spotdrain, &doomed).len(), 1);
}
