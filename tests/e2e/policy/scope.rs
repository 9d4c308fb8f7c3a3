//! `--namespace` and `--selector`.

use stack::fixtures::worker::Treatment::*;
use stack::fixtures::worker::*;
use stack::prelude::*;

use super::actions::warn;
use crate::notices::stack_with_machines;

#[tokio::test]
async fn a_namespace_or_a_selector_limits_what_a_deployment_manages() {
    let stack = stack_with_machines().await;
    stack.create_namespace("team").await;
    let of_default = worker("of-default").create(&stack).await;
    for (namespace, treatment) in [("team", LeftAlone), ("default", Replaced)] {
        let _spotdrain = stack.spotdrain().flag("--namespace", namespace).start().await;
        warn(&stack, &[(&of_default, treatment)]).await;
    }

    // A Node's labels count only where it has no Machine.
    let selected = worker("selected").machine(|machine| machine.label("team", "a"));
    let selected = selected.create(&stack).await;
    let other = worker("other").machine(|machine| machine.label("team", "c"));
    let other = other.node(|node| node.label("team", "a")).create(&stack).await;
    let bare = worker_without_machine("bare").node(|node| node.label("team", "b"));
    let bare = bare.create(&stack).await;
    let unlabelled = worker_without_machine("unlabelled").create(&stack).await;
    let spotdrain = stack.spotdrain().flag("--selector", "team in (a, b)").start().await;

    let hook = notice::terminate_hook(other.id());
    assert_eq!(spotdrain.outcome_of(&stack.aws, &hook).await, "foreign");
    let expected =
        [(&selected, Replaced), (&other, LeftAlone), (&bare, Drained), (&unlabelled, LeftAlone)];
    warn(&stack, &expected).await;
    assert_eq!(stack.aws.hook(&hook).completed_at, None);
}
