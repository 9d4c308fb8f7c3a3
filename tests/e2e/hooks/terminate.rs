//! Terminate hooks.

use stack::fixtures::worker::Treatment::*;
use stack::fixtures::worker::*;
use stack::prelude::*;

use super::{assert_unanswered, until_completed, until_heartbeats};
use crate::notices::{hours, stack_with_machines, unpaced, until_said};

#[tokio::test]
async fn a_hook_gets_heartbeats_through_a_restart_and_is_completed_once_the_slow_pod_is_gone() {
    let stack = stack_with_machines().await;
    let slow = worker("slow").pod(|pod| pod.grace(60).stops_in(secs(3))).protected();
    let slow = slow.create(&stack).await;
    let mut spotdrain = stack.spotdrain().flag("--heartbeat-interval", "1s").start().await;

    let hooks = ["drain", "backup"].map(|name| notice::terminate_hook(slow.id()).hook_name(name));
    stack.aws.send_all(&hooks);
    stack.aws.until_queue_is_empty().await;
    until_heartbeats(&stack, &hooks[0], 3).await;
    spotdrain.restart().await;
    for hook in &hooks {
        until_heartbeats(&stack, hook, stack.aws.hook(hook).heartbeats.len() + 2).await;
    }
    slow.release().await;

    for hook in &hooks {
        let completed_at = until_completed(&stack, hook).await;
        let signal = stack.kubelet().signal("slow").unwrap();
        assert!(signal.was_eviction() && signal.grace == 60, "{signal:?}");
        assert!(completed_at >= signal.stopped_at.expect("the pod is still stopping"));
    }
    assert_eq!(until_said(&spotdrain, "evacuation ended", &slow).await["result"], "drained");
    expect(&[(&slow, Drained)]).await;
    let completed = [("transition", "terminate")];
    spotdrain.until_metric("spotdrain_hooks_completed_total", &completed, 2).await;
}

#[tokio::test]
async fn a_hook_is_answered_in_its_own_region_whichever_way_it_came() {
    let stack = Stack::start().await;
    type Route = fn(Notice) -> Notice;
    let routes: [(&str, Route); 5] = [
        ("eventbridge", |hook| hook),
        ("straight", Notice::flat),
        ("eventbridge-sns", Notice::through_sns),
        ("straight-sns", |hook| hook.flat().through_sns()),
        ("elsewhere", |hook| hook.with(json!({"region": "eu-west-1"}))),
    ];
    let mut workers = Vec::new();
    for (name, _) in routes {
        workers.push(worker_without_machine(name).create(&stack).await);
    }
    let _spotdrain = stack.spotdrain().start().await;

    for (worker, (name, route)) in workers.iter().zip(routes) {
        let hook = route(notice::terminate_hook(worker.id()));
        stack.aws.send(&hook);
        // The stand-in knows a hook only in its own region.
        until_completed(&stack, &hook).await;
        assert_eq!(stack.aws.hook(&hook).heartbeats.len(), 1, "{name}");
        assert!(!stack.pods().exists(name).await);
    }
    stack.aws.until_queue_is_empty().await;
}

#[tokio::test]
async fn only_open_hooks_of_ours_are_answered_even_for_an_instance_that_never_joined() {
    let stack = stack_with_machines().await;
    let [in_pool, booting, in_named_group, unknown] = [(); 4].map(|()| new_instance_id());
    machine_pool("pool").instance(&in_pool).create(&stack).await;
    machine("booting").booting(&booting).create(&stack).await;
    let spotdrain = stack.spotdrain().flag("--own-group", "named").start().await;

    let foreign = notice::terminate_hook(&unknown);
    assert_eq!(spotdrain.outcome_of(&stack.aws, &foreign).await, "foreign");
    for hook in [
        notice::terminate_hook(&in_pool),
        notice::terminate_hook(&booting),
        notice::terminate_hook(&in_named_group).group("named"),
    ] {
        stack.aws.send(&hook);
        until_completed(&stack, &hook).await;
    }

    stack.aws.until_queue_is_empty().await;
    assert_unanswered(&stack, &foreign);
    assert!(!stack.machines().get("booting").await.is_deleting());
    drop(spotdrain);

    let managed = worker_without_machine("managed").create(&stack).await;
    let survivor = worker_without_machine("survivor").create(&stack).await;
    let named = worker_without_machine("named").create(&stack).await;

    let spotdrain = stack.spotdrain().start().await;
    let of_eks = notice::terminate_hook(managed.id()).hook_name("Terminate-LC-Hook");
    assert_eq!(spotdrain.outcome_of(&stack.aws, &of_eks).await, "ignored");
    let replay = notice::terminate_hook(survivor.id());
    stack.aws.expire_hook(&replay);
    assert_eq!(spotdrain.outcome_of(&stack.aws, &replay).await, "stale");
    stack.aws.until_queue_is_empty().await;
    drop(spotdrain);

    let spotdrain = stack.spotdrain().flag("--terminate-hook", "ours,other").start().await;
    let unnamed = notice::terminate_hook(managed.id());
    assert_eq!(spotdrain.outcome_of(&stack.aws, &unnamed).await, "ignored");
    let ours = notice::terminate_hook(named.id()).hook_name("ours");
    stack.aws.send(&ours);
    until_completed(&stack, &ours).await;

    expect(&[(&managed, LeftAlone), (&survivor, LeftAlone), (&named, Drained)]).await;
    assert_unanswered(&stack, &of_eks);
    assert_unanswered(&stack, &unnamed);
}

#[tokio::test]
async fn a_hooks_deadline_is_hard_and_counts_from_its_turn() {
    let stack = Stack::start().await;
    let first = worker_without_machine("first").protected().create(&stack).await;
    let second = worker_without_machine("second").protected().create(&stack).await;
    // Less the margin and the grace period, that leaves the budget three seconds.
    let spotdrain = stack.spotdrain().flag("--hook-time", "9s").start().await;

    let hooks = [&first, &second].map(|worker| notice::terminate_hook(worker.id()).ago(hours(2)));
    stack.aws.send(&hooks[0]);
    until_said(&spotdrain, "evacuation started", &first).await;
    stack.aws.send(&hooks[1]);

    let turn = until_completed(&stack, &hooks[0]).await;
    let signal = stack.kubelet().until_signalled("second").await;
    assert!(!signal.was_eviction());
    assert!(signal.at >= turn + secs(3), "{signal:?} after a turn from {turn}");
    until_completed(&stack, &hooks[1]).await;
}

#[tokio::test]
async fn an_instance_that_returns_from_a_warm_pool_is_put_back_into_service() {
    let stack = stack_with_machines().await;
    let mut workers = Vec::new();
    for name in ["booted", "started", "kept-running"] {
        workers.push(worker(name).create(&stack).await);
    }
    let _spotdrain = unpaced(&stack).await.start().await;

    for worker in &workers {
        let hook = notice::terminate_hook(worker.id()).ago(secs(5));
        let hook = hook.detail(json!({"Destination": "WarmPool"}));
        stack.aws.send(&hook);
        until_completed(&stack, &hook).await;
    }
    expect(&workers.iter().map(|worker| (worker, Drained)).collect::<Vec<_>>()).await;

    stack.kubelet().boot("booted").await;
    stack.aws.send(&notice::state_change(workers[1].id(), "running"));
    stack.aws.send(&notice::launch_hook(workers[2].id()).detail(json!({"Origin": "WarmPool"})));
    for worker in &workers {
        worker.until_restored().await;
    }
    expect(&workers.iter().map(|worker| (worker, BackInService)).collect::<Vec<_>>()).await;
}
