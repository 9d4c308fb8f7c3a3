//! On the queue and the IAM policy that kops makes for aws-node-termination-handler.

use stack::fixtures::worker::Treatment::*;
use stack::fixtures::worker::*;
use stack::prelude::*;

use super::until_completed;
use crate::notices::{deadline_of, hard};

const WITHOUT: &str = "running without a permission";

#[tokio::test]
async fn on_kops_policy_hooks_take_no_turns_and_each_missing_permission_is_said_once() {
    let stack = Stack::start().await;
    for action in [
        "ChangeMessageVisibility",
        "GetQueueUrl",
        "GetQueueAttributes",
        "RecordLifecycleActionHeartbeat",
    ] {
        stack.aws.fail(action, AwsFault::AccessDenied);
    }
    let fresh = worker_without_machine("fresh").protected().create(&stack).await;
    let late = worker_without_machine("late").protected().create(&stack).await;
    let warned = worker_without_machine("warned").create(&stack).await;
    let launch = stack.spotdrain().queue(&stack.aws.queue_arn());
    let spotdrain = launch.flag("--launch-hook", "join").start().await;

    // Its message has to wait, which is what the right to hide a message is for.
    let joining = new_instance_id();
    let launch_hook = notice::launch_hook(&joining);
    let fresh_hook = notice::terminate_hook(fresh.id());
    stack.aws.send_all([&launch_hook, &fresh_hook, &notice::spot_warning(warned.id())]);
    assert_eq!(deadline_of(&spotdrain, &fresh).await, hard(fresh_hook.time() + secs(270)));

    let late_hook = notice::terminate_hook(late.id()).ago(secs(262));
    stack.aws.send(&late_hook);
    until_completed(&stack, &late_hook).await;
    assert!(!stack.kubelet().until_signalled("late").await.was_eviction());
    expect(&[(&fresh, Cordoned), (&late, Drained), (&warned, Drained)]).await;
    fresh.release().await;
    until_completed(&stack, &fresh_hook).await;

    eventually("the waiting message has come again", async || {
        stack.aws.messages().iter().any(|message| message.receives >= 3)
    })
    .await;
    node("joining").instance(&joining).create(&stack).await;
    until_completed(&stack, &launch_hook).await;
    stack.aws.until_queue_is_empty().await;

    for without in ["queue attributes", "heartbeats", "hiding messages"] {
        assert_eq!(spotdrain.logged(WITHOUT, &[("without", without)]).len(), 1, "{without}");
    }
    assert!(spotdrain.is_ready().await);
}
