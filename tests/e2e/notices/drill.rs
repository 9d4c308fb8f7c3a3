//! A drill's notice.

use stack::fixtures::worker::Treatment::*;
use stack::fixtures::worker::*;
use stack::prelude::*;

use super::{deadline_of, minutes, soft, stack_with_machines, unpaced, until_said};

#[tokio::test]
async fn a_drill_is_undone_after_its_result_and_deletes_the_machine_only_if_it_asks_to() {
    let stack = stack_with_machines().await;
    let kept = worker("kept").create(&stack).await;
    let replaced = worker("replaced").create(&stack).await;
    let blocked = worker("blocked").protected().create(&stack).await;
    let late = worker("late").create(&stack).await;
    // Not even this flag lets a drill override a budget.
    let launch = unpaced(&stack).await.args(&["--enforce-soft-deadlines"]);
    let spotdrain = launch.start().await;
    let replacing = |worker: &Worker| notice::drill(worker.id()).detail(json!({"replace": true}));

    let drill = notice::drill(kept.id());
    let short = replacing(&blocked).with_time_left(secs(12));
    stack.aws.send_all([&drill, &replacing(&replaced), &short]);
    let expired = notice::drill(late.id()).ago(minutes(3));
    assert_eq!(spotdrain.outcome_of(&stack.aws, &expired).await, "stale");

    assert_eq!(deadline_of(&spotdrain, &kept).await, soft(drill.deadline()));
    assert_eq!(until_said(&spotdrain, "evacuation ended", &kept).await["result"], "drained");
    kept.until_restored().await;
    spotdrain.outcome_of(&stack.aws, &drill).await;

    let ended = until_said(&spotdrain, "evacuation ended", &blocked).await;
    assert_eq!(ended["result"], "blocked");
    assert!(ended["problems"].as_str().unwrap().contains("default/blocked"));
    assert!(ended.time() >= short.deadline());
    blocked.until_restored().await;

    expect(&[
        (&kept, BackInService),
        (&replaced, Replaced),
        (&blocked, LeftAlone),
        (&late, LeftAlone),
    ])
    .await;
    let starts = spotdrain.logged("evacuation started", &[("node", "kept")]);
    assert_eq!(starts.len(), 1, "a duplicate ran the drill again");
}
