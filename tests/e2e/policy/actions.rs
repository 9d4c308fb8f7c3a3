//! The flag, the annotations and the label that set an action.

use stack::fixtures::worker::Treatment::*;
use stack::fixtures::worker::*;
use stack::prelude::*;

use crate::hooks::until_completed;
use crate::notices::stack_with_machines;

const SPOT: &str = "spotdrain/action.spot";

/// Warns each worker, and expects what it says.
pub async fn warn(stack: &Stack, expected: &[(&Worker<'_>, Treatment)]) {
    for (worker, _) in expected {
        stack.aws.send(&notice::spot_warning(worker.id()));
    }
    stack.aws.until_queue_is_empty().await;
    expect(expected).await;
}

#[tokio::test]
async fn a_machine_overrides_its_cluster_which_overrides_the_flag() {
    let stack = stack_with_machines().await;
    cluster("careful").annotation(SPOT, "cordon").create(&stack).await;
    let careful = |name: &str| worker(name).machine(|machine| machine.in_cluster("careful"));
    let by_flag = worker("by-flag").create(&stack).await;
    let by_cluster = careful("by-cluster").create(&stack).await;
    let by_label = worker_without_machine("by-label").node(|node| node.label(SPOT, "drain"));
    let by_label = by_label.create(&stack).await;
    let label_beside_machine =
        worker("label-beside-machine").node(|node| node.label(SPOT, "replace"));
    let label_beside_machine = label_beside_machine.create(&stack).await;
    let actions = [
        ("ignore", LeftAlone),
        ("mark", Marked),
        ("cordon", Cordoned),
        ("drain", Drained),
        ("replace", Replaced),
    ];
    let mut by_machine = Vec::new();
    for (action, treatment) in actions {
        let annotated = careful(action).machine(|machine| machine.annotation(SPOT, action));
        by_machine.push((annotated.create(&stack).await, treatment));
    }
    let hooked = worker("hooked").create(&stack).await;
    let launch = stack.spotdrain().flag("--action", "spot=mark,terminate-hook=cordon");
    let _spotdrain = launch.start().await;

    let hook = notice::terminate_hook(hooked.id());
    stack.aws.send(&hook);
    let mut expected = vec![
        (&by_flag, Marked),
        (&by_cluster, Cordoned),
        (&by_label, Drained),
        (&label_beside_machine, Marked),
    ];
    expected.extend(by_machine.iter().map(|(worker, treatment)| (worker, *treatment)));
    warn(&stack, &expected).await;

    until_completed(&stack, &hook).await;
    expect(&[(&hooked, Cordoned)]).await;
}

#[tokio::test]
async fn a_wrong_value_is_reported_where_it_stands_and_the_default_applies() {
    let stack = stack_with_machines().await;
    cluster("mistaken").annotation(SPOT, "evict").create(&stack).await;
    let of_cluster = worker("of-cluster").machine(|machine| machine.in_cluster("mistaken"));
    let of_cluster = of_cluster.create(&stack).await;
    let annotated = worker("annotated")
        .machine(|machine| machine.annotation("spotdrain/action.sopt", "ignore"));
    let annotated = annotated.create(&stack).await;
    let labelled = worker_without_machine("labelled").node(|node| node.label(SPOT, "nothing"));
    let labelled = labelled.create(&stack).await;

    let refusal = stack.spotdrain().flag("--action", "spot=evict").run_to_exit().await;
    assert!(!refusal.status.success());
    assert!(refusal.output.contains("ignore, mark, cordon, drain, replace"), "{refusal:?}");

    let spotdrain = stack.spotdrain().start().await;
    warn(&stack, &[(&of_cluster, Replaced), (&annotated, Replaced), (&labelled, Drained)]).await;
    for (kind, name, mistake) in [
        (CLUSTER, "mistaken", "evict"),
        (MACHINE, "annotated", "sopt"),
        (NODE, "labelled", "nothing"),
    ] {
        let event = stack.until_event(kind, name, "InvalidPolicy").await;
        assert_eq!(event["type"], "Warning");
        assert!(event["message"].as_str().unwrap().contains(mistake), "{event:?}");
    }
    let reason = [("reason", "InvalidPolicy")];
    assert!(spotdrain.metric("spotdrain_warnings_total", &reason).await >= 3.0);
}

#[tokio::test]
async fn karpenters_nodes_are_left_to_karpenter_unless_a_label_or_a_flag_says_otherwise() {
    let stack = Stack::start().await;
    let karpenters = |name| {
        worker_without_machine(name).node(|node| node.label("karpenter.sh/nodepool", "default"))
    };
    let left = karpenters("left").create(&stack).await;
    let labelled =
        karpenters("labelled").node(|node| node.label(SPOT, "drain")).create(&stack).await;

    let spotdrain = stack.spotdrain().start().await;
    warn(&stack, &[(&left, LeftAlone), (&labelled, Drained)]).await;
    drop(spotdrain);

    let _spotdrain = stack.spotdrain().args(&["--karpenter-nodes"]).start().await;
    warn(&stack, &[(&left, Drained)]).await;
}
