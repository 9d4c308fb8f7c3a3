//! Rebalance recommendations.

use stack::fixtures::worker::Treatment::*;
use stack::fixtures::worker::*;
use stack::prelude::*;

use super::{minutes, stack_with_machines, until_said};

#[tokio::test]
async fn a_rebalance_mark_expires_unless_an_interruption_follows() {
    let stack = stack_with_machines().await;
    let lucky = worker("lucky").create(&stack).await;
    let unlucky = worker("unlucky").create(&stack).await;
    let late = worker("late").create(&stack).await;
    let mut spotdrain = stack.spotdrain().start().await;

    let expired = notice::rebalance(late.id()).ago(minutes(31));
    assert_eq!(spotdrain.outcome_of(&stack.aws, &expired).await, "stale");
    let ending =
        [&lucky, &unlucky].map(|worker| notice::rebalance(worker.id()).ago(minutes(30) - secs(12)));
    stack.aws.send_all(&ending);
    let marked = lucky.until_node("is marked", |node| node.taint(MARK).is_some()).await;
    assert_eq!(marked.taint(MARK).unwrap()["effect"], "PreferNoSchedule");
    assert!(!marked.is_cordoned());
    stack.aws.send(&notice::spot_warning(unlucky.id()));
    stack.aws.until_queue_is_empty().await;
    spotdrain.restart().await;

    lucky.until_restored().await;
    assert!(Timestamp::now() >= ending[0].time() + minutes(30));
    expect(&[(&lucky, LeftAlone), (&unlucky, Replaced), (&late, LeftAlone)]).await;
}

#[tokio::test]
async fn replacing_on_rebalance_is_opt_in_paced_and_spares_young_nodes() {
    let stack = stack_with_machines().await;
    let opted_in = |name| {
        worker(name).machine(|machine| machine.annotation("spotdrain/action.rebalance", "replace"))
    };
    let first = opted_in("first").protected().create(&stack).await;
    let second = opted_in("second").create(&stack).await;
    let default = worker("default").create(&stack).await;
    let min_age = secs(2);
    tokio::time::sleep(min_age + secs(1)).await;
    let young = opted_in("young").create(&stack).await;
    let born = young.created["metadata"]["creationTimestamp"].as_str().unwrap();
    let rebalance = |worker: &Worker| notice::rebalance(worker.id()).at(born.parse().unwrap());
    let launch = stack.spotdrain().flag("--rebalance-min-age", &min_age.as_secs().to_string());
    let spotdrain = launch.start().await;

    stack.aws.send(&rebalance(&first));
    first.until_eviction_is_refused().await;
    stack.aws.send_all(&[&second, &default, &young].map(rebalance));
    until_said(&spotdrain, "waiting for a turn", &second).await;
    expect(&[(&first, Cordoned), (&second, Marked)]).await;
    first.release().await;
    expect(&[(&first, Replaced), (&second, Marked)]).await;

    node("for-first").create(&stack).await;
    expect(&[(&second, Replaced)]).await;
    node("for-second").create(&stack).await;
    expect(&[(&default, Marked), (&young, Marked)]).await;
}
