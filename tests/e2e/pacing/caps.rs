//! How many Nodes have a turn at once.

use stack::fixtures::worker::Treatment::*;
use stack::fixtures::worker::*;
use stack::prelude::*;

use crate::hooks::until_completed;
use crate::notices::{REBOOT, minutes, scheduled, stack_with_machines, unpaced, until_said};

/// Sends each worker's notice once the one before it has been dealt with.
async fn take_turns(
    stack: &Stack,
    spotdrain: &Spotdrain,
    notice: fn(&Worker) -> Notice,
    expected: &[(&Worker<'_>, Treatment)],
) {
    for (worker, treatment) in expected {
        stack.aws.send(&notice(worker));
        let message = match treatment {
            Marked => "waiting for a turn",
            _ => "evacuation started",
        };
        until_said(spotdrain, message, worker).await;
    }
    expect(expected).await;
}

fn reboot(worker: &Worker) -> Notice {
    scheduled(worker, REBOOT, minutes(30))
}

#[tokio::test]
async fn a_tenth_of_a_cluster_and_of_each_group_have_a_turn_at_once() {
    let stack = stack_with_machines().await;
    let of_deployment = |name, group| worker(name).machine(|machine| machine.of_deployment(group));
    let web_1 = of_deployment("web-1", "web").create(&stack).await;
    let web_2 = of_deployment("web-2", "web").create(&stack).await;
    let db = of_deployment("db", "db").create(&stack).await;
    let pooled_1 = worker_without_machine("pooled-1").create(&stack).await;
    let pooled_2 = worker_without_machine("pooled-2").create(&stack).await;
    machine_pool("pool").instance(pooled_1.id()).instance(pooled_2.id()).create(&stack).await;
    let mut others = Vec::new();
    for number in 0..3 {
        others.push(worker_without_machine(&format!("other-{number}")).create(&stack).await);
    }
    // That makes 40 Nodes, 35 of them in no group: four turns, and three at most for those.
    for number in 0..32 {
        node(&format!("idle-{number}")).create(&stack).await;
    }
    let spotdrain = stack.spotdrain().start().await;

    let expected = [
        (&web_1, Drained),
        (&web_2, Marked),
        (&pooled_1, Drained),
        (&pooled_2, Marked),
        (&others[0], Drained),
        (&others[1], Drained),
        (&others[2], Marked),
        (&db, Marked),
    ];
    take_turns(&stack, &spotdrain, reboot, &expected).await;
}

#[tokio::test]
async fn one_control_plane_node_has_a_turn_at_a_time_whatever_the_caps() {
    let stack = stack_with_machines().await;
    let by_machine = worker("by-machine").machine(|machine| machine.control_plane());
    let by_machine = by_machine.create(&stack).await;
    let by_label = worker_without_machine("by-label")
        .node(|node| node.label("node-role.kubernetes.io/control-plane", ""));
    let by_label = by_label.create(&stack).await;
    let ordinary = worker("ordinary").create(&stack).await;
    let spotdrain = unpaced(&stack).await.start().await;

    let expected = [(&by_machine, Drained), (&by_label, Marked), (&ordinary, Drained)];
    take_turns(&stack, &spotdrain, reboot, &expected).await;

    stack.kubelet().boot("by-machine").await;
    expect(&[(&by_label, Drained)]).await;
}

#[tokio::test]
async fn each_auto_scaling_group_and_each_cluster_has_turns_of_its_own() {
    let stack = Stack::builder().cluster_api(V1Beta2).separate_workload().start().await;
    let mut workers = Vec::new();
    for name in ["a-1", "a-2", "b-1", "c-1"] {
        workers.push(worker(name).protected().create(&stack).await);
    }
    let at_home = node("at-home").create(stack.management()).await;
    let spotdrain = stack.spotdrain().flag("--cluster-cap", "50%").start().await;

    let hook = |worker: &Worker| notice::terminate_hook(worker.id()).group(&worker.name()[..1]);
    let expected: Vec<_> = workers.iter().zip([Cordoned, Marked, Cordoned, Marked]).collect();
    take_turns(&stack, &spotdrain, hook, &expected).await;

    let home_hook = notice::terminate_hook(at_home.instance_id()).group("a");
    stack.aws.send(&home_hook);
    until_completed(&stack, &home_hook).await;
    expect(&expected).await;
}
